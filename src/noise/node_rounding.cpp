#include "noise/node_rounding.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/conversion.h"
#include "graph/factors.h"
#include "graph/operator.h"
#include "numeric/convert.h"

namespace ulpscope {
namespace {

double unit_roundoff(int fraction_bits) { return std::ldexp(0.5, -fraction_bits); }

// A copy's levels are up to this much further apart than the port's. That moves a value of three steps by half of one.
constexpr double kWidestStretch = 0.16;

// Returns the fraction bits of a floating-point format whose errors are about as large.
int fraction_bits_of(Format format) {
  if (is_float(format)) return info(format).fraction_bits;
  return info(format).bits == 8 ? info(Format::bf16).fraction_bits : info(format).bits / 4;
}

}  // namespace

Array Conversion::of(const Array& values, Seed seed) const {
  if (!quantiser) return jittered(values, grid, seed);
  // A real quantiser takes small values to zero and clamps large ones, and a shifted grid would do neither.
  Quantiser stretched = *quantiser;
  stretched.stretch = 1 + kWidestStretch * seed.uniform();
  return quantised(values.as(Element::f32), axis, stretched);
}

Lineage Conversion::lineage() const {
  if (!quantiser) return {grid.fraction_bits};
  // A quantiser's scales may be held in f16.
  return {.fraction_bits = info(Format::f16).fraction_bits,
          .may_truncate = quantiser->mode == RoundingMode::toward_zero,
          .quantiser_bits = fraction_bits_of(quantiser->format)};
}

NodeRounding::NodeRounding(const Arithmetic& arithmetic, const ValueTraits& traits)
    : arithmetic_(arithmetic),
      is_data_(traits.is_data),
      is_compared_(traits.is_compared),
      position_format_(traits.position_format) {
  if ((traits.is_position || traits.is_biased_ranking) && arithmetic.storage != Format::f64)
    arithmetic_ = {.storage = traits.position_format, .has_shader_functions = arithmetic.has_shader_functions};
}

NodeRounding NodeRounding::for_step(const Node& step) const {
  NodeRounding own = *this;
  own.arithmetic_ = arithmetic_for(step, arithmetic_);
  return own;
}

Format NodeRounding::stored_format(Format declared) const {
  const Format format = arithmetic_.stored_format(declared);
  return info(declared).bits > 8 && arithmetic_.is_scaled(format) ? Format::f32 : format;
}

Grid NodeRounding::stored_grid(Format declared) const {
  return Grid::of(stored_format(declared), arithmetic_.flush_to_zero);
}

std::optional<Conversion> NodeRounding::stored_conversion(const Array& value) const {
  const Format format = arithmetic_.stored_format(value.declared());
  if (format == stored_format(value.declared())) return std::nullopt;
  return conversion_to(format, value, value.rank() - 1, RoundingMode::nearest_even);
}

std::optional<Conversion> NodeRounding::conversion_to(Format format, const Array& values, int axis,
                                                      RoundingMode mode) const {
  if (const auto quantiser = arithmetic_.quantiser(format, mode); quantiser && info(values.declared()).bits > 8)
    return Conversion{.quantiser = quantiser, .axis = axis};
  if (format == stored_format(values.declared()) || !is_float(format) || holds_exactly(format, values))
    return std::nullopt;
  return Conversion{.grid = Grid::of(format, arithmetic_.flush_to_zero)};
}

std::vector<Conversion> NodeRounding::factor_conversions(const Node& step, size_t index, const Array& factor) const {
  std::vector<Conversion> conversions;
  if (!factor.is_float() || factor.size() == 0) return conversions;
  const Format format = factor_format(step, index, factor.declared(), arithmetic_);
  const auto cached = index == 1 && arithmetic_.cache != format ? cached_axis(step, factor.rank()) : std::nullopt;
  if (cached && arithmetic_.cache) {
    if (const auto own = conversion_to(*arithmetic_.cache, factor, *cached, RoundingMode::nearest_even))
      conversions.push_back(*own);
  }
  auto own = conversion_to(format, factor, summed_axis_of(step, index, factor.rank()), arithmetic_.operand_rounding);
  if (!own) return conversions;
  // The rows and blocks of a convolution span several pixels. One scale for the tensor errs at least as much.
  if (own->quantiser && factor.rank() > 2 && !step.is("MatMul") && own->quantiser->scales.span != Scaling::Span::fixed)
    own->quantiser->scales.span = Scaling::Span::tensor;
  conversions.push_back(*own);
  return conversions;
}

Lineage NodeRounding::lineage(const Node& node, Format declared) const {
  Lineage lineage{stored_grid(declared).fraction_bits};
  lineage.add({info(arithmetic_.accumulate).fraction_bits});
  if (node.is(Family::cast) && info(declared).bits > 8) lineage.add({info(declared).fraction_bits});
  if (!node.is(Family::product) && node.op->role != Role::composite) return lineage;
  const Format operands = arithmetic_.operand_format(declared);
  const bool truncates = operands == Format::tf32 || arithmetic_.operand_rounding == RoundingMode::toward_zero;
  lineage.add({info(arithmetic_.is_scaled(operands) ? Format::f16 : operands).fraction_bits,
               truncates || arithmetic_.unit != nullptr || info(arithmetic_.accumulate).bits <= 16});
  return lineage;
}

Roundoffs NodeRounding::roundoffs(const Node& node, Format declared) const {
  const bool is_f64 = stored_format(declared) == Format::f64;
  const Grid scalar = Grid::of(is_f64 ? Format::f64 : Format::f32);
  Roundoffs roundoffs{.stored = stored_grid(declared).roundoff(), .scalar = scalar.roundoff()};
  // The roundoff of scalar work is four times that of its format.
  roundoffs.position = position_format_ == Format::f32 ? scalar.roundoff() : 4 * Grid::of(position_format_).roundoff();
  roundoffs.has_shader_functions = arithmetic_.has_shader_functions && !is_f64;
  // `declared` promises nothing about sums, so only an f64 port is held to f64 sums.
  const Grid accumulator = coarser(scalar, Grid::of(arithmetic_.accumulate));
  roundoffs.accumulator = unit_roundoff(accumulator.fraction_bits);
  const bool on_unit = arithmetic_.unit != nullptr && node.is(Family::product);
  if (accumulator.is_coarse()) roundoffs.narrow_sum_stride = on_unit ? 8 : 1;
  if (!node.is(Family::product)) return roundoffs;

  const Format operands = arithmetic_.operand_format(declared);
  // Tensor cores drop the low bits of an f32 that was not converted first.
  if (operands == Format::tf32 || (is_float(operands) && arithmetic_.operand_rounding == RoundingMode::toward_zero)) {
    roundoffs.truncated_operand = unit_roundoff(info(operands).fraction_bits);
  }
  // Among the matrix units for 16-bit operands, Volta's keeps the fewest bits of each term, which is as many as an f32
  // has.
  if (is_float(operands) && Grid::of(operands).is_coarse())
    roundoffs.truncated_term = unit_roundoff(info(Format::f32).fraction_bits);
  if (const auto mma = on_unit ? find_mma(*arithmetic_.unit, {operands, operands}) : std::nullopt) {
    const int kept_bits = mma->path->kept_bits;
    roundoffs.truncated_term = kept_bits > 0 ? unit_roundoff(kept_bits) : 0;
    roundoffs.accumulator = std::max(roundoffs.accumulator, roundoffs.truncated_term);
  }
  return roundoffs;
}

bool holds_exactly(Format format, const Array& values) {
  if (const Tensor* source = values.source()) {
    const bool is_narrower = format == Format::f64 || (format == Format::f32 && source->format() != Format::f64);
    std::array<double, 4096> scratch;
    for (int64_t first = 0; !is_narrower && source->format() != format && first < values.size();
         first += scratch.size()) {
      const auto count = std::min<size_t>(scratch.size(), values.size() - first);
      if (!holds_all(format, values.read(first, std::span(scratch).first(count)))) return false;
    }
    return true;
  }
  if (values.element() == Element::f32) return holds_all(format, values.values<float>());
  return !values.is_float() || holds_all(format, values.values<double>());
}

bool are_powers_of_two(const Array& values) {
  int exponent = 0;
  for (int64_t i = 0; i < values.size(); ++i) {
    if (std::abs(std::frexp(values.at(i), &exponent)) != 0.5) return false;
  }
  return true;
}

}  // namespace ulpscope
