#include "numeric/reduction_steps.h"

#include <bit>
#include <vector>

namespace ulpscope {
namespace {

using enum ReductionStep::Action;
using Visit = FunctionRef<void(const ReductionStep&)>;

// The left part is the largest power of two below the count, which is what pairing neighbours level by level gives.
void pairwise(int64_t first, int64_t count, Visit visit) {
  if (count <= 2) {
    visit({push, first});
    if (count == 2) visit({fold, first + 1});
    return;
  }
  const auto left = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(count - 1)));
  pairwise(first, left, visit);
  pairwise(first + left, count - left, visit);
  visit({add});
}

// Visits the steps for the sum that `lane` holds once the butterfly has covered the distances down to `distance`.
void butterfly(int64_t lane, int64_t distance, int64_t lanes, int64_t count, Visit visit) {
  if (distance == lanes) {
    visit({push, lane});
    visit({fold, lane + lanes, (count - 1 - lane) / lanes, lanes});
    return;
  }
  butterfly(lane, 2 * distance, lanes, count, visit);
  if (lane + distance >= count) return;
  butterfly(lane + distance, 2 * distance, lanes, count, visit);
  visit({add});
}

// Visits the steps of one tree over the terms from `first` on. Terms at `count` and beyond are skipped.
void tree(const std::vector<int>& postfix, int64_t first, int64_t count, Visit visit) {
  std::vector<bool> present;
  for (size_t i = 0; i < postfix.size(); ++i) {
    if (postfix[i] == ReductionOrder::kAdd) {
      const bool right = present.back();
      present.pop_back();
      if (present.back() && right) visit({add});
      present.back() = present.back() || right;
      continue;
    }
    const int64_t term = first + postfix[i];
    const bool folds = i + 1 < postfix.size() && postfix[i + 1] == ReductionOrder::kAdd && present.back();
    if (term < count) visit({folds ? fold : push, term});
    present.push_back(term < count && !folds);
  }
}

}  // namespace

void for_each_step(const ReductionOrder& order, int64_t count, Visit visit) {
  using Kind = ReductionOrder::Kind;
  visit({push_start});
  if (count == 0) return;
  if (order.kind == Kind::sequential || order.kind == Kind::wide) return visit({fold, 0, count});
  if (order.kind == Kind::pairwise) pairwise(0, count, visit);
  if (order.kind == Kind::lanes) butterfly(0, 1, order.lanes, count, visit);
  const int64_t leaves = (std::ssize(order.tree) + 1) / 2;
  for (int64_t first = 0; order.kind == Kind::tree && first < count; first += leaves) {
    tree(order.tree, first, count, visit);
    if (first > 0) visit({add});
  }
  visit({add});
}

}  // namespace ulpscope
