#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ulpscope {

// The order in which a kernel adds up terms. Any order takes any number of them: absent terms are skipped.
struct ReductionOrder {
  enum class Kind : uint8_t {
    sequential,  // ((t0 + t1) + t2) + ...
    pairwise,    // Neighbours, then neighbouring pairs, and so on: (t0 + t1) + (t2 + t3).
    lanes,       // Lane i adds the terms i, i + lanes, ... in sequence; then a butterfly, the longest distance first.
    tree,        // An explicit tree of n leaves for each n terms; the trees' sums are added in sequence.
    wide,        // In sequence in f64, with a single rounding to the accumulator's format at the end.
  };
  // This entry of `tree` adds the two latest values.
  static constexpr int kAdd = -1;

  Kind kind = Kind::sequential;
  // The number of lanes for Kind::lanes, which is a power of two.
  int lanes = 1;
  // The expression for Kind::tree, in postfix form. Each entry is the index of a term, or kAdd.
  std::vector<int> tree;

  bool operator==(const ReductionOrder&) const = default;
};

// Takes "sequential", "pairwise", "lanes:32", "wide", or a tree that names each of the terms 0 to n - 1 once, such as
// "(0+2)+(1+3)". Without brackets + groups from the left.
ReductionOrder parse_reduction_order(std::string_view text);

// Returns the text that parse_reduction_order reads back as this order.
std::string order_text(const ReductionOrder& order);

}  // namespace ulpscope
