#include "import/onnx/sort.h"

#include <algorithm>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "import/onnx/fields.h"
#include "io/onnx_tensor.h"

namespace ulpscope::onnx {
namespace {

using Names = std::vector<std::string_view>;

constexpr int kMaxNesting = 32;

// A node that waits for its operands.
struct Visit {
  size_t node;
  Names reads;
  // The result that the node was reached through.
  std::string_view wanted;
  size_t next = 0;
};

// Returns a node's operands, and then the names that its branches or its body take from around them.
Names names_read_by(const Message& node, int depth) {
  Names reads = node.texts(NodeField::input);
  for (const Message& attribute : node.messages(NodeField::attribute)) {
    if (!attribute.has(AttributeField::g)) continue;
    require_room_to_nest(depth);
    const Message body = attribute.message(AttributeField::g);
    std::unordered_set<std::string_view> own;
    Names inner;
    for (const Message& input : body.messages(GraphField::input)) own.insert(input.text(ValueInfoField::name));
    for (const Message& weight : body.messages(GraphField::initializer)) own.insert(onnx_tensor_name(weight));
    for (const Message& output : body.messages(GraphField::output)) inner.push_back(output.text(ValueInfoField::name));
    for (const Message& step : body.messages(GraphField::node)) {
      for (const std::string_view name : step.texts(NodeField::output)) own.insert(name);
      for (const std::string_view name : names_read_by(step, depth + 1)) inner.push_back(name);
    }
    std::ranges::copy_if(inner, std::back_inserter(reads),
                         [&](std::string_view name) { return own.insert(name).second; });
  }
  return reads;
}

// Each node of `path` reads a result of the next, and the last reads `closing`, which the first writes.
[[noreturn]] void fail_cycle(std::span<const Visit> path, std::string_view closing) {
  constexpr size_t kMostShown = 8;
  std::string text = quote(closing);
  for (size_t i = 1; i < std::min(path.size(), kMostShown); ++i) text += " needs " + quote(path[i].wanted) + ", which";
  if (path.size() > kMostShown) text += fmt::format(", through {} more,", path.size() - kMostShown);
  fail("the graph has a cycle: {} needs {}. Give each result a name of its own, or export the model again.", text,
       quote(closing));
}

}  // namespace

void require_room_to_nest(int depth) {
  require(depth < kMaxNesting, "functions, branches and loops nest more than {} deep. Does a function call itself?",
          kMaxNesting);
}

std::vector<Message> sorted_nodes(std::vector<Message> nodes) {
  enum class State : uint8_t { unseen, waiting, placed };
  std::unordered_map<std::string_view, size_t> writers;
  for (size_t node = 0; node < nodes.size(); ++node) {
    for (const std::string_view name : nodes[node].texts(NodeField::output)) {
      if (!name.empty()) writers.emplace(name, node);
    }
  }
  std::vector<State> states(nodes.size(), State::unseen);
  std::vector<Message> sorted;
  sorted.reserve(nodes.size());
  std::vector<Visit> path;
  const auto enter = [&](size_t node, std::string_view wanted) {
    states[node] = State::waiting;
    path.push_back({node, names_read_by(nodes[node], 0), wanted});
  };
  for (size_t root = 0; root < nodes.size(); ++root) {
    if (states[root] == State::unseen) enter(root, "");
    while (!path.empty()) {
      Visit& visit = path.back();
      if (visit.next == visit.reads.size()) {
        states[visit.node] = State::placed;
        sorted.push_back(std::move(nodes[visit.node]));
        path.pop_back();
        continue;
      }
      const auto writer = writers.find(visit.reads[visit.next++]);
      if (writer == writers.end()) continue;
      const auto [name, source] = *writer;
      if (states[source] == State::waiting)
        fail_cycle({std::ranges::find(path, source, &Visit::node), path.end()}, name);
      if (states[source] == State::unseen) enter(source, name);
    }
  }
  return sorted;
}

}  // namespace ulpscope::onnx
