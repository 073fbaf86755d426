#include "measure/kernels.h"

#include <bit>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "measure/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
#include "verdict/policy.h"

namespace ulpscope::kernels::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t kLanes = 8;
using Tag = hn::CappedTag<double, kLanes>;
using Vector = hn::Vec<Tag>;
constexpr Tag d;
constexpr hn::RebindToUnsigned<Tag> kUnsigned;
constexpr hn::RebindToSigned<Tag> kSigned;

// One running result for each lane.
struct Lanes {
  HWY_ALIGN double values[kLanes];

  HWY_INLINE void set(size_t lane, Vector vector) { hn::StoreU(vector, d, values + lane); }

  HWY_INLINE double sum() const {
    double result = 0;
    for (const double value : values) result += value;
    return result;
  }

  HWY_INLINE double max() const {
    double result = 0;
    for (const double value : values) result = value > result ? value : result;
    return result;
  }

  HWY_INLINE uint64_t bits() const {
    uint64_t result = 0;
    for (const double value : values) result |= std::bit_cast<uint64_t>(value);
    return result;
  }
};

// Access to a whole vector of an array.
struct WholeVector {
  size_t index;

  HWY_INLINE Vector load(const double* array) const { return hn::LoadU(d, array + index); }
  HWY_INLINE void store(Vector vector, double* array) const { hn::StoreU(vector, d, array + index); }
};

// Access to the end of an array. Lanes past it read as zero. It avoids memcpy, because a call would push the sums out
// of registers.
struct PartialVector {
  size_t index;
  size_t count;

  HWY_INLINE Vector load(const double* array) const {
    Lanes lanes;
    for (size_t i = 0; i < kLanes; ++i) lanes.values[i] = i < count ? array[index + i] : 0;
    return hn::LoadU(d, lanes.values);
  }

  HWY_INLINE void store(Vector vector, double* array) const {
    Lanes lanes;
    lanes.set(0, vector);
    for (size_t i = 0; i < kLanes; ++i) {
      if (i < count) array[index + i] = lanes.values[i];
    }
  }
};

// Calls `body` for each vector that falls to the lanes from `lane` on.
template <typename Body>
HWY_INLINE void for_each_vector(size_t lane, size_t size, const Body& body, size_t step = kLanes) {
  size_t index = lane;
  for (; index + hn::Lanes(d) <= size; index += step) body(WholeVector{index});
  if (hn::Lanes(d) > 1 && index < size) body(PartialVector{index, size - index});
}

// Counts the lanes of masks, each of which is -1 where it is set.
class MaskCounter {
 public:
  HWY_INLINE MaskCounter() : counts_(hn::Zero(kSigned)) {}

  HWY_INLINE void add(hn::Mask<Tag> mask) { counts_ -= hn::BitCast(kSigned, hn::VecFromMask(d, mask)); }
  HWY_INLINE int64_t total() const { return hn::GetLane(hn::SumOfLanes(kSigned, counts_)); }

 private:
  hn::Vec<hn::RebindToSigned<Tag>> counts_;
};

HWY_INLINE void prefetch(const Upcoming& upcoming, size_t index) {
  __builtin_prefetch(upcoming.reference + index * upcoming.reference_bytes, 0, 2);
  __builtin_prefetch(upcoming.port + index * upcoming.port_bytes, 0, 2);
}

ErrorSums sum_errors(Values reference, Values port, Upcoming upcoming) {
  Lanes totals[8];
  MaskCounter unequal;
  for (size_t lane = 0; lane < kLanes; lane += hn::Lanes(d)) {
    const Vector zero = hn::Zero(d);
    Vector error = zero, error_squares = zero, reference_squares = zero, port_squares = zero;
    Vector max_error = zero, max_reference = zero, reference_bits = zero, port_bits = zero;
    for_each_vector(lane, reference.size(), [&](auto at) HWY_ATTR {
      prefetch(upcoming, at.index);
      const Vector r = at.load(reference.data());
      const Vector p = at.load(port.data());
      const Vector e = hn::Abs(p - r);
      error += e;
      error_squares += e * e;
      reference_squares += r * r;
      port_squares += p * p;
      max_error = hn::Max(max_error, e);
      max_reference = hn::Max(max_reference, hn::Abs(r));
      unequal.add(r != p);
      reference_bits = hn::Or(reference_bits, r);
      port_bits = hn::Or(port_bits, p);
    });
    totals[0].set(lane, error);
    totals[1].set(lane, error_squares);
    totals[2].set(lane, reference_squares);
    totals[3].set(lane, port_squares);
    totals[4].set(lane, max_error);
    totals[5].set(lane, max_reference);
    totals[6].set(lane, reference_bits);
    totals[7].set(lane, port_bits);
  }
  return {totals[0].sum(), totals[1].sum(), totals[2].sum(),  totals[3].sum(), totals[4].max(),
          totals[5].max(), unequal.total(), totals[6].bits(), totals[7].bits()};
}

