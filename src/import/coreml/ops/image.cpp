// Operations that resize, sample or regroup the last two axes.

#include <algorithm>
#include <cmath>
#include <string>

#include "base/error.h"
#include "import/coreml/ops/families.h"

namespace ulpscope::coreml {
namespace {

// `transform` is one of ONNX's coordinate_transformation_mode. `target` is the sizes of the last axes, or their scales.
ValueId resized(const Parameters& in, Emitter& out, ValueId target, int64_t count, std::string_view mode,
                std::string_view transform, ValueId region = kNoValue) {
  const bool is_scales = is_float(out.format(target));
  return out.op("Resize", {in.value("x"), region, is_scales ? target : kNoValue, is_scales ? kNoValue : target},
                {{"axes", axes_from(in.rank("x") - count, in.rank("x"))},
                 {"mode", std::string(mode)},
                 {"nearest_mode", "floor"},
                 {"coordinate_transformation_mode", std::string(transform)}});
}

// The sampling grid follows from the integer sizes, and not from the factors.
ValueId upsampled_sizes(const Parameters& in, Emitter& out) {
  const std::vector<double> factors = {in.number("scale_factor_height", 1), in.number("scale_factor_width", 1)};
  const Shape& declared = in.results[0].shape;
  if (declared.size() >= 2 && declared.end()[-2] != kFree && declared.back() != kFree) {
    return out.integers({declared.end()[-2], declared.back()});
  }
  if (factors[0] == std::floor(factors[0]) && factors[1] == std::floor(factors[1])) {
    const ValueId whole = out.literal(Tensor::from_values(Format::i64, {2}, factors));
    return out.op("Mul", {out.slice(out.shape(in.value("x")), 0, -2), whole});
  }
  // Resize works out floor(extent * factor) in f32, whatever the precision of the run.
  const ValueId scales = out.literal(Tensor::from_values(Format::f32, {2}, factors));
  return out.slice(out.shape(resized(in, out, scales, 2, "nearest", "asymmetric")), 0, -2);
}

Values upsample_nearest(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {resized(in, out, upsampled_sizes(in, out), 2, "nearest", "asymmetric")};
}

Values upsample_bilinear(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const bool aligns = in.flag("align_corners", true);
  const bool centres = in.flag("half_pixel_centers", !aligns);
  require(!aligns || !centres, "align_corners and half_pixel_centers exclude each other.");
  const std::string_view transform = aligns ? "align_corners" : centres ? "half_pixel" : "asymmetric";
  return {resized(in, out, upsampled_sizes(in, out), 2, "linear", transform)};
}

// Samples at the centres of the pixels, as do the source operations that coremltools converts to this one.
ValueId nearest_resize(const Parameters& in, Emitter& out, ValueId sizes, int64_t count) {
  return resized(in, out, sizes, count, "nearest", "tf_half_pixel_for_nn");
}

ValueId linear_resize(const Parameters& in, Emitter& out, ValueId sizes, int64_t count) {
  const std::string_view mode = in.choice(
      "sampling_mode", {"DEFAULT", "STRICT_ALIGN_CORNERS", "UNALIGN_CORNERS", "ALIGN_CORNERS", "OFFSET_CORNERS"});
  if (mode == "DEFAULT") return resized(in, out, sizes, count, "linear", "asymmetric");
  if (mode == "STRICT_ALIGN_CORNERS") return resized(in, out, sizes, count, "linear", "align_corners");
  if (mode == "UNALIGN_CORNERS") return resized(in, out, sizes, count, "linear", "half_pixel");
  // ALIGN_CORNERS and OFFSET_CORNERS spread the samples over a region, and put a lone sample at its centre.
  std::vector<double> margins(count);
  if (mode == "OFFSET_CORNERS") {
    const Tensor* known = out.known(sizes);
    if (known == nullptr) fail("OFFSET_CORNERS is not supported for sizes that are computed.");
    margins = known->values();
    for (double& margin : margins) margin = 0.5 / margin;
  }
  std::vector<double> region = margins;
  for (const double margin : margins) region.push_back(1 - margin);
  return resized(in, out, sizes, count, "linear", "tf_crop_and_resize",
                 out.literal(Tensor::from_values(Format::f64, {std::ssize(region)}, region)));
}

Values resize_to_target(const Parameters& in, Emitter& out, std::string_view mode) {
  const ValueId sizes = out.integers({in.integer("target_size_height", 1), in.integer("target_size_width", 1)});
  return {(mode == "nearest" ? nearest_resize : linear_resize)(in, out, sizes, 2)};
}

// A size of zero keeps the extent.
Values resize(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const int64_t count = in.integer("resized_dims");
  require(count >= 1 && count <= in.rank("x"), "resized_dims cannot be {}.", count);
  const ValueId given = out.slice(out.cast(in.value("shape"), Format::i64), 0, -count);
  const ValueId own = out.slice(out.shape(in.value("x")), 0, -count);
  const ValueId sizes = out.op("Where", {out.op("Equal", {given, out.integer(0)}), own, given});
  if (in.choice("interpolation_mode", {"LINEAR", "NEAREST_NEIGHBOR"}) == "LINEAR") {
    return {linear_resize(in, out, sizes, count)};
  }
  in.choice("sampling_mode", {"DEFAULT"});
  return {nearest_resize(in, out, sizes, count)};
}

// GridSample takes coordinates from -1 to 1, and ties the kind of mirror to whether those are the centres of pixels.
ValueId grid_for(const Parameters& in, Emitter& out, ValueId grid, bool aligns) {
  const std::string_view units =
      in.choice("coordinates_mode", {"normalized_minus_one_to_one", "normalized_zero_to_one", "unnormalized"});
  const bool was_aligned = in.flag("align_corners");
  if (!is_float(out.format(grid))) grid = out.cast(grid, Format::f64);
  const auto with = [&](std::string_view op, ValueId a, double b) { return out.op(op, {a, out.number(b, a)}); };
  if (units == "normalized_zero_to_one") grid = with("Sub", with("Mul", grid, 2), 1);
  if (units != "unnormalized" && aligns == was_aligned) return grid;

  const ValueId extents = out.cast(out.op("Gather", {out.shape(in.value("x")), out.integers({3, 2})}), Format::f64);
  const ValueId last = with("Sub", extents, 1);
  // The offsets are measured from the centre of the image, in half pixels.
  const ValueId offsets = units == "unnormalized" ? out.op("Sub", {with("Mul", grid, 2), last})
                                                  : out.op("Mul", {grid, was_aligned ? last : extents});
  return out.op("Div", {offsets, aligns ? with("Max", last, 1) : extents});
}

ValueId sampled(const Parameters& in, Emitter& out, ValueId coordinates) {
  const std::string_view padding = in.choice("padding_mode", {"constant", "border", "reflection", "symmetric"});
  const bool mirrors = padding == "reflection" || padding == "symmetric";
  const bool aligns = mirrors ? padding == "reflection" : in.flag("align_corners");
  const bool is_nearest = in.choice("sampling_mode", {"bilinear", "nearest"}) == "nearest";
  // GridSample pads with zeros, so the image is taken relative to any other constant.
  const bool is_shifted = in.number("padding_value") != 0 && padding == "constant";
  const ValueId x = is_shifted ? out.op("Sub", {in.value("x"), in.value("padding_value")}) : in.value("x");
  const ValueId result = out.op("GridSample", {x, grid_for(in, out, coordinates, aligns)},
                                {{"align_corners", int64_t{aligns}},
                                 {"mode", is_nearest ? "nearest" : "linear"},
                                 {"padding_mode", mirrors               ? "reflection"
                                                  : padding == "border" ? "border"
                                                                        : "zeros"}});
  return is_shifted ? out.op("Add", {result, in.value("padding_value")}) : result;
}

Values resample(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {sampled(in, out, in.value("coordinates"))};
}

Values affine(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  in.choice("coordinates_mode", {"normalized_minus_one_to_one"});
  require(in.flag("align_corners"), "align_corners=false is not supported.");
  const int64_t height = in.integer("output_height");
  const int64_t width = in.integer("output_width");
  // Each column of the matrix is taken as [batch, 1, 1, 2].
  const ValueId matrix = out.reshape(in.value("transform_matrix"), {-1, 1, 1, 2, 3});
  const auto column = [&](int64_t index) { return out.op("Gather", {matrix, out.integer(index)}, "axis", 4); };
  const auto term = [&](int64_t index, int64_t extent, const Integers& shape) {
    // The coordinates run from -1 to 1, or are just 0 if the extent is 1.
    const ValueId steps = out.op("Range", {out.integer(1 - extent), out.integer(extent), out.integer(2)});
    const ValueId units = out.op(
        "Div", {out.cast(steps, Format::f64), out.cast(out.integer(std::max<int64_t>(extent - 1, 1)), Format::f64)});
    return out.op("Mul", {column(index), out.reshape(units, shape)});
  };
  const ValueId grid = out.op("Sum", {term(0, width, {-1, 1}), term(1, height, {-1, 1, 1}), column(2)});
  const ValueId batch = out.concat({out.unsqueeze(out.extent(in.value("x"), 0), {0}), out.integers({1, 1, 1})});
  return {sampled(in, out, out.op("Expand", {grid, batch}))};
}

ValueId trimmed(Emitter& out, ValueId x, int64_t axis, int64_t before, int64_t after) {
  return out.slice(x, axis, before, after == 0 ? INT64_MAX : -after);
}

Values crop(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  ValueId x = in.value("x");
  for (const int64_t axis : {-2, -1}) {
    const Integers cuts = in.integers(axis == -2 ? "crop_height" : "crop_width");
    require(cuts.size() == 2 && cuts[0] >= 0 && cuts[1] >= 0, "an axis cannot be cropped by {}.", shape_text(cuts));
    x = trimmed(out, x, axis, cuts[0], cuts[1]);
  }
  return {x};
}

Values regroup(const Parameters& in, Emitter& out, std::string_view op) {
  return {out.op(op, {in.value("x")}, "blocksize", in.integer("block_size"))};
}

Values pixel_shuffle(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("DepthToSpace", {in.value("x")}, {{"blocksize", in.integer("upscale_factor")}, {"mode", "CRD"}})};
}

// SpaceToDepth orders its channels by the place in the block and then by the input channel. pixel_unshuffle has the
// opposite order.
Values pixel_unshuffle(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const int64_t factor = in.integer("downscale_factor");
  const ValueId blocks = out.op("SpaceToDepth", {in.value("x")}, "blocksize", factor);
  const ValueId count = out.op("Mul", {out.extent(in.value("x"), 1), out.integer(factor * factor)});
  const ValueId order = out.transpose(out.reshape(out.count_to(count), {factor * factor, -1}), {1, 0});
  return {out.op("Gather", {blocks, out.reshape(order, {-1})}, "axis", 1)};
}

int64_t square_block(const Parameters& in) {
  const Integers block = in.integers("block_shape");
  require(block.size() == 2 && block[0] == block[1], "block_shape {} is not supported, only squares.",
          shape_text(block));
  return block[0];
}

// Returns the margins in the order top, bottom, left, right.
Integers margins_of(const Parameters& in, std::string_view name) {
  Integers margins = in.integers(name);
  require(margins.size() == 4 && std::ranges::min(margins) >= 0, "{} cannot be {}.", name, shape_text(margins));
  return margins;
}

// The batch takes the place of the channels.
ValueId regrouped_batch(const Parameters& in, Emitter& out, std::string_view op, ValueId x) {
  return out.transpose(out.op(op, {out.transpose(x, {1, 0, 2, 3})}, "blocksize", square_block(in)), {1, 0, 2, 3});
}

Values space_to_batch(const Parameters& in, Emitter& out, std::string_view op) {
  const Integers pads = margins_of(in, "paddings");
  const ValueId padded = out.op("Pad", {in.value("x"), out.integers({0, 0, pads[0], pads[2], 0, 0, pads[1], pads[3]})});
  return {regrouped_batch(in, out, op, padded)};
}

Values batch_to_space(const Parameters& in, Emitter& out, std::string_view op) {
  const Integers cuts = margins_of(in, "crops");
  const ValueId whole = regrouped_batch(in, out, op, in.value("x"));
  return {trimmed(out, trimmed(out, whole, -2, cuts[0], cuts[1]), -1, cuts[2], cuts[3])};
}

constexpr Operation kImageRows[] = {
    {"affine", affine},
    {"batch_to_space", batch_to_space, "DepthToSpace"},
    {"crop", crop},
    {"depth_to_space", regroup, "DepthToSpace"},
    {"pixel_shuffle", pixel_shuffle},
    {"pixel_unshuffle", pixel_unshuffle},
    {"resample", resample},
    {"resize", resize},
    {"resize_bilinear", resize_to_target, "linear"},
    {"resize_nearest_neighbor", resize_to_target, "nearest"},
    {"space_to_batch", space_to_batch, "SpaceToDepth"},
    {"space_to_depth", regroup, "SpaceToDepth"},
    {"upsample_bilinear", upsample_bilinear},
    {"upsample_nearest_neighbor", upsample_nearest},
};

}  // namespace

std::span<const Operation> image_operations() { return kImageRows; }

}  // namespace ulpscope::coreml
