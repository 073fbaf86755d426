#include <fmt/core.h>

#include <cmath>
#include <memory>

#include "explain/causes/rotary_angles.h"
#include "explain/causes/variant.h"
#include "numeric/rounding.h"

namespace ulpscope {
namespace {

// Proposes other angles for one embedding.
class AngleSite {
 public:
  // Computes an angle from the position, the pair's frequency in the model, the pair's index, and the fitted scalar.
  using Angle = std::function<double(double position, double frequency, double pair, double scalar)>;

  AngleSite(const Site& site, RotaryAngles angles)
      : site_(site), angles_(std::make_shared<const RotaryAngles>(std::move(angles))) {}

  const RotaryAngles& angles() const { return *angles_; }

  Variant variant(std::string_view kind, std::string change, Angle angle,
                  std::optional<FittedScalar> scalar = std::nullopt, double least_effect = kAlwaysGross) const {
    const auto build = [angles = angles_, angle = std::move(angle)](Rewrite& rewrite, double value) {
      return angles->build(rewrite, [&](double position, size_t pair) {
        return angle(position, angles->frequencies()[pair], static_cast<double>(pair), value);
      });
    };
    return {kind, std::move(change), build, least_effect, std::move(scalar), true};
  }

  void add(std::string_view kind, std::string change, Angle angle, std::optional<FittedScalar> scalar = std::nullopt,
           double least_effect = kAlwaysGross) const {
    site_.add(variant(kind, std::move(change), std::move(angle), std::move(scalar), least_effect));
  }

  void add_positions(std::string change, std::function<double(double)> moved) const {
    add("rotary_offset", std::move(change),
        [moved = std::move(moved)](double position, double frequency, double, double) {
          return moved(position) * frequency;
        });
  }

 private:
  const Site& site_;
  std::shared_ptr<const RotaryAngles> angles_;
};

// Pair j of n has the frequency base^(-j / n). That holds for the first two pairs even where the low frequencies are
// scaled.
double ratio_of(const RotaryAngles& angles) { return angles.frequencies()[1] / angles.frequencies()[0]; }

void add_base(const AngleSite& site) {
  const auto pairs = static_cast<double>(site.angles().frequencies().size());
  const double base = std::pow(ratio_of(site.angles()), -pairs);
  site.add(
      "rotary_base", fmt::format("a rotary base of {{}} in place of {:.3g}", base),
      [base, pairs](double position, double frequency, double pair, double other) {
        return position * frequency * std::pow(base / other, pair / pairs);
      },
      FittedScalar{base, {base * 1.1, 1e2, 1e3, 1e4, 5e4, 1e5, 5e5, 1e6, 1e7}, 1}, kMayBeSmall);
}

void add_scalings(const AngleSite& site) {
  const std::vector<double> factors = {2, 4, 8, 16, 32, 40, 0.5, 0.25, 0.125};
  FittedScalar all{1, {1.001}, 0, true};
  all.usual.insert(all.usual.end(), factors.begin(), factors.end());
  site.add(
      "rotary_scale", "rotary frequencies that are all divided by {}",
      [](double position, double frequency, double, double factor) { return position * frequency / factor; }, all);

  // Llama 3 and YaRN slow the lowest frequencies by a factor, and blend that in over the middle ones.
  const std::vector<double>& frequencies = site.angles().frequencies();
  const auto plain = [first = frequencies[0], ratio = ratio_of(site.angles())](double pair) {
    return first * std::pow(ratio, pair);
  };
  const double own = plain(static_cast<double>(frequencies.size() - 1)) / frequencies.back();
  if (own < 1.2) return;
  FittedScalar lowest{own, {0.9 * own, 1}, 0};
  lowest.usual.insert(lowest.usual.end(), factors.begin(), factors.end());
  site.add(
      "rotary_scale", fmt::format("a scaling factor of {{}} in place of {:.3g} for the low rotary frequencies", own),
      [plain, own](double position, double frequency, double pair, double other) {
        return position * (frequency + (plain(pair) - frequency) * (1 / other - 1 / own) / (1 - 1 / own));
      },
      lowest);
}

void add_roundings(const AngleSite& site, Format format) {
  const auto add = [&](std::string_view what, bool positions, bool frequencies, bool products) {
    site.add("narrow_angles", fmt::format("rounding the rotary {} to {}", what, name_of(format)),
             [=](double position, double frequency, double, double) {
               // The rounding of the tables may have moved a value off a tie. Rounding to f32 first puts it back on the
               // tie.
               const auto held = [&](double x, bool is_narrow) {
                 return is_narrow ? round_to(round_to(x, Format::f32), format) : x;
               };
               return held(held(position, positions) * held(frequency, frequencies), products);
             });
  };
  add("angles", false, false, true);
  add("frequencies", false, true, false);
  add("positions", true, false, false);
  add("positions, frequencies and angles", true, true, true);
}

// A port that decodes gets the positions of the prompt right, and may lose count after it.
void add_lost_counts(const AngleSite& site, std::optional<int64_t> first_token) {
  const std::vector<double>& positions = site.angles().positions();
  if (const double start = positions.front(); start != 0)
    site.add_positions(fmt::format("rotary positions that start at 0 in place of {}", start),
                       [=](double p) { return p - start; });
  if (!first_token || *first_token == 0 || *first_token >= std::ssize(positions)) return;
  const double from = positions[*first_token];
  for (const int offset : {1, -1}) {
    site.add_positions(fmt::format("rotary positions that are off by {:+} from position {} on", offset, from),
                       [=](double p) { return p < from ? p : p + offset; });
    site.add_positions(fmt::format("a rotary position that is off by {:+} at position {} alone", offset, from),
                       [=](double p) { return p == from ? p + offset : p; });
  }
  site.add_positions(fmt::format("rotary positions that start again at position {}", from),
                     [=](double p) { return p < from ? p : p - from; });
  site.add_positions(fmt::format("rotary positions that are 0 from position {} on", from),
                     [=](double p) { return p < from ? p : 0; });
  site.add_positions(fmt::format("rotary positions that stop at {}", from - 1),
                     [=](double p) { return std::min(p, from - 1); });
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
  auto angles = RotaryAngles::of(site.history, *lifted);
  if (!angles) return;
  const AngleSite own(site, *std::move(angles));
  for (const int offset : {1, -1})
    own.add_positions(fmt::format("rotary positions that are off by {:+}", offset),
                      [=](double p) { return p + offset; });
  add_base(own);
}

void add_rotary_mutations(const Site& site) {
  const auto lifted = lift_rotary(site.history, site.node, site.shape_of());
  if (!lifted) return;
  if (const std::optional<bool> layout = lifted->parameters.tables_interleaved) {
    site.add({.kind = "rotary_pairing",
              .change = "rotary frequencies that are laid out for the other pairing",
              .build = building(lifted->with(&RotaryParameters::tables_interleaved, !*layout)),
              .comes_in_pairs = true});
  }
  auto angles = RotaryAngles::of(site.history, *lifted);
  if (!angles) return;
  const AngleSite own(site, *std::move(angles));
  site.add_omission(own.variant("rotary_missing", "leaving out the rotary embedding",
                                [](double, double, double, double) { return 0.0; }));
  own.add("rotary_direction", "rotating the other way",
          [](double position, double frequency, double, double) { return -position * frequency; });
  add_scalings(own);
  for (const Format format : {Format::f16, Format::bf16}) add_roundings(own, format);
  add_lost_counts(own, site.first_token);
}

}  // namespace ulpscope
