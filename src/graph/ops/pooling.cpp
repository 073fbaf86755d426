// Pooling over windows. The global mean and maximum are reductions, and are in reduction.cpp.

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/parallel.h"
#include "graph/ops/families.h"
#include "graph/ops/loops.h"
#include "graph/ops/window.h"

namespace ulpscope::ops {
namespace {

// One window of one channel.
struct Patch {
  // The window's result has this index.
  int64_t index;
  std::span<const double> image;
  std::span<const int64_t> offsets;
  // The scratch space is as long as `offsets`.
  std::span<double> scratch;
};

Window window_of(const Call& call) {
  return Window::sliding(call, call.input(0).shape(), call.attributes().integers("kernel_shape"));
}

Shape pooled_shape(const Array& x, const Window& window) {
  return image_shape(x.shape()[0], x.shape()[1], window.positions);
}

Array pool(const Array& input, const Window& window, FunctionRef<double(const Patch&)> reduce) {
  const Array x = input.as(Element::f64);
  Array result(Element::f64, x.declared(), pooled_shape(x, window));
  if (result.size() == 0) return result;
  const std::span<double> results = result.writable<double>();
  const int64_t taps = element_count(window.kernel);
  const int64_t plane = element_count(window.image);
  const int64_t positions = element_count(window.positions);
  parallel_for(positions, kGrain / 4 / taps, [&](int64_t begin, int64_t end) {
    const Array table = window.offsets(begin, end - begin);
    const std::span<const int64_t> offsets = table.values<int64_t>();
    parallel_for(result.size() / positions, kGrain / table.size(), [&](int64_t first, int64_t last) {
      std::vector<double> scratch(taps);
      for (int64_t channel = first; channel < last; ++channel) {
        const auto image = x.values<double>().subspan(channel * plane, plane);
        for (int64_t i = begin; i < end; ++i) {
          const int64_t index = channel * positions + i;
          results[index] = reduce({index, image, offsets.subspan((i - begin) * taps, taps), scratch});
        }
      }
    });
  });
  return result;
}

Results eval_average_pool(const Call& call) {
  const bool counts_padding = flag_of(call, "count_include_pad");
  return only(pool(float_input(call, 0), window_of(call), [&](const Patch& patch) {
    size_t count = 0;
    for (const int64_t offset : patch.offsets) {
      if (offset >= 0) patch.scratch[count++] = patch.image[offset];
      if (offset == Window::kPadding && counts_padding) patch.scratch[count++] = 0;
    }
    return call.context.sum(patch.scratch.first(count)) / static_cast<double>(count);
  }));
}

Results lp_pool(const Call& call, const Window& window) {
  const auto order = static_cast<double>(call.attributes().integer("p", 2));
  require(order > 0, "p must be positive, but is {}.", order);
  return only(pool(float_input(call, 0), window, [&](const Patch& patch) {
    size_t count = 0;
    for (const int64_t offset : patch.offsets) {
      if (offset >= 0) patch.scratch[count++] = std::pow(std::abs(patch.image[offset]), order);
    }
    return std::pow(call.context.sum(patch.scratch.first(count)), 1 / order);
  }));
}

Results eval_lp_pool(const Call& call) { return lp_pool(call, window_of(call)); }

Results eval_global_lp_pool(const Call& call) {
  const Array& x = call.input(0);
  require_rank(x, "the input", 3);
  return lp_pool(call, Window::sliding(call, x.shape(), {x.shape().begin() + 2, x.shape().end()}));
}

int64_t to_column_major(int64_t offset, const Shape& shape) {
  int64_t result = 0;
  for (size_t axis = shape.size(); axis-- > 0; offset /= shape[axis])
    result = result * shape[axis] + offset % shape[axis];
  return result;
}

// The first of equal values is chosen, and a NaN before any number.
Results eval_max_pool(const Call& call) {
  const Array& x = call.input(0);
  const Window window = window_of(call);
  const bool column_major = flag_of(call, "storage_order");
  const int64_t positions = element_count(window.positions);
  Array indices = call.wants_output(1) ? Array(Element::i64, Format::i64, pooled_shape(x, window)) : Array();
  const Array values = pool(x, window, [&](const Patch& patch) {
    int64_t best = -1;
    double top = -std::numeric_limits<double>::infinity();
    for (const int64_t offset : patch.offsets) {
      if (offset < 0 || std::isnan(top)) continue;
      const bool wins = best < 0 || !(patch.image[offset] <= top);
      best = wins ? offset : best;
      top = wins ? patch.image[offset] : top;
    }
    if (indices) {
      if (column_major && best >= 0) best = to_column_major(best, window.image);
      indices.writable<int64_t>()[patch.index] =
          best < 0 ? -1 : patch.index / positions * std::ssize(patch.image) + best;
    }
    return top;
  });
  return {values.as(x.element()), indices};
}

constexpr Operator kPoolingRows[] = {
    Operator{"AveragePool", eval_average_pool, Role::arithmetic, Operands::widened, 1, 1, 1,
             "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"}
        .with(NoiseRule::pool),
    Operator{"LpPool", eval_lp_pool, Role::arithmetic, Operands::widened, 1, 1, 1,
             "auto_pad ceil_mode dilations kernel_shape p pads strides"}
        .with(NoiseRule::pool),
    Operator{"GlobalLpPool", eval_global_lp_pool, Role::arithmetic, Operands::widened, 1, 1, 1, "p"}.with(
        NoiseRule::relative_sum),
    {"MaxPool", eval_max_pool, Role::selection, Operands::widened, 1, 1, 2,
     "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
};

}  // namespace

std::span<const Operator> pooling_operators() { return kPoolingRows; }

}  // namespace ulpscope::ops
