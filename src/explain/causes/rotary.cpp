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

  // Builds the embedding from tables in which each entry is turned further by angle(index).
  ValueId turned(Rewrite& rewrite, Lifted<RotaryParameters> lifted, FunctionRef<double(int64_t)> angle) const {
    Array cos(Element::f64, Format::f32, cos_.shape());
    Array sin(Element::f64, Format::f32, cos_.shape());
    for (int64_t i = 0; i < cos.size(); ++i) {
      const Turn turn = at(i) * std::polar(1.0, angle(i));
      cos.set(i, turn.real());
      sin.set(i, turn.imag());
    }
    lifted.parameters.cos = rewrite.constant(cos);
    lifted.parameters.sin = rewrite.constant(sin);
    return lifted.build(rewrite);
  }

 private:
  Array cos_;
  Array sin_;
};

void add_angle_variants(const Site& site, const Lifted<RotaryParameters>& lifted) {
  const Tables tables(site.history.value(lifted.parameters.cos), site.history.value(lifted.parameters.sin));
  const int64_t pairs = lifted.parameters.pairs;
  if (!tables.has_positions() || pairs < 2) return;
  for (const int offset : {1, -1}) {
    const auto build = [tables, lifted, offset](Rewrite& rewrite, double) {
      return tables.turned(rewrite, lifted, [&](int64_t i) { return offset * tables.frequency(i % tables.columns()); });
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
  const auto build = [tables, lifted, base](Rewrite& rewrite, double other) {
    std::vector<double> gains(tables.columns());
    for (int64_t column = 0; column < tables.columns(); ++column) {
      const double frequency = std::abs(tables.frequency(column));
      gains[column] = std::pow(frequency, std::log(other) / std::log(base)) - frequency;
    }
    return tables.turned(rewrite, lifted, [&](int64_t i) { return tables.position(i) * gains[i % tables.columns()]; });
  };
  site.add({"rotary_base", fmt::format("a rotary base of {{}} in place of {:.3g}", base), build, kMayBeSmall,
            Scalar{base, {base * 1.1, 1e2, 1e3, 1e4, 5e4, 1e5, 5e5, 1e6, 1e7}}, true});
}

// A port may change the layout of the tables along with the pairs, or only the pairs.
void add_pairing_variants(const Site& site, const Lifted<RotaryParameters>& lifted) {
  const bool interleaved = lifted.parameters.interleaved;
  const std::string change = interleaved ? "rotary pairs that are half a head apart, in place of neighbours"
                                         : "rotary pairs of neighbours, in place of pairs that are half a head apart";
  const auto add = [&](std::string text, const Lifted<RotaryParameters>& other) {
    site.add({.kind = "rotary_pairing", .change = std::move(text), .build = building(other), .comes_in_pairs = true});
  };
  const auto paired = lifted.with(&RotaryParameters::interleaved, !interleaved);
  if (!lifted.parameters.tables_interleaved.has_value()) return add(change, paired);
  add(change, paired.with(&RotaryParameters::tables_interleaved, !interleaved));
  add(change + ", with the tables left as they are", paired);
}

}  // namespace

void add_rotary_variants(const Site& site) {
  const auto lifted = lift_rotary(site.history, site.node, site.shape_of());
  if (!lifted) return;
  add_pairing_variants(site, *lifted);
  add_angle_variants(site, *lifted);
}

}  // namespace ulpscope
