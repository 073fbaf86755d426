#include <fmt/core.h>

#include <cmath>
#include <complex>

#include "explain/causes/variant.h"

namespace ulpscope {
namespace {

using Turn = std::complex<double>;

// cos + i sin, as a matrix with a row for each position and the last axis as its columns.
class Tables {
 public:
  Tables(Array cos, Array sin) : cos_(std::move(cos)), sin_(std::move(sin)) {}

  // Whether rows 0 and 1 are neighbouring positions, which every variant of the angles assumes.
  bool has_positions() const {
    return cos_.rank() > 1 && cos_.shape() == sin_.shape() && cos_.size() > columns() && columns() > 2;
  }
  int64_t columns() const { return cos_.shape().back(); }
  Turn at(int64_t index) const { return {cos_.at(index), sin_.at(index)}; }
  // In radians for each position.
  double frequency(int64_t column) const { return std::arg(at(columns() + column) * std::conj(at(column))); }
  // From the last column, which turns too slowly to have come round.
  double position(int64_t index) const {
    return std::round(std::arg(at(index - index % columns() + columns() - 1)) / frequency(columns() - 1));
  }

  // Both tables, with each entry turned further by angle(index).
  std::pair<ValueId, ValueId> turned(Rewrite& rewrite, FunctionRef<double(int64_t)> angle) const {
    Array cos(Element::f64, Format::f32, cos_.shape());
    Array sin(Element::f64, Format::f32, cos_.shape());
    for (int64_t i = 0; i < cos.size(); ++i) {
      const Turn turn = at(i) * std::polar(1.0, angle(i));
      cos.set(i, turn.real());
      sin.set(i, turn.imag());
    }
    return {rewrite.constant(cos), rewrite.constant(sin)};
  }

 private:
  Array cos_;
  Array sin_;
};

// Builds the site from other tables.
using Apply = std::function<ValueId(Rewrite&, std::pair<ValueId, ValueId>)>;

void add_angle_variants(const Site& site, const Tables& tables, int64_t pairs, const Apply& apply) {
  if (!tables.has_positions() || pairs < 2) return;
  for (const int offset : {1, -1}) {
    const auto build = [tables, apply, offset](Rewrite& rewrite, double) {
      return apply(rewrite,
                   tables.turned(rewrite, [&](int64_t i) { return offset * tables.frequency(i % tables.columns()); }));
    };
    site.add({.kind = "rotary_offset",
              .change = fmt::format("rotary positions that are off by {:+}", offset),
              .build = build,
              .comes_in_pairs = true});
  }
  // Pair j of n turns at base^(-j / n), so another base raises every frequency to one power.
  const double slowest = tables.frequency(tables.columns() - 1);
  if (slowest <= 0 || slowest >= 1) return;
  const double base = std::pow(slowest, -static_cast<double>(pairs) / static_cast<double>(pairs - 1));
  const auto build = [tables, apply, base](Rewrite& rewrite, double other) {
    std::vector<double> gains(tables.columns());
    for (int64_t column = 0; column < tables.columns(); ++column) {
      const double frequency = std::abs(tables.frequency(column));
      gains[column] = std::pow(frequency, std::log(other) / std::log(base)) - frequency;
    }
    return apply(rewrite,
                 tables.turned(rewrite, [&](int64_t i) { return tables.position(i) * gains[i % tables.columns()]; }));
  };
  site.add({"rotary_base", fmt::format("a rotary base of {{}} in place of {:.3g}", base), build, kMayBeSmall,
            Scalar{base, {base * 1.1, 1e2, 1e3, 1e4, 5e4, 1e5, 5e5, 1e6, 1e7}}, true});
}

std::string pairing_change(bool interleaved) {
  return interleaved ? "rotary pairs that are half a head apart, in place of neighbours"
                     : "rotary pairs of neighbours, in place of pairs that are half a head apart";
}

// x cos + rotate(x) sin, with pairs as `interleaved` says, from tables that are laid out for the other pairing if
// `regroup`.
ValueId rotate(Rewrite& rewrite, ValueId x, std::pair<ValueId, ValueId> tables, int64_t width, bool interleaved,
               bool regroup) {
  const int64_t half = width / 2;
  std::vector<int64_t> partners(width);
  std::vector<int64_t> columns(width);
  std::vector<double> signs(width);
  for (int64_t c = 0; c < width; ++c) {
    partners[c] = interleaved ? c ^ 1 : (c + half) % width;
    signs[c] = partners[c] > c ? -1 : 1;
    columns[c] = !regroup ? c : interleaved ? c / 2 : c % half * 2;
  }
  const auto pick = [&](ValueId values, const std::vector<int64_t>& indices) {
    return rewrite.op("Gather", {values, rewrite.integers(indices)}, {{"axis", int64_t{-1}}});
  };
  const ValueId turned =
      rewrite.op("Mul", {pick(x, partners), rewrite.constant(Array::of(Format::f32, {width}, signs))});
  return rewrite.op("Add", {rewrite.op("Mul", {x, pick(tables.first, columns)}),
                            rewrite.op("Mul", {turned, pick(tables.second, columns)})});
}

void add_decomposed(const Site& site, const LiftedRotary& rotary) {
  const int64_t width = site.shape().back();
  if (width % 2 != 0) return;
  // A port may change the tables along with the pairs, or only the pairs.
  for (const bool regroup : {true, false}) {
    const auto build = [rotary, width, regroup](Rewrite& rewrite, double) {
      return rotate(rewrite, rotary.input, {rotary.cos, rotary.sin}, width, !rotary.interleaved, regroup);
    };
    const std::string change =
        pairing_change(rotary.interleaved) + (regroup ? "" : ", with the tables left as they are");
    site.add({.kind = "rotary_pairing", .change = change, .build = build, .comes_in_pairs = true});
  }
  add_angle_variants(site, {site.history.value(rotary.cos), site.history.value(rotary.sin)}, width / 2,
                     [rotary, width](Rewrite& rewrite, std::pair<ValueId, ValueId> tables) {
                       return rotate(rewrite, rotary.input, tables, width, rotary.interleaved, false);
                     });
}

void add_to_fused_rotary(const Site& site) {
  const bool interleaved = site.node.attributes.integer("interleaved", 0) != 0;
  site.add_attribute_change("rotary_pairing", pairing_change(interleaved), "interleaved", int64_t{interleaved ? 0 : 1});
  site.variants.back().comes_in_pairs = true;
  add_angle_variants(site, {site.history.value(site.input(1)), site.history.value(site.input(2))},
                     site.input_shape(1).back(),
                     [&node = site.node](Rewrite& rewrite, std::pair<ValueId, ValueId> tables) {
                       Node changed = node;
                       changed.inputs[1] = tables.first;
                       return rewrite.with_operand(changed, 2, tables.second);
                     });
}

}  // namespace

void add_rotary_variants(const Site& site) {
  if (site.node.is("RotaryEmbedding")) add_to_fused_rotary(site);
  const auto rotary = site.shape().empty() ? std::nullopt : lift_rotary(site.history, site.node);
  if (rotary) add_decomposed(site, *rotary);
}

}  // namespace ulpscope
