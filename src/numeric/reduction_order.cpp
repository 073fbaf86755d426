#include "numeric/reduction_order.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope {
namespace {

using Kind = ReductionOrder::Kind;

// The largest block on a GPU has this many threads.
constexpr int kMaxLanes = 1024;
constexpr int kMaxLeaves = 4096;

// The names are in the order of ReductionOrder::Kind.
constexpr std::array<std::string_view, 5> kNames = {"sequential", "pairwise", "lanes:", "", "wide"};

std::string_view name_of(Kind kind) { return kNames[static_cast<size_t>(kind)]; }

// Removes a whole number from the front of `text` and returns it, or -1 if there is none.
int take_number(std::string_view& text) {
  int number = -1;
  text.remove_prefix(std::from_chars(text.data(), text.data() + text.size(), number).ptr - text.data());
  return number;
}

class TreeParser {
 public:
  explicit TreeParser(std::string_view text) : rest_(text) {}

  std::vector<int> parse() {
    sum(0);
    expect(rest_.empty(), "a +");
    std::vector<int> leaves = postfix_;
    std::erase(leaves, ReductionOrder::kAdd);
    require(leaves.size() <= kMaxLeaves, "a tree may have {} terms at most.", kMaxLeaves);
    std::ranges::sort(leaves);
    for (int i = 0; i < std::ssize(leaves); ++i) {
      require(leaves[i] == i, "the tree {} term {}. It must name each of 0 to {} once.",
              leaves[i] < i ? "repeats" : "lacks", std::min(leaves[i], i), leaves.size() - 1);
    }
    return postfix_;
  }

 private:
  void sum(int depth) {
    require(depth <= kMaxLeaves, "a tree may be {} brackets deep at most.", kMaxLeaves);
    term(depth);
    while (take('+')) {
      term(depth);
      postfix_.push_back(ReductionOrder::kAdd);
    }
  }

  void term(int depth) {
    if (take('(')) {
      sum(depth + 1);
      expect(take(')'), "a + or a )");
    } else {
      postfix_.push_back(take_number(rest_));
      expect(postfix_.back() >= 0, "a term's number or a (");
    }
  }

  bool take(char symbol) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  void expect(bool found, std::string_view wanted) const {
    if (found) return;
    fail("the tree needs {} {}. Write it as in (0+2)+(1+3).", wanted,
         rest_.empty() ? "at its end" : "before " + quote(rest_.substr(0, 20)));
  }

  std::string_view rest_;
  std::vector<int> postfix_;
};

std::string tree_text(const std::vector<int>& postfix) {
  std::vector<std::string> stack;
  for (const int step : postfix) {
    if (step != ReductionOrder::kAdd) {
      stack.push_back(fmt::format("{}", step));
      continue;
    }
    const std::string right = std::move(stack.back());
    stack.pop_back();
    stack.back() = fmt::format("({}+{})", stack.back(), right);
  }
  return stack.back();
}

}  // namespace

ReductionOrder parse_reduction_order(std::string_view text) {
  for (const Kind kind : {Kind::sequential, Kind::pairwise, Kind::wide}) {
    if (text == name_of(kind)) return {kind};
  }
  if (text.starts_with(name_of(Kind::lanes))) {
    std::string_view rest = text.substr(name_of(Kind::lanes).size());
    const int lanes = take_number(rest);
    require(rest.empty() && lanes > 0 && lanes <= kMaxLanes && std::has_single_bit(static_cast<unsigned>(lanes)),
            "{} needs a power of two up to {}, as in lanes:32.", quote(text), kMaxLanes);
    return {Kind::lanes, lanes};
  }
  require(text.find_first_of("(0123456789") == 0,
          "{} is not a reduction order. Use sequential, pairwise, lanes:32, wide, or a tree such as (0+2)+(1+3).",
          quote(text));
  return {.kind = Kind::tree, .tree = TreeParser(text).parse()};
}

std::string order_text(const ReductionOrder& order) {
  if (order.kind == Kind::tree) return tree_text(order.tree);
  if (order.kind == Kind::lanes) return fmt::format("{}{}", name_of(order.kind), order.lanes);
  return std::string(name_of(order.kind));
}

}  // namespace ulpscope
