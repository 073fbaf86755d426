#pragma once

// The inner loops of a comparison, over arrays that are in the cache. Each sum runs in eight interleaved lanes that are
// added in order at the end, so every SIMD target, the scalar one included, gives the same bits.

#include <cstddef>
#include <cstdint>
#include <span>

namespace ulpscope::kernels {

using Values = std::span<const double>;

// The codes of the next block, to be fetched from memory while this one is summed. A block is about a page, which is
// where the processor's own prefetching stops.
struct Upcoming {
  const std::byte* reference = nullptr;
  const std::byte* port = nullptr;
  size_t reference_bytes = 0;  // This is the size of one element.
  size_t port_bytes = 0;

  Upcoming from(size_t element) const {
    return {reference + element * reference_bytes, port + element * port_bytes, reference_bytes, port_bytes};
  }
};

struct ErrorSums {
  double error = 0;
  double error_squares = 0;
  double reference_squares = 0;
  double port_squares = 0;

  double max_error = 0;
  double max_reference = 0;
  int64_t unequal = 0;
  uint64_t reference_bits = 0;  // The OR of all values.
  uint64_t port_bits = 0;
};
// If any value is not finite, then neither is ErrorSums::error, and the other fields are meaningless.
ErrorSums sum_errors(Values reference, Values port, Upcoming upcoming);

// length[i] = absolute + relative * max(|sizes[i]|, floors[i], floor)
struct Lengths {
  const double* sizes;
  const double* floors;
  double floor;
  double relative;
  double absolute;
};
void fill_lengths(Lengths lengths, std::span<double> results);

// z is capped at this value, so that sums of squares stay finite. A NaN or an infinite error gets this score too.
inline constexpr double kMaxScore = 1e30;

struct ScoreSums {
  double squares = 0;
  double max = 0;
  int64_t above_one = 0;
};
// Writes z = |port - reference| / length, which is 0 where the two are equal. `scores` may be `lengths.sizes`.
ScoreSums score(Values reference, Values port, Lengths lengths, double* scores, Upcoming upcoming);

inline void append(ScoreSums& sums, const ScoreSums& more) {
  sums = {sums.squares + more.squares, sums.max > more.max ? sums.max : more.max, sums.above_one + more.above_one};
}

struct Magnitudes {
  double sum = 0;
  double max = 0;
  int64_t count = 0;
};
// Sums the values that are not zero, not masks, and smaller in magnitude than `cap`. A long array is sampled.
Magnitudes sum_magnitudes(Values values, double cap);

struct RunSums {
  double squares = 0;
  double calm_squares = 0;  // This sums the scores that are not above the threshold.
  double zero_squares = 0;  // This sums the scores above the threshold where the port is zero.
  int64_t above = 0;
  int64_t far_above = 0;  // This counts the scores above 8 times the threshold.
  int64_t zeros = 0;
};
RunSums sum_run(Values scores, const double* port, double threshold);

// A floating-point format's grid, which goes on past its largest finite number.
struct FloatGrid {
  int fraction_bits;
  int min_exponent;
};

struct StepCounts {
  int64_t none = 0;
  int64_t at_most_one = 0;
  uint64_t max = 0;

  void append(const StepCounts& more) {
    *this = {none + more.none, at_most_one + more.at_most_one, max > more.max ? max : more.max};
  }
};
// Counts the elements by the number of grid steps between their two values, each rounded to the grid. If either value
// is not finite, they count as 0 steps apart.
StepCounts count_steps(Values reference, Values port, FloatGrid grid, Upcoming upcoming);

// Adds the square of each value to its element of `totals`, and returns the sum of the squares.
double add_squares(Values values, double* totals);

}  // namespace ulpscope::kernels
