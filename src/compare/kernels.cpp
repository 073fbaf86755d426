#include "compare/kernels.h"

#include <algorithm>
#include <bit>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compare/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ulpscope::kernels::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t kLanes = 8;
using Tag = hn::CappedTag<double, kLanes>;
using Vector = hn::Vec<Tag>;
constexpr Tag d;

// One running result for each of the eight lanes.
struct Lanes {
  HWY_ALIGN double values[kLanes];

  HWY_INLINE void set(size_t lane, Vector vector) { hn::StoreU(vector, d, values + lane); }

  HWY_INLINE double sum() const {
    double result = 0;
    for (const double value : values) result += value;
    return result;
  }

  HWY_INLINE int64_t count() const { return static_cast<int64_t>(sum()); }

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
struct Whole {
  size_t index;

  HWY_INLINE Vector load(const double* array) const { return hn::LoadU(d, array + index); }
  HWY_INLINE void store(Vector vector, double* array) const { hn::StoreU(vector, d, array + index); }
};

// Access to the end of an array. Lanes past it read as zero.
struct Partial {
  size_t index;
  size_t count;

  HWY_INLINE Vector load(const double* array) const {
    Lanes lanes{};
    std::copy_n(array + index, count, lanes.values);
    return hn::LoadU(d, lanes.values);
  }