template <typename Access>
HWY_INLINE Vector length_at(const Lengths& lengths, Access at) {
  const Vector floor = hn::Max(at.load(lengths.floors), hn::Set(d, lengths.floor));
  return hn::Set(d, lengths.absolute) + hn::Set(d, lengths.relative) * hn::Max(hn::Abs(at.load(lengths.sizes)), floor);
}

void fill_lengths(Lengths lengths, std::span<double> results) {
  for (size_t lane = 0; lane < kLanes; lane += hn::Lanes(d)) {
    for_each_vector(lane, results.size(), [&](auto at) HWY_ATTR { at.store(length_at(lengths, at), results.data()); });
  }
}

ScoreSums score(Values reference, Values port, Lengths lengths, double* scores, Upcoming upcoming) {
  Lanes all_squares, all_max;
  MaskCounter above_one;
  const Vector cap = hn::Set(d, kMaxScore);
  for (size_t lane = 0; lane < kLanes; lane += hn::Lanes(d)) {
    Vector squares = hn::Zero(d), max = hn::Zero(d);
    for_each_vector(lane, reference.size(), [&](auto at) HWY_ATTR {
      const Vector r = at.load(reference.data());
      const Vector p = at.load(port.data());
      prefetch(upcoming, at.index);
      const Vector length = length_at(lengths, at);
      const Vector error = hn::Abs(p - r);
      const Vector ratio = error / length;
      const Vector z = hn::IfThenZeroElse(r == p, hn::IfThenElse(ratio < cap, ratio, cap));
      at.store(z, scores);
      squares += z * z;
      max = hn::Max(max, z);
      // This compares the error and not z, since the rounding of z could hide an error that is one bit too large.
      above_one.add(error > length);
    });
    all_squares.set(lane, squares);
    all_max.set(lane, max);
  }
  return {all_squares.sum(), all_max.max(), above_one.total()};
}

Magnitudes sum_magnitudes(Values values, double cap) {
  // The step is an odd number of vectors, so that it does not coincide with a power-of-two period in the data.
  const size_t step = values.size() >= 512 ? 7 * kLanes : kLanes;
  Lanes all_sums, all_max;
  MaskCounter count;
  for (size_t lane = 0; lane < kLanes; lane += hn::Lanes(d)) {
    Vector sum = hn::Zero(d), max = hn::Zero(d);
    const auto add = [&](auto at) HWY_ATTR {
      const Vector value = at.load(values.data());
      const Vector magnitude = hn::IfThenElseZero(
          hn::And(value > hn::Set(d, policy::kMaskLevel), hn::Abs(value) < hn::Set(d, cap)), hn::Abs(value));
      sum += magnitude;
      max = hn::Max(max, magnitude);
      count.add(magnitude > hn::Zero(d));
    };
    for_each_vector(lane, values.size(), add, step);
    all_sums.set(lane, sum);
    all_max.set(lane, max);
  }
  return {all_sums.sum(), all_max.max(), count.total()};
}

RunSums sum_run(Values scores, const double* port, double threshold) {
  Lanes all_squares, all_calm_squares, all_zero_squares;
  MaskCounter above, far_above, zeros;
  for (size_t lane = 0; lane < kLanes; lane += hn::Lanes(d)) {
    Vector squares = hn::Zero(d), calm_squares = hn::Zero(d), zero_squares = hn::Zero(d);
    for_each_vector(lane, scores.size(), [&](auto at) HWY_ATTR {
      const Vector z = at.load(scores.data());
      const Vector square = z * z;
      const auto is_above = z > hn::Set(d, threshold);
      const auto is_zero = hn::And(is_above, at.load(port) == hn::Zero(d));
      squares += square;
      calm_squares += hn::IfThenZeroElse(is_above, square);
      zero_squares += hn::IfThenElseZero(is_zero, square);
      above.add(is_above);
      far_above.add(z > hn::Set(d, 8 * threshold));
      zeros.add(is_zero);
    });
    all_squares.set(lane, squares);
    all_calm_squares.set(lane, calm_squares);
    all_zero_squares.set(lane, zero_squares);
  }
  return {all_squares.sum(), all_calm_squares.sum(), all_zero_squares.sum(),
          above.total(),     far_above.total(),      zeros.total()};
}

using Positions = hn::Vec<hn::RebindToSigned<Tag>>;

