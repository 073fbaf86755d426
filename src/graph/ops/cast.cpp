// Changes of number format. Integers and formats of up to 8 bits are part of what a model means, so results are rounded
// to them here. Wider floats are only declared, and rounding to them is up to the Precision.

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/ops/families.h"
#include "graph/ops/loops.h"
#include "numeric/convert.h"
#include "numeric/rounding.h"

namespace ulpscope::ops {
namespace {

bool is_coarse(Format format) { return !is_float(format) || info(format).bits <= 8; }

// Rounds to nearest. Integers saturate.
Array on_grid(const Array& x, Format format, bool saturate) {
  const Rounding rounding{.saturate = saturate || !is_float(format)};
  const Array rounded =
      map_values(x, [&](Values values, std::span<double> results) { round_array(values, format, results, rounding); });
  return (is_float(format) ? rounded : rounded.as(Element::i64)).redeclared(format);
}

// e8m0 has its own rounding modes. ONNX leaves negative values unspecified; their sign is dropped.
Array to_power_of_two(const Call& call, const Array& x) {
  enum : uint8_t { up, down, nearest };
  const int mode = choice_of(call, "round_mode", {"up", "down", "nearest"});
  const bool saturate = flag_of(call, "saturate", true);
  const auto convert = [&](double value) {
    const double size = std::clamp(std::abs(value), min_normal(Format::e8m0), max_finite(Format::e8m0));
    if (std::isnan(value) || (!saturate && size != std::abs(value))) return std::numeric_limits<double>::quiet_NaN();
    const double below = std::ldexp(1, std::ilogb(size));
    return (mode == up && size > below) || (mode == nearest && size >= 1.5 * below) ? 2 * below : below;
  };
  return map_values(x, [&](Values values,
                           std::span<double> results) { std::ranges::transform(values, results.begin(), convert); })
      .redeclared(Format::e8m0);
}

Array to_boolean(const Array& x) {
  Array result(Element::i64, Format::boolean, x.shape());
  const auto results = result.writable<int64_t>();
  for (int64_t i = 0; i < x.size(); ++i) results[i] = x.at(i) != 0 ? 1 : 0;
  return result;
}

Array cast(const Call& call, Format to) {
  const Array& source = call.input(0);
  if (to == Format::boolean) return to_boolean(source);
  if (!is_float(to)) return source.as(Element::i64).redeclared(to);
  const Array x = source.is_float() ? source : source.as(Element::f64);
  // Only a rewrite has this attribute.
  if (call.attributes().has("through")) return on_grid(x, call.attributes().format("through"), false).redeclared(to);
  if (to == Format::e8m0) return to_power_of_two(call, x);
  return is_coarse(to) ? on_grid(x, to, flag_of(call, "saturate", true)) : x.redeclared(to);
}

Results eval_cast(const Call& call) { return only(cast(call, call.attributes().format("to"))); }

Results eval_cast_like(const Call& call) { return only(cast(call, call.input(1).declared())); }

// Returns a scale or a zero point in a shape that broadcasts to `x`. It may be given for the whole tensor, for each
// index of an axis, or for blocks.
Array spread(const Call& call, size_t operand, const Array& x) {
  const Array parameter = call.input(operand).as(Element::f64);
  const int64_t block = call.attributes().integer("block_size", 0);
  if (parameter.size() == 1 && block == 0) return parameter.reshaped({});
  const int axis = axis_of(call, x.rank());
  const std::string_view name = operand == 1 ? "the scale" : "the zero point";
  const int64_t extent = x.shape()[axis];
  if (block == 0) {
    require_shape(parameter, name, {extent});
    Shape shape(x.rank() - axis, 1);
    shape[0] = extent;
    return parameter.reshaped(shape);
  }
  require(block > 0, "block_size must be positive, but is {}.", block);
  Shape shape = x.shape();
  shape[axis] = extent / block + (extent % block != 0 ? 1 : 0);
  require_shape(parameter, name, shape);
  Integers blocks = first_integers(extent);
  for (int64_t& index : blocks) index /= block;
  return taken(parameter, axis, blocks);
}

Results eval_quantize(const Call& call) {
  const Attributes& attributes = call.attributes();
  const Format format = call.has_input(2)                ? call.input(2).declared()
                        : attributes.has("output_dtype") ? attributes.format("output_dtype")
                                                         : Format::u8;
  const Array x = call.input(0).as(Element::f64);
  Array scaled = combined(Binary::divide, x, spread(call, 1, x));
  // ONNX gives the division a format, and a quotient that rounds onto a tie there ends up a whole step away.
  const Format division = attributes.has("precision") ? attributes.format("precision") : call.input(1).declared();
  if (!is_coarse(division)) scaled = on_grid(scaled, division, false);
  if (!is_float(format)) {
    // Ties go to even before the zero point is added.
    scaled = map_values(scaled, [](Values values, std::span<double> results) {
      for (size_t i = 0; i < values.size(); ++i) results[i] = std::nearbyint(values[i]);
    });
  }
  if (call.has_input(2)) scaled = combined(Binary::add, scaled, spread(call, 2, x));
  return only(on_grid(scaled, format, flag_of(call, "saturate", true)));
}

Results eval_dequantize(const Call& call) {
  const Attributes& attributes = call.attributes();
  Array x = call.input(0).as(Element::f64);
  if (call.has_input(2)) x = combined(Binary::subtract, x, spread(call, 2, x));
  const Format format = attributes.has("output_dtype") ? attributes.format("output_dtype") : call.input(1).declared();
  require(!is_coarse(format), "the result cannot be {}. Set output_dtype.", name_of(format));
  return only(combined(Binary::multiply, x, spread(call, 1, x)).redeclared(format));
}

using enum Role;
using enum Operands;

constexpr std::string_view kCastAttributes = "to saturate round_mode";
constexpr Operator kCoarseCast =
    Operator{"Cast", eval_cast, decision, stored, 1, 1, 1, kCastAttributes}.in(Family::cast);

const Operator* cast_variant(const Attributes& attributes) {
  return attributes.has("to") && is_coarse(attributes.format("to")) ? &kCoarseCast : nullptr;
}

constexpr Operator kCastRows[] = {
    Operator{.name = "Cast",
             .eval = eval_cast,
             .operands = stored,
             .attributes = kCastAttributes,
             .variant = cast_variant,
             .is_elementwise = true}
        .in(Family::cast),
    Operator{.name = "CastLike",
             .eval = eval_cast_like,
             .operands = stored,
             .min_inputs = 2,
             .attributes = "saturate round_mode",
             .settings = 0b10}
        .in(Family::cast),
    Operator{"QuantizeLinear", eval_quantize, decision, widened, 2, 3, 1,
             "axis block_size output_dtype precision saturate"}
        .in(Family::step)
        .along(1),
    Operator{"DequantizeLinear", eval_dequantize, arithmetic, widened, 2, 3, 1, "axis block_size output_dtype"}.along(
        1),
};

}  // namespace

std::span<const Operator> cast_operators() { return kCastRows; }

}  // namespace ulpscope::ops
