#include "noise/folded_tables.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "graph/ops/loops.h"

namespace ulpscope {
namespace {

// Two rows fit any wave, and a third may by chance.
constexpr int64_t kFewestPositions = 4;
// This is a fraction of the amplitude. It covers entries in bf16, and f32 angles up to position 100,000.
constexpr double kWaveTolerance = 0.03;

// Column j is amplitude * cos(frequencies[j] * row), or the same with a sine.
struct Waves {
  double amplitude = 0;
  std::vector<double> frequencies;
};

// Estimates a column's frequency from the first row whose angle is large enough to be well conditioned.
double frequency_of(const Array& table, int64_t columns, int64_t column, double amplitude) {
  const bool is_cosine = table.at(column) != 0;
  const int64_t rows = table.size() / columns;
  double angle = 0;
  int64_t row = 0;
  while (angle < 0.5 && row + 1 < rows) {
    const double value = std::clamp(table.at(++row * columns + column) / amplitude, -1.0, 1.0);
    angle = is_cosine ? std::acos(value) : std::asin(std::abs(value));
  }
  return angle / static_cast<double>(row);
}

std::optional<Waves> find_waves(const Array& table) {
  const auto rows = std::ranges::find_if(table.shape(), [](int64_t extent) { return extent > 1; });
  if (!table.is_float() || table.size() == 0 || rows == table.shape().end() || *rows < kFewestPositions)
    return std::nullopt;
  const int64_t columns = table.size() / *rows;
  // The first rows rule out a large weight without decoding it.
  constexpr int64_t kFirstRows = 64;
  if (table.source() != nullptr && *rows > kFirstRows &&
      !find_waves(ops::sliced(table.reshaped({*rows, columns}), 0, 0, kFirstRows)))
    return std::nullopt;

  // At position 0 each entry is 0 or the amplitude, which rules out a weight matrix at its second entry.
  Waves waves;
  for (int64_t column = 0; column < columns; ++column) {
    const double value = table.at(column);
    if (value != 0 && waves.amplitude != 0 && value != waves.amplitude) return std::nullopt;
    if (value != 0) waves.amplitude = value;
  }
  // Sines alone do not show their amplitude there. It is 1, or a little more for an extended context.
  if (waves.amplitude == 0) {
    waves.amplitude = 1;
    for (int64_t i = 0; i < table.size(); ++i) waves.amplitude = std::max(waves.amplitude, table.at(i));
  }

  std::vector<double> gains;
  for (int64_t column = 0; column < columns; ++column) {
    waves.frequencies.push_back(frequency_of(table, columns, column, waves.amplitude));
    gains.push_back(2 * std::cos(waves.frequencies.back()));
  }
  // A wave, and nothing else, has x[p + 1] + x[p - 1] = 2 cos(frequency) x[p]. The errors of this test do not add up
  // along the rows.
  for (int64_t i = columns; i + columns < table.size(); ++i) {
    const double excess = table.at(i + columns) + table.at(i - columns) - gains[i % columns] * table.at(i);
    if (!(std::abs(excess) < kWaveTolerance * waves.amplitude)) return std::nullopt;
  }
  // A constant or a gentle ramp obeys that too. An embedding has a column that turns by about a radian in each row.
  return std::ranges::max(waves.frequencies) > 0.1 ? std::optional(waves) : std::nullopt;
}

}  // namespace

Array folded_table_sigma(const Array& constant, double angle_error) {
  const auto waves = find_waves(constant);
  if (!waves) return {};
  const auto columns = std::ssize(waves->frequencies);
  Array sigma(Element::f32, Format::f32, constant.shape());
  for (int64_t i = 0; i < sigma.size(); ++i) {
    const int64_t position = i / columns;
    const double shift = angle_error * waves->frequencies[i % columns] * static_cast<double>(position);
    const double value = constant.at(i) / waves->amplitude;
    // The error follows the wave's slope, and at a crest, where the slope is zero, its curvature.
    sigma.set(i, waves->amplitude * shift * std::sqrt(std::max(1 - value * value, 0.0) + shift * shift));
  }
  return sigma;
}

bool is_folded_table(const Array& constant) { return find_waves(constant).has_value(); }

}  // namespace ulpscope
