#include "numeric/mma/probes.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <set>
#include <tuple>

#include "numeric/mma/model.h"
#include "numeric/rounding.h"

namespace ulpscope {
namespace {

// This is a multiple of the K of every unit's instructions.
constexpr int64_t kLength = 64;
constexpr int kCandidates = 512;
// Each pair of units should differ on this many rows, so that a few spoilt rows, or a rule that is wrong in one corner
// case, do not blur the answer.
constexpr int kRowsForEachPair = 32;

// Uses the engine's own output, since the standard distributions differ between libraries.
class OperandSampler {
 public:
  int below(int limit) { return static_cast<int>(engine_() % limit); }

  // Draws a value of either sign, with an exponent from `top - spread` to `top`.
  double value(Format format, int top, int spread) {
    const double significand = 1 + std::ldexp(below(1 << 23), -23);
    const double magnitude = std::ldexp(significand, top - below(spread + 1));
    return round_to(below(2) == 0 ? magnitude : -magnitude, format, {.saturate = true});
  }

 private:
  std::mt19937 engine_;
};

}  // namespace

Probes find_probes(const MmaFormats& formats) {
  std::vector<const MatrixUnit*> units;
  for (const MatrixUnit& unit : matrix_units()) {
    if (find_mma(unit, formats)) units.push_back(&unit);
  }
  const size_t count = units.size();
  // Element i * count + j counts the chosen rows on which the units i and j differ.
  std::vector<int> differences(count * count);

  Probes probes = {.length = kLength};
  OperandSampler sampler;
  std::vector<double> a(kLength);
  std::vector<double> b(kLength);
  std::vector<double> results(count);
  for (int candidate = 0; candidate < kCandidates; ++candidate) {
    // Units differ in which low bits they keep. Terms of many magnitudes have such bits, and a second half that cancels
    // the first makes them the leading bits of the result.
    const int spread = 2 + sampler.below(16);
    const bool cancels = candidate % 2 == 1;
    for (int64_t k = 0; k < kLength; ++k) {
      const bool mirrors = cancels && k >= kLength / 2 && sampler.below(16) != 0;
      a[k] = mirrors ? round_to(-a[kLength - 1 - k], formats.a) : sampler.value(formats.a, 3, spread);
      b[k] = mirrors ? b[kLength - 1 - k] : sampler.value(formats.b, 3, spread);
    }
    const double c = sampler.value(formats.result, 3, spread);
    for (size_t i = 0; i < count; ++i) results[i] = mma_dot(*find_mma(*units[i], formats), {a}, {b}, c);

    const auto differ = [&](size_t pair) { return results[pair / count] != results[pair % count]; };
    bool useful = candidate < kRowsForEachPair;
    for (size_t pair = 0; pair < count * count; ++pair) useful |= differ(pair) && differences[pair] < kRowsForEachPair;
    if (!useful) continue;
    for (size_t pair = 0; pair < count * count; ++pair) differences[pair] += differ(pair) ? 1 : 0;
    probes.a.insert(probes.a.end(), a.begin(), a.end());
    probes.b.insert(probes.b.end(), b.begin(), b.end());
    probes.c.push_back(c);
  }

  for (size_t i = 0; i < count; ++i) {
    std::vector<const MatrixUnit*> alike;
    for (size_t j = 0; j < count; ++j) {
      if (differences[i * count + j] == 0) alike.push_back(units[j]);
    }
    if (alike.front() == units[i]) probes.groups.push_back(alike);
  }
  return probes;
}

std::optional<Format> separating_format(std::span<const MatrixUnit* const> units) {
  for (const FormatInfo& row : kFormats) {
    std::set<std::tuple<BlockRule, int, int, bool>> rules;
    for (const MatrixUnit* unit : units) {
      const std::optional<Mma> mma = find_mma(*unit, {row.format, row.format});
      if (mma) rules.emplace(mma->path->rule, mma->path->block, mma->path->kept_bits, mma->path->swaps_middle_blocks);
    }
    if (rules.size() > 1) return row.format;
  }
  return std::nullopt;
}

}  // namespace ulpscope
