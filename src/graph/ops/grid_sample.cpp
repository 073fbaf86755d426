// GridSample, in any number of dimensions, and AffineGrid. Padding applies to each tap, as it does in PyTorch.

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "graph/ops/families.h"
#include "graph/ops/interpolation.h"
#include "graph/ops/loops.h"
#include "graph/ops/steps.h"

namespace ulpscope::ops {
namespace {

enum class GridPadding : uint8_t { zeros, border, reflection };

struct GridSampler {
  Interpolation mode;
  GridPadding padding;
  bool aligns_corners;

  // Returns the element that stands at `index`, or -1 for a zero.
  int64_t padded(int64_t index, int64_t extent) const {
    if (index >= 0 && index < extent) return index;
    if (padding == GridPadding::zeros) return -1;
    if (padding == GridPadding::border || extent == 1) return std::clamp<int64_t>(index, 0, extent - 1);
    // The mirror runs through the last element if corners are aligned, and otherwise along its edge.
    const int64_t period = aligns_corners ? 2 * extent - 2 : 2 * extent;
    const int64_t phase = (index % period + period) % period;
    return phase < extent ? phase : period - phase - (aligns_corners ? 0 : 1);
  }

  // Combines the taps of the earlier axes with those of one more axis. `unit` runs from -1 to 1 across that axis.
  void add_axis(double unit, int64_t extent, const std::vector<Tap>& before, std::vector<Tap>& after) const {
    const auto size = static_cast<double>(extent);
    const double exact = aligns_corners ? (unit + 1) / 2 * (size - 1) : ((unit + 1) * size - 1) / 2;
    const double coordinate = std::clamp(exact, -0x1p52, 0x1p52);
    const auto add = [&](double index, double weight) {
      const int64_t position = padded(static_cast<int64_t>(index), extent);
      if (position < 0 || weight == 0) return;
      for (const Tap& tap : before) after.push_back({tap.position * extent + position, tap.weight * weight});
    };
    after.clear();
    if (std::isnan(coordinate)) return add(0, coordinate);
    if (mode == Interpolation::nearest) return add(std::nearbyint(coordinate), 1);
    for (int step = 1 - radius_of(mode); step <= radius_of(mode); ++step) {
      const double index = std::floor(coordinate) + step;
      add(index, interpolation_weight(mode, index - coordinate, -0.75));
    }
  }
};

GridSampler sampler_of(const Call& call) {
  using enum Interpolation;
  constexpr Interpolation kModes[] = {linear, nearest, cubic, linear, cubic};
  return {kModes[choice_of(call, "mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"})],
          static_cast<GridPadding>(choice_of(call, "padding_mode", {"zeros", "border", "reflection"})),
          flag_of(call, "align_corners")};
}

Results eval_grid_sample(const Call& call) {
  const GridSampler sampler = sampler_of(call);
  const Array& x = float_input(call, 0);
  const Array& grid = float_input(call, 1);
  // A point has 4^rank taps.
  require_rank(x, "the input", 3, 8);
  const int rank = x.rank() - 2;
  const int64_t plane = extent_of(x.shape(), 2, x.rank());
  if (grid.rank() != x.rank() || grid.shape()[0] != x.shape()[0] || grid.shape().back() != rank || plane == 0) {
    fail("a grid of shape {} cannot sample an input of shape {}.", shape_text(grid.shape()), shape_text(x.shape()));
  }
  const int64_t channels = x.shape()[1];
  const int64_t points = extent_of(grid.shape(), 1, rank + 1);
  Shape shape(grid.shape().begin(), grid.shape().end() - 1);
  shape.insert(shape.begin() + 1, channels);
  Array result(Element::f64, x.declared(), shape);
  const double* images = x.values<double>().data();
  double* results = result.writable<double>().data();
  parallel_for(x.shape()[0] * points, kGrain / 4 / (channels + 8), [&](int64_t begin, int64_t end) {
    std::vector<Tap> taps;
    std::vector<Tap> more;
    for (int64_t point = begin; point < end; ++point) {
      taps.assign(1, {0, 1});
      // The grid lists the innermost axis first.
      for (int axis = 0; axis < rank; ++axis) {
        sampler.add_axis(grid.at((point + 1) * rank - 1 - axis), x.shape()[2 + axis], taps, more);
        taps.swap(more);
      }
      const int64_t first = point / points * channels;
      for (int64_t channel = first; channel < first + channels; ++channel) {
        double sum = 0;
        for (const Tap& tap : taps) sum += tap.weight * images[channel * plane + tap.position];
        results[channel * points + point % points] = sum;
      }
    }
  });
  return only(result);
}

// Returns the centres of an axis's pixels, from -1 to 1. Kernels count them up from -1, so their error does not vanish
// at 0.
Array pixel_centres(const Call& call, int64_t extent) {
  const Format format = call.input(0).declared();
  const bool aligns = flag_of(call, "align_corners");
  Integers halves = first_integers(extent);
  for (int64_t& half : halves) half = 2 * half + (aligns ? 0 : 1);
  const Steps step(call.context);
  const auto width = static_cast<double>(std::max<int64_t>(aligns ? extent - 1 : extent, 1));
  return step("Sub", step("Div", Array::of(format, {extent}, halves), width), 1);
}

Results eval_affine_grid(const Call& call) {
  const Array& theta = float_input(call, 0);
  const Shape size = call.input(1).integers();
  if (size.size() != 4 && size.size() != 5) fail("the size must have 4 or 5 extents, but is {}.", shape_text(size));
  const int64_t axes = std::ssize(size) - 2;
  require_shape(theta, "theta", {size[0], axes, axes + 1});
  Shape shape(size.begin() + 2, size.end());
  const int64_t points = element_count(shape);
  shape.push_back(1);
  // A point lists its coordinates from the last axis to the first, and then a 1.
  std::vector<Array> coordinates;
  for (int64_t axis = axes - 1; axis >= 0; --axis) {
    Shape line(axes + 1, 1);
    line[axis] = shape[axis];
    coordinates.push_back(expanded(pixel_centres(call, shape[axis]).reshaped(line), shape));
  }
  coordinates.push_back(expanded(Array::scalar(theta.declared(), 1), shape));
  const Array base = concatenated(coordinates, static_cast<int>(axes)).reshaped({points, axes + 1});
  shape.back() = axes;
  shape.insert(shape.begin(), size[0]);
  return only(Steps(call.context)("MatMul", base, moved_axis(theta, 2, 1)).reshaped(shape));
}

constexpr Operator kGridSampleRows[] = {
    {"AffineGrid", eval_affine_grid, Role::composite, Operands::working, 2, 2, 1, "align_corners"},
    Operator{"GridSample", eval_grid_sample, Role::arithmetic, Operands::widened, 2, 2, 1,
             "align_corners mode padding_mode"}
        .with(NoiseRule::resampling),
};

}  // namespace

std::span<const Operator> grid_sample_operators() { return kGridSampleRows; }

}  // namespace ulpscope::ops
