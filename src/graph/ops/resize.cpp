// Resize, one axis at a time.

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "graph/ops/families.h"
#include "graph/ops/interpolation.h"
#include "graph/ops/loops.h"

namespace ulpscope::ops {
namespace {

enum class CoordinateTransform : uint8_t {
  half_pixel,
  symmetric,
  pytorch,
  align_corners,
  asymmetric,
  tf_nearest,
  crop
};
enum class NearestMode : uint8_t { half_down, half_up, floor, ceil };

struct AxisScale {
  int axis = 0;
  int64_t from = 0;
  int64_t to = 0;
  // The scale is kept as a fraction, so that a coordinate that should be an integer comes out as one.
  double numerator = 1;
  double denominator = 1;
  // The extent that the scale gives, before it is rounded to an integer.
  double stretched = 0;
  double crop_start = 0;
  double crop_end = 1;

  double scale() const { return numerator / denominator; }
};

struct ResizeSettings {
  explicit ResizeSettings(const Call& call)
      : mode(static_cast<Interpolation>(choice_of(call, "mode", {"nearest", "linear", "cubic"}))),
        transform(static_cast<CoordinateTransform>(
            choice_of(call, "coordinate_transformation_mode",
                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                       "tf_half_pixel_for_nn", "tf_crop_and_resize"}))),
        snap(static_cast<NearestMode>(
            choice_of(call, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}))),
        cubic_a(call.attributes().number("cubic_coeff_a", -0.75)),
        antialias(flag_of(call, "antialias")),
        excludes_outside(flag_of(call, "exclude_outside")) {}

  Interpolation mode;
  CoordinateTransform transform;
  NearestMode snap;
  double cubic_a;
  bool antialias;
  bool excludes_outside;
};

int64_t whole_extent(double extent) {
  require(extent >= 0 && extent <= kMaxElements, "an axis cannot be resized to extent {}.", extent);
  return static_cast<int64_t>(extent);
}

void keep_aspect_ratio(const Call& call, std::vector<AxisScale>& axes) {
  const int policy = choice_of(call, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == 0 || axes.empty()) return;
  const AxisScale chosen =
      policy == 1 ? std::ranges::min(axes, {}, &AxisScale::scale) : std::ranges::max(axes, {}, &AxisScale::scale);
  for (AxisScale& axis : axes) {
    axis.numerator = chosen.numerator;
    axis.denominator = chosen.denominator;
    axis.stretched = static_cast<double>(axis.from) * chosen.numerator / chosen.denominator;
    axis.to = whole_extent(axis.stretched + 0.5);
  }
}

std::vector<AxisScale> axis_scales(const Call& call, bool crops) {
  const Array& x = call.input(0);
  const Integers listed =
      call.attributes().has("axes") ? axes_in(call.attributes().integers("axes"), x.rank()) : first_integers(x.rank());
  const int64_t count = std::ssize(listed);
  const bool by_size = call.has_input(3) && call.input(3).size() > 0;
  const Array& target = call.input(by_size ? 3 : 2);
  require_shape(target, by_size ? "the sizes" : "the scales", {count});
  if (crops) require_shape(call.input(1), "the region of interest", {2 * count});
  std::vector<AxisScale> axes(count);
  for (int64_t i = 0; i < count; ++i) {
    AxisScale& axis = axes[i];
    axis = {.axis = static_cast<int>(listed[i]), .from = x.shape()[listed[i]], .numerator = target.at(i)};
    const auto from = static_cast<double>(axis.from);
    if (by_size) axis.denominator = from;
    // The product is rounded to f32, as in ONNX's shape inference: 10 * 0.7f is 7 there, and just short of 7 in f64.
    axis.stretched = by_size ? target.at(i) : static_cast<float>(from * target.at(i));
    axis.to = whole_extent(axis.stretched);
    require(axis.from > 0 || axis.to == 0, "axis {} is empty, and cannot be resized to {}.", axis.axis, axis.to);
    if (crops) std::tie(axis.crop_start, axis.crop_end) = std::pair(call.input(1).at(i), call.input(1).at(count + i));
  }
  if (by_size) keep_aspect_ratio(call, axes);
  return axes;
}

// Returns where in the input the result's element `index` lies.
double source_coordinate(const ResizeSettings& settings, const AxisScale& axis, int64_t index) {
  const auto i = static_cast<double>(index);
  const auto last = static_cast<double>(axis.from - 1);
  const auto steps = static_cast<double>(axis.to - 1);
  const auto unscaled = [&](double x) {
    const double exact = x * axis.denominator / axis.numerator;
    // Scales are f32. With 0.6f, element 3 must be taken from 5, as in other runtimes, and not from 4.9999998.
    return settings.mode == Interpolation::nearest && exact < 0x1p22 ? static_cast<float>(exact) : exact;
  };
  switch (settings.transform) {
    case CoordinateTransform::half_pixel: return unscaled(i + 0.5) - 0.5;
    case CoordinateTransform::symmetric:
      return (last + 1) / 2 * (1 - static_cast<double>(axis.to) / axis.stretched) + unscaled(i + 0.5) - 0.5;
    case CoordinateTransform::pytorch: return axis.to > 1 ? unscaled(i + 0.5) - 0.5 : 0;
    case CoordinateTransform::align_corners: return index == 0 ? 0 : i * last / steps;
    case CoordinateTransform::asymmetric: return unscaled(i);
    case CoordinateTransform::tf_nearest: return unscaled(i + 0.5);
    case CoordinateTransform::crop:
      if (axis.to == 1) return (axis.crop_start + axis.crop_end) * last / 2;
      return axis.crop_start * last + i * (axis.crop_end - axis.crop_start) * last / steps;
  }
  __builtin_unreachable();
}

