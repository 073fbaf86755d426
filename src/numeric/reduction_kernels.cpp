// Each f64 lane owns one result, and all lanes follow the same steps.

#include "numeric/reduction_kernels.h"

#include <algorithm>
#include <vector>

#include "base/parallel.h"
#include "numeric/reduction_steps.h"
#include "numeric/rounding.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "numeric/reduction_kernels.cpp"
#include <hwy/foreach_target.h>
// The rest must follow foreach_target.h.
#include <hwy/highway.h>

#include "numeric/fused_inl.h"
#include "numeric/grid_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ulpscope::HWY_NAMESPACE {

// Runs the steps for one row of A and a panel [K][kPanelWidth] of B. The stack's first row brings the initial values
// and takes the results.
void run_steps(const Reduction& reduction, std::span<const ReductionStep> steps, const double* a, const double* panel,
               double* stack) {
  using enum ReductionStep::Action;
  const DoubleTag d;
  const Format format = reduction.format;
  const bool flushes = reduction.flush_to_zero;
  const bool fuses = reduction.fused;
  const LaneGrid grid(format);
  const auto round = [&](Doubles x) HWY_ATTR {
    if (format != Format::f64) x = format == Format::f32 ? nearest_f32(x) : grid.nearest(x);
    return flushes ? flushed(x, grid.min_normal()) : x;
  };

  double* top = stack;
  const auto update = [&](const double* other, const auto& operation) HWY_ATTR {
    for (int64_t j = 0; j < kPanelWidth; j += hn::Lanes(d)) {
      hn::StoreU(round(operation(hn::LoadU(d, top + j), hn::LoadU(d, other + j))), d, top + j);
    }
  };
  for (const ReductionStep& step : steps) {
    if (step.action == push_start) {
      update(top, [](Doubles start, Doubles) HWY_ATTR { return start; });
    } else if (step.action == add) {
      top -= kPanelWidth;
      update(top + kPanelWidth, [](Doubles x, Doubles y) HWY_ATTR { return x + y; });
    } else if (step.action == push) {
      top += kPanelWidth;
      const Doubles factor = splat(a[step.first]);
      update(panel + step.first * kPanelWidth, [&](Doubles, Doubles b) HWY_ATTR { return factor * b; });
    }
    for (int64_t i = 0, k = step.first; step.action == fold && i < step.count; ++i, k += step.stride) {
      const Doubles factor = splat(a[k]);
      update(panel + k * kPanelWidth, [&](Doubles sum, Doubles b) HWY_ATTR {
        if (!fuses) return sum + round(factor * b);
        return format == Format::f64 ? fused(factor, b, sum) : add_to_odd(factor * b, sum);
      });
    }
  }
}

}  // namespace ulpscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ulpscope {

HWY_EXPORT(run_steps);

void multiply_in_order(const Reduction& reduction, const Matrix& a, const Matrix& b, const Product& c) {
  std::vector<ReductionStep> steps;
  int64_t depth = 1;
  int64_t deepest = 1;
  for_each_step(reduction.order, a.columns, [&](const ReductionStep& step) {
    steps.push_back(step);
    if (step.action == ReductionStep::Action::push) deepest = std::max(deepest, ++depth);
    if (step.action == ReductionStep::Action::add) --depth;
  });

  constexpr int64_t kRowsPerTask = 128;
  parallel_for(b.columns, kPanelWidth, [&](int64_t first, int64_t last) {
    std::vector<double> panel(b.rows * kPanelWidth);
    for (int64_t k = 0; k < b.rows; ++k) {
      for (int64_t j = first; j < last; ++j) panel[k * kPanelWidth + j - first] = b.at(k, j);
    }
    parallel_for(a.rows, kRowsPerTask, [&](int64_t begin, int64_t end) {
      std::vector<double> stack(deepest * kPanelWidth);
      for (int64_t i = begin; i < end; ++i) {
        for (int64_t j = first; j < last; ++j) stack[j - first] = c.accumulate ? c.at(i, j) : 0;
        HWY_DYNAMIC_DISPATCH(run_steps)(reduction, steps, a.row(i).data(), panel.data(), stack.data());
        for (int64_t j = first; j < last; ++j) c.set(i, j, stack[j - first]);
      }
    });
  });
}

}  // namespace ulpscope
#endif
