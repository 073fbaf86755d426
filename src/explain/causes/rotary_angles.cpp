#include "explain/causes/rotary_angles.h"

#include <algorithm>
#include <cmath>

namespace ulpscope {
namespace {

// Entries in bf16 are off by up to 2^-9, and a frequency that is read from two rows has the errors of both.
constexpr double kStoredError = 0x1p-7;

}  // namespace

std::optional<RotaryAngles> RotaryAngles::of(History& history, const Lifted<RotaryParameters>& lifted) {
  RotaryAngles angles(lifted, history.value(lifted.parameters.cos), history.value(lifted.parameters.sin));
  const int64_t pairs = lifted.parameters.pairs;
  if (pairs < 2 || angles.cos_.rank() == 0 || angles.cos_.shape() != angles.sin_.shape() || angles.columns() < pairs)
    return std::nullopt;
  angles.frequencies_.resize(pairs);
  return angles.read_neighbouring_rows() || angles.read_geometric_series() ? std::optional(angles) : std::nullopt;
}

std::complex<double> RotaryAngles::turn(int64_t row, int64_t pair) const {
  const int64_t index = row * columns() + (has_neighbours() ? 2 * pair : pair);
  return {cos_.at(index), sin_.at(index)};
}

bool RotaryAngles::read_neighbouring_rows() {
  if (rows() < 2) return false;
  std::ranges::fill(frequencies_, 0);
  // Rows that are further apart divide the tables' rounding error by more positions. The distance doubles for as long
  // as the positions are consecutive.
  for (int64_t row = 1; row < rows(); row *= 2) {
    std::vector<double> finer = frequencies_;
    double largest = 0;
    for (int64_t pair = 0; pair < std::ssize(finer); ++pair) {
      const auto steps = static_cast<double>(row);
      const double error = std::arg(turn(row, pair) * std::conj(turn(0, pair)) * std::polar(1.0, -steps * finer[pair]));
      finer[pair] += error / steps;
      largest = std::max(largest, std::abs(error));
    }
    if (row > 1 && largest > 8 * kStoredError) break;
    frequencies_ = std::move(finer);
  }
  return find_positions();
}

// A decoding step has one row. The angles of its two slowest pairs have not wrapped around, so they give the ratio of
// the frequencies.
bool RotaryAngles::read_geometric_series() {
  const int64_t last = std::ssize(frequencies_) - 1;
  const double ratio = std::arg(turn(rows() - 1, last)) / std::arg(turn(rows() - 1, last - 1));
  for (int64_t pair = 0; pair <= last; ++pair) frequencies_[pair] = std::pow(ratio, pair);
  return find_positions();
}

bool RotaryAngles::find_positions() {
  const int64_t last = std::ssize(frequencies_) - 1;
  if (!(frequencies_[last] > 0 && frequencies_[last] < frequencies_[0])) return false;
  positions_.assign(rows(), 0);
  for (int64_t row = 0; row < rows(); ++row) {
    const double next = row == 0 ? 0 : positions_[row - 1] + 1;
    const auto error_at = [&](double position, int64_t pair) {
      return std::arg(turn(row, pair) * std::polar(1.0, -position * frequencies_[pair]));
    };
    // Like the hands of a clock, each pair tells the position more finely than the slower one before it.
    double estimate = next;
    for (int64_t pair = last; pair >= 0; --pair) estimate += error_at(estimate, pair) / frequencies_[pair];
    const double position = positions_[row] = std::round(estimate);
    for (int64_t pair = 0; pair <= last; ++pair) {
      const double allowed = kStoredError * (1 + std::abs(position) * frequencies_[pair]);
      if (!(std::abs(error_at(position, pair)) <= allowed)) return false;
    }
  }
  return true;
}

ValueId RotaryAngles::build(Rewrite& rewrite, FunctionRef<double(double, size_t)> angle) const {
  Array cos(Element::f64, Format::f32, cos_.shape());
  Array sin(Element::f64, Format::f32, cos_.shape());
  for (int64_t i = 0; i < cos.size(); ++i) {
    const int64_t column = i % columns();
    const size_t pair = has_neighbours() ? column / 2 : column % std::ssize(frequencies_);
    const double position = positions_[i / columns()];
    // Turning the entry keeps its length, which some models scale, and the errors that the port shares with it.
    const std::complex<double> turned =
        std::complex(cos_.at(i), sin_.at(i)) * std::polar(1.0, angle(position, pair) - position * frequencies_[pair]);
    cos.set(i, turned.real());
    sin.set(i, turned.imag());
  }
  Lifted<RotaryParameters> changed = lifted_;
  changed.parameters.cos = rewrite.constant(cos);
  changed.parameters.sin = rewrite.constant(sin);
  return changed.build(rewrite);
}

}  // namespace ulpscope