// The number of grid points from zero to the one nearest to each value, with its sign.
HWY_INLINE Positions position(Vector values, const FloatGrid& grid) {
  const Positions magnitude = hn::BitCast(kSigned, hn::Abs(values));
  const Positions one = hn::Set(kSigned, 1);
  // Below the format's normal range only the significand is kept, and it is shifted further, as when encoding a
  // subnormal.
  const int normal_field = grid.min_exponent + 1023;
  const Positions field = hn::Min(hn::Max(hn::ShiftRight<52>(magnitude), one), hn::Set(kSigned, normal_field));
  const Positions distance = hn::Set(kSigned, 52 - grid.fraction_bits + normal_field) - field;
  // The value is doubled, so that there is a rounding bit even where nothing is shifted out.
  const auto doubled = hn::ShiftLeft<1>(hn::BitCast(kUnsigned, magnitude - hn::ShiftLeft<52>(field - one)));
  const auto shift = hn::BitCast(kUnsigned, hn::Min(distance, hn::Set(kSigned, 54)));
  const auto unit = hn::Set(kUnsigned, 1);
  const auto increment = (unit << shift) - unit + hn::And(doubled >> (shift + unit), unit);
  const Positions steps = hn::BitCast(kSigned, (doubled + increment) >> (shift + unit));
  const Positions sign = hn::BroadcastSignBit(hn::BitCast(kSigned, values));
  return hn::Xor(steps, sign) - sign;
}

StepCounts count_steps(Values reference, Values port, FloatGrid grid, Upcoming upcoming) {
  MaskCounter some, several;
  auto max = hn::Zero(kUnsigned);
  const Vector infinity = hn::Set(d, std::numeric_limits<double>::infinity());
  const auto add = [&](auto at) HWY_ATTR {
    prefetch(upcoming, at.index);
    const Vector r = at.load(reference.data());
    const Vector p = at.load(port.data());
    const Positions first = position(r, grid);
    const Positions second = position(p, grid);
    const auto is_finite = hn::RebindMask(kUnsigned, hn::And(hn::Abs(r) < infinity, hn::Abs(p) < infinity));
    const auto steps = hn::IfThenElseZero(
        is_finite, hn::BitCast(kUnsigned, hn::Max(first, second)) - hn::BitCast(kUnsigned, hn::Min(first, second)));
    some.add(hn::RebindMask(d, steps != hn::Zero(kUnsigned)));
    several.add(hn::RebindMask(d, hn::ShiftRight<1>(steps) != hn::Zero(kUnsigned)));
    max = hn::Max(max, steps);
  };
  for_each_vector(0, reference.size(), add, hn::Lanes(d));
  const int64_t count = std::ssize(reference);
  return {count - some.total(), count - several.total(), hn::GetLane(hn::MaxOfLanes(kUnsigned, max))};
}

double add_squares(Values values, double* totals) {
  Lanes all;
  for (size_t lane = 0; lane < kLanes; lane += hn::Lanes(d)) {
    Vector sum = hn::Zero(d);
    for_each_vector(lane, values.size(), [&](auto at) HWY_ATTR {
      const Vector value = at.load(values.data());
      at.store(at.load(totals) + value * value, totals);
      sum += value * value;
    });
    all.set(lane, sum);
  }
  return all.sum();
}

}  // namespace ulpscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ulpscope::kernels {

HWY_EXPORT(sum_errors);
HWY_EXPORT(score);
HWY_EXPORT(sum_magnitudes);
HWY_EXPORT(fill_lengths);
HWY_EXPORT(sum_run);
HWY_EXPORT(count_steps);
HWY_EXPORT(add_squares);

ErrorSums sum_errors(Values reference, Values port, Upcoming upcoming) {
  return HWY_DYNAMIC_DISPATCH(sum_errors)(reference, port, upcoming);
}

ScoreSums score(Values reference, Values port, Lengths lengths, double* scores, Upcoming upcoming) {
  return HWY_DYNAMIC_DISPATCH(score)(reference, port, lengths, scores, upcoming);
}

StepCounts count_steps(Values reference, Values port, FloatGrid grid, Upcoming upcoming) {
  return HWY_DYNAMIC_DISPATCH(count_steps)(reference, port, grid, upcoming);
}

Magnitudes sum_magnitudes(Values values, double cap) { return HWY_DYNAMIC_DISPATCH(sum_magnitudes)(values, cap); }

void fill_lengths(Lengths lengths, std::span<double> results) { HWY_DYNAMIC_DISPATCH(fill_lengths)(lengths, results); }

RunSums sum_run(Values scores, const double* port, double threshold) {
  return HWY_DYNAMIC_DISPATCH(sum_run)(scores, port, threshold);
}

double add_squares(Values values, double* totals) { return HWY_DYNAMIC_DISPATCH(add_squares)(values, totals); }

}  // namespace ulpscope::kernels
#endif