  HWY_INLINE void store(Vector vector, double* array) const {
    Lanes lanes;
    lanes.set(0, vector);
    std::copy_n(lanes.values, count, array + index);
  }
};

// Calls `step` for each vector that falls to the lanes from `lane` on.
template <typename Step>
HWY_INLINE void for_each_vector(size_t lane, size_t size, const Step& step) {
  size_t index = lane;
  for (; index + hn::Lanes(d) <= size; index += kLanes) step(Whole{index});
  if (hn::Lanes(d) > 1 && index < size) step(Partial{index, size - index});
}

ErrorSums sum_errors(Values reference, Values port) {
  Lanes totals[10];
  for (size_t lane = 0; lane < kLanes; lane += hn::Lanes(d)) {
    const Vector zero = hn::Zero(d);
    Vector error = zero, error_squares = zero, reference_squares = zero, port_squares = zero, products = zero;
    Vector max_error = zero, max_reference = zero, unequal = zero, reference_bits = zero, port_bits = zero;
    for_each_vector(lane, reference.size(), [&](auto at) HWY_ATTR {
      const Vector r = at.load(reference.data());
      const Vector p = at.load(port.data());
      const Vector e = hn::Abs(p - r);
      error += e;
      error_squares += e * e;
      reference_squares += r * r;
      port_squares += p * p;
      products += r * p;
      max_error = hn::Max(max_error, e);
      max_reference = hn::Max(max_reference, hn::Abs(r));
      unequal += hn::IfThenZeroElse(r == p, hn::Set(d, 1));
      reference_bits = hn::Or(reference_bits, r);
      port_bits = hn::Or(port_bits, p);
    });
    Lanes* total = totals;
    for (const Vector& result : {error, error_squares, reference_squares, port_squares, products, max_error,
                                 max_reference, unequal, reference_bits, port_bits}) {
      (total++)->set(lane, result);
    }
  }
  return {totals[0].sum(), totals[1].sum(), totals[2].sum(),   totals[3].sum(),  totals[4].sum(),
          totals[5].max(), totals[6].max(), totals[7].count(), totals[8].bits(), totals[9].bits()};
}

ScoreSums score(Values reference, Values port, std::span<double> lengths) {
  Lanes all_squares, all_max, all_above;
  const Vector cap = hn::Set(d, kMaxScore);
  for (size_t lane = 0; lane < kLanes; lane += hn::Lanes(d)) {
    Vector squares = hn::Zero(d), max = hn::Zero(d), above = hn::Zero(d);
    for_each_vector(lane, reference.size(), [&](auto at) HWY_ATTR {
      const Vector r = at.load(reference.data());
      const Vector p = at.load(port.data());
      const Vector length = at.load(lengths.data());
      const Vector error = hn::Abs(p - r);
      const Vector ratio = error / length;
      const Vector z = hn::IfThenZeroElse(r == p, hn::IfThenElse(ratio < cap, ratio, cap));
      at.store(z, lengths.data());
      squares += z * z;
      max = hn::Max(max, z);
      // Not by z, whose rounding could hide an error that is one bit too large.
      above += hn::IfThenElseZero(error > length, hn::Set(d, 1));
    });
    all_squares.set(lane, squares);
    all_max.set(lane, max);
    all_above.set(lane, above);
  }
  return {all_squares.sum(), all_max.max(), all_above.count()};
}

Magnitudes sum_magnitudes(Values values, double cap) {
  Lanes all_sums, all_max, all_counts;
  for (size_t lane = 0; lane < kLanes; lane += hn::Lanes(d)) {
    Vector sum = hn::Zero(d), max = hn::Zero(d), count = hn::Zero(d);
    for_each_vector(lane, values.size(), [&](auto at) HWY_ATTR {
      const Vector value = at.load(values.data());
      const Vector magnitude =
          hn::IfThenElseZero(hn::And(value > hn::Set(d, kMaskLevel), hn::Abs(value) < hn::Set(d, cap)), hn::Abs(value));
      sum += magnitude;
      max = hn::Max(max, magnitude);
      count += hn::IfThenElseZero(magnitude > hn::Zero(d), hn::Set(d, 1));
    });
    all_sums.set(lane, sum);
    all_max.set(lane, max);
    all_counts.set(lane, count);
  }
  return {all_sums.sum(), all_max.max(), all_counts.count()};
}

void fill_lengths(Values reference, const double* floors, double floor, double relative, double absolute,
                  double* lengths) {
  for (size_t lane = 0; lane < kLanes; lane += hn::Lanes(d)) {
    for_each_vector(lane, reference.size(), [&](auto at) HWY_ATTR {
      const Vector scale = hn::Max(hn::Abs(at.load(reference.data())), hn::Max(at.load(floors), hn::Set(d, floor)));
      at.store(hn::Set(d, absolute) + hn::Set(d, relative) * scale, lengths);
    });
  }
}

RunSums sum_run(Values scores, const double* port, double threshold) {
  Lanes all[6];
  for (size_t lane = 0; lane < kLanes; lane += hn::Lanes(d)) {
    const Vector zero = hn::Zero(d);
    Vector squares = zero, calm_squares = zero, zero_squares = zero, above = zero, far_above = zero, zeros = zero;
    for_each_vector(lane, scores.size(), [&](auto at) HWY_ATTR {
      const Vector z = at.load(scores.data());
      const Vector square = z * z;
      const auto is_above = z > hn::Set(d, threshold);
      const auto is_zero = hn::And(is_above, at.load(port) == zero);
      squares += square;
      calm_squares += hn::IfThenZeroElse(is_above, square);
      zero_squares += hn::IfThenElseZero(is_zero, square);
      above += hn::IfThenElseZero(is_above, hn::Set(d, 1));
      far_above += hn::IfThenElseZero(z > hn::Set(d, 8 * threshold), hn::Set(d, 1));
      zeros += hn::IfThenElseZero(is_zero, hn::Set(d, 1));
    });
    Lanes* total = all;
    for (const Vector& result : {squares, calm_squares, zero_squares, above, far_above, zeros})
      (total++)->set(lane, result);
  }
  return {all[0].sum(), all[1].sum(), all[2].sum(), all[3].count(), all[4].count(), all[5].count()};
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
HWY_EXPORT(add_squares);

ErrorSums sum_errors(Values reference, Values port) { return HWY_DYNAMIC_DISPATCH(sum_errors)(reference, port); }

ScoreSums score(Values reference, Values port, std::span<double> lengths) {
  return HWY_DYNAMIC_DISPATCH(score)(reference, port, lengths);
}

Magnitudes sum_magnitudes(Values values, double cap) { return HWY_DYNAMIC_DISPATCH(sum_magnitudes)(values, cap); }

void fill_lengths(Values reference, const double* floors, double floor, double relative, double absolute,
                  double* lengths) {
  HWY_DYNAMIC_DISPATCH(fill_lengths)(reference, floors, floor, relative, absolute, lengths);
}

RunSums sum_run(Values scores, const double* port, double threshold) {
  return HWY_DYNAMIC_DISPATCH(sum_run)(scores, port, threshold);
}

double add_squares(Values values, double* totals) { return HWY_DYNAMIC_DISPATCH(add_squares)(values, totals); }

}  // namespace ulpscope::kernels
#endif