double snapped(NearestMode snap, double coordinate) {
  if (snap == NearestMode::half_down) return std::ceil(coordinate - 0.5);
  if (snap == NearestMode::half_up) return std::floor(coordinate + 0.5);
  return snap == NearestMode::floor ? std::floor(coordinate) : std::ceil(coordinate);
}

std::vector<Tap> taps_around(const ResizeSettings& settings, const AxisScale& axis, double coordinate) {
  const double shrink = settings.antialias ? std::min(axis.scale(), 1.0) : 1;
  const double reach = radius_of(settings.mode) / shrink;
  std::vector<Tap> taps;
  double total = 0;
  const auto end = static_cast<int64_t>(std::ceil(coordinate + reach));
  for (auto i = static_cast<int64_t>(std::floor(coordinate - reach)) + 1; i < end; ++i) {
    const int64_t position = std::clamp<int64_t>(i, 0, axis.from - 1);
    const double distance = (static_cast<double>(i) - coordinate) * shrink;
    const double weight = interpolation_weight(settings.mode, distance, settings.cubic_a);
    if (weight == 0 || (settings.excludes_outside && position != i)) continue;
    taps.push_back({position, weight});
    total += weight;
  }
  if (settings.antialias || settings.excludes_outside) {
    for (Tap& tap : taps) tap.weight /= total;
  }
  return taps;
}

Array interpolated(const Array& x, int axis, const std::vector<std::vector<Tap>>& taps) {
  Shape shape = x.shape();
  const int64_t count = std::ssize(taps);
  const int64_t extent = std::exchange(shape[axis], count);
  const int64_t inner = extent_of(shape, axis + 1, x.rank());
  Array result(Element::f64, x.declared(), shape);
  if (result.size() == 0) return result;
  const double* values = x.values<double>().data();
  double* results = result.writable<double>().data();
  parallel_for(result.size() / inner, kGrain / inner, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const double* source = values + row / count * extent * inner;
      const std::vector<Tap>& terms = taps[row % count];
      for (int64_t i = 0; i < inner; ++i) {
        double sum = 0;
        for (const Tap& tap : terms) sum += tap.weight * source[tap.position * inner + i];
        results[row * inner + i] = sum;
      }
    }
  });
  return result;
}

// Sets the positions that lie outside a crop to -1 in `kept`.
Array resize_axis(const Array& x, const ResizeSettings& settings, const AxisScale& axis, Integers& kept) {
  const auto last = static_cast<double>(axis.from - 1);
  Integers nearest;
  std::vector<std::vector<Tap>> taps;
  for (int64_t i = 0; i < axis.to; ++i) {
    double coordinate = source_coordinate(settings, axis, i);
    if (settings.transform == CoordinateTransform::crop && !(coordinate >= 0 && coordinate <= last)) {
      kept[i] = -1;
      coordinate = 0;
    }
    if (settings.mode == Interpolation::nearest) {
      nearest.push_back(static_cast<int64_t>(std::clamp(snapped(settings.snap, coordinate), 0.0, last)));
    } else {
      taps.push_back(taps_around(settings, axis, coordinate));
    }
  }
  return settings.mode == Interpolation::nearest ? taken(x, axis.axis, nearest) : interpolated(x, axis.axis, taps);
}

Results eval_resize(const Call& call) {
  const ResizeSettings settings(call);
  const std::vector<AxisScale> axes = axis_scales(call, settings.transform == CoordinateTransform::crop);
  Array x = settings.mode == Interpolation::nearest ? call.input(0) : float_input(call, 0).as(Element::f64);
  // Allocating the result first refuses an absurd scale before any table is built.
  Shape shape = x.shape();
  for (const AxisScale& axis : axes) shape[axis.axis] = axis.to;
  if (const Array result(x.element(), x.declared(), shape); result.size() == 0) return only(result);

  std::vector<Integers> kept(x.rank());
  // The last axis is the slowest to gather from, so it goes first, while an enlarged image is still small.
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (axis->scale() == 1 && axis->crop_start == 0 && axis->crop_end == 1) continue;
    kept[axis->axis] = first_integers(axis->to);
    x = resize_axis(x, settings, *axis, kept[axis->axis]);
  }
  const Array fill = Array::scalar(x.declared(), call.attributes().number("extrapolation_value", 0));
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(kept[axis], -1) > 0) x = taken(x, axis, kept[axis], fill);
  }
  return only(x);
}

constexpr Operator resize_row(Role role, const Operator* (*variant)(const Attributes&) = nullptr) {
  return {.name = "Resize",
          .eval = eval_resize,
          .role = role,
          .operands = Operands::stored,
          .max_inputs = 4,
          .attributes =
              "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
              "keep_aspect_ratio_policy mode nearest_mode",
          .settings = 0b110,
          .variant = variant};
}

constexpr Operator kNearest = resize_row(Role::movement);

const Operator* if_nearest(const Attributes& attributes) {
  return attributes.text("mode", "nearest") == "nearest" ? &kNearest : nullptr;
}

constexpr Operator kResizeRows[] = {resize_row(Role::arithmetic, if_nearest).with(NoiseRule::resampling)};

}  // namespace

std::span<const Operator> resize_operators() { return kResizeRows; }

}  // namespace ulpscope::ops
