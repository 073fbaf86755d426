#include "models/swin/reductions.h"

#include <vector>

#include "base/function_ref.h"
#include "layout/builtin.h"
#include "layout/index_map.h"
#include "models/swin/layer.h"

namespace ulpscope::swin {
namespace {

// A sum whose brackets are those of the C++ expression that builds it.
struct Tree {
  std::vector<int> postfix;

  ReductionOrder order() const { return {.kind = ReductionOrder::Kind::tree, .tree = postfix}; }
};

Tree term(int64_t index) { return {{static_cast<int>(index)}}; }

Tree operator+(Tree left, const Tree& right) {
  left.postfix.insert(left.postfix.end(), right.postfix.begin(), right.postfix.end());
  left.postfix.push_back(ReductionOrder::kAdd);
  return left;
}

// Four lanes t share a token, and each has a sum in both halves e of a register. The lanes are added first.
ReductionOrder across_lanes(FunctionRef<Tree(int t, int e)> lane) {
  const auto half = [&](int e) { return (lane(0, e) + lane(1, e)) + (lane(2, e) + lane(3, e)); };
  return (half(0) + half(1)).order();
}

}  // namespace

// The channels arrive as they lie in memory: a lane has the words t and t + 4, of four channels, of each plane.
ReductionOrder sum1_order(int64_t channels) {
  return across_lanes([&](int t, int e) {
    const auto word = [&](int w) {
      const auto plane = [&](int p) { return term(32 * p + 4 * w + e) + term(32 * p + 4 * w + 2 + e); };
      if (channels == 64) return plane(0) + plane(1);
      if (channels == 96) return (plane(0) + plane(1)) + plane(2);
      return (plane(0) + plane(1)) + (plane(2) + plane(3));
    };
    return word(t) + word(t + 4);
  });
}

// The channels arrive in accumulators: a lane has the columns 2t and 2t + 1 of each tile j of 8, in pair order.
ReductionOrder sum2_order(int64_t channels) {
  const std::vector<int64_t> channel_in = IndexMap(builtin_layout("swin-pair"), {channels}).sources();
  return across_lanes([&](int t, int e) {
    const auto tile = [&](int j) { return term(channel_in[8 * j + 2 * t + e]); };
    const auto four = [&](int j) { return (tile(j) + tile(j + 2)) + (tile(j + 4) + tile(j + 6)); };
    const auto group = [&](int o) {
      if (channels == 64) return four(o);
      if (channels == 96) return four(o) + (tile(8 + o) + tile(10 + o));
      return four(o) + four(8 + o);
    };
    return group(0) + group(1);
  });
}

// A butterfly, in which each column adds the column c xor d. Addition commutes, so all end with the sum of column 0.
ReductionOrder softmax_order() {
  std::vector<Tree> sums(kWindowTokens);
  for (int c = 0; c < kWindowTokens; ++c) sums[c] = term(c);
  for (const int d : {8, 2, 4, 1}) {
    const std::vector<Tree> before = sums;
    for (int c = 0; c < kWindowTokens; ++c) sums[c] = before[c] + before[c ^ d];
  }
  return sums[0].order();
}

}  // namespace ulpscope::swin
