#include "noise/node_rounding.h"

#include <algorithm>
#include <cmath>

#include "graph/operator.h"
#include "numeric/convert.h"
#include "numeric/rounding.h"

namespace ulpscope {
namespace {

double unit_roundoff(int fraction_bits) { return std::ldexp(0.5, -fraction_bits); }

double largest_finite_size(const Array& values) {
  double largest = 0;
  for (int64_t i = 0; i < values.size(); ++i) {
    if (const double size = std::abs(values.at(i)); std::isfinite(size)) largest = std::max(largest, size);
  }
  return largest;
}

}  // namespace

NodeRounding::NodeRounding(const Arithmetic& arithmetic, const ValueTraits& traits)
    : arithmetic_(arithmetic),
      is_data_(traits.is_data),
      is_compared_(traits.is_compared),
      position_format_(traits.position_format) {
  if ((traits.is_position || traits.is_biased_ranking) && arithmetic.storage != Format::f64)
    arithmetic_ = {.storage = traits.position_format, .has_shader_functions = arithmetic.has_shader_functions};
}

Grid NodeRounding::stored_grid(Format declared) const {
  return Grid::of(stored_format(declared), arithmetic_.flush_to_zero);
}

std::optional<Grid> NodeRounding::operand_grid(const Array& factor) const {
  const Format format = arithmetic_.operand_format(factor.declared());
  if (format == stored_format(factor.declared()) || !is_float(format)) return std::nullopt;
  Grid grid = Grid::of(format, arithmetic_.flush_to_zero);
  if (arithmetic_.scales.span == Scaling::Span::none || info(format).bits > 8) {
    return holds_exactly(format, factor) ? std::nullopt : std::optional(grid);
  }
  // A scale moves the subnormal range. That of the whole tensor moves it highest, and so covers rows and blocks.
  const double largest = largest_finite_size(factor);
  if (largest > 0) grid.min_exponent += std::ilogb(largest / max_finite(format)) + 1;
  return grid;
}

Lineage NodeRounding::lineage(const Node& node, Format declared) const {
  Lineage lineage{stored_grid(declared).fraction_bits};
  lineage.add({info(arithmetic_.accumulate).fraction_bits});
  if (node.is(Family::cast) && info(declared).bits > 8) lineage.add({info(declared).fraction_bits});
  if (!node.is(Family::product) && node.op->role != Role::composite) return lineage;
  const Format operands = arithmetic_.operand_format(declared);
  const bool truncates = operands == Format::tf32 || arithmetic_.operand_rounding == RoundingMode::toward_zero;
  lineage.add({is_float(operands) ? info(operands).fraction_bits : info(Format::bf16).fraction_bits,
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
  if (operands == Format::tf32 || arithmetic_.operand_rounding == RoundingMode::toward_zero) {
    roundoffs.truncated_operand = unit_roundoff(info(operands).fraction_bits);
  }
  // Of the units for 16 bits, Volta's keeps the fewest: as many as an f32 has.
  if (Grid::of(operands).is_coarse()) roundoffs.truncated_term = unit_roundoff(info(Format::f32).fraction_bits);
  if (const auto mma = on_unit ? find_mma(*arithmetic_.unit, {operands, operands}) : std::nullopt) {
    const int kept_bits = mma->path->kept_bits;
    roundoffs.truncated_term = kept_bits > 0 ? unit_roundoff(kept_bits) : 0;
    roundoffs.accumulator = std::max(roundoffs.accumulator, roundoffs.truncated_term);
  }
  return roundoffs;
}

bool holds_exactly(Format format, const Array& values) {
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
