#include "noise/spread.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/parallel.h"
#include "graph/ops/loops.h"
#include "noise/noise_kernels.h"
#include "numeric/special_values.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

// The copies of this many elements take up to 256 MiB. Those of a larger stage are thinned out to about a quarter of
// that.
constexpr int64_t kMostDense = 1 << 21;
// With this many columns, a gain or an offset of a row is known in each copy to 3% of a sigma.
constexpr int64_t kFewestKeptColumns = 1024;

}  // namespace

Spread::Spread(Ensemble value, const Grid& grid, bool may_be_masked)
    : value_(std::move(value)), exact_(value_.exact.as(Element::f64)), grid_(grid) {
  for (int64_t i = 0; may_be_masked && i < exact_.size(); ++i) {
    const double score = exact_.at(i);
    if (!(score < policy::kMaskLevel)) continue;
    if (score != -kInfinity && !(value_.mask && value_.mask.at(i) < policy::kMaskLevel)) continue;
    masked_.resize(exact_.size());
    masked_[i] = 1;
  }
  Shape shape = exact_.shape();
  std::erase(shape, 1);
  if (!shape.empty()) columns_ = shape.back();
  if (shape.size() > 1) rows_ = shape[shape.size() - 2];
  if (value_.pending && value_.pending->sigma) value_ = value_.settled();
  // The variance floor of step^2 / 12 already covers one pending rounding, so that rounding needs no copies.
  if (value_.pending) grid_ = coarser(grid_, std::exchange(value_.pending, std::nullopt)->grid);

  if (value_.deferred &&
      (exact_.size() <= kMostDense || value_.deferred->division().axis != -1 || columns_ < 2 * kFewestKeptColumns))
    value_ = value_.settled();
  sigma_ = value_.deferred ? thin_out_copies() : value_.variance();
  const auto sigma = sigma_.writable<double>();
  find_floors(sigma);
  const auto centre = exact();
  parallel_for(std::ssize(row_floors_), 1 + (1 << 14) / columns_, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const auto own = sigma.subspan(row * columns_, columns_);
      const auto values = centre.subspan(row * columns_, columns_);
      const VarianceFloors floors{grid_, row_floors_[row], &column_floors_[row / rows_ * columns_]};
      variances_to_sigmas(own, values, floors);
    }
  });
}

Array Spread::thin_out_copies() {
  // The stride is odd, so that it does not coincide with the period of heads or blocks.
  stride_ = std::min(4 * exact_.size() / kMostDense, columns_ / kFewestKeptColumns) | 1;
  const Division& division = value_.deferred->division();
  const int64_t rows = exact_.size() / columns_;
  Array variance;
  thinned_.resize(kCopies);
  for (int64_t index = 0; index < division.parts(); ++index) {
    const Ensemble& part = value_.deferred->part(index);
    division.insert(part.variance(), index, variance);
    const int64_t width = part.exact.shape().back();
    const int64_t first = (index * division.step + stride_ - 1) / stride_;
    const int64_t offset = first * stride_ - index * division.step;
    const Shape kept = {rows, std::max<int64_t>(width - offset + stride_ - 1, 0) / stride_};
    parallel_for_each(kCopies, [&](int64_t copy) {
      const Array values = part.copy(static_cast<int>(copy));
      if (!thinned_[copy]) thinned_[copy] = Array(values.element(), values.declared(), {rows, kept_columns()});
      ops::insert_slice(ops::strided_copy(values, kept, {width, stride_}, offset), 1, first, thinned_[copy]);
    });
  }
  return variance;
}

std::array<double, kCopies> Spread::copies_at(int64_t index) const {
  std::span<const Array> copies = kept_copies();
  int64_t place = index;
  if (const int64_t column = index % columns_; stride_ > 1 && column % stride_ == 0) {
    place = index / columns_ * kept_columns() + column / stride_;
  } else if (stride_ > 1) {
    const int64_t step = value_.deferred->division().step;
    const Ensemble& part = value_.deferred->part(column / step);
    copies = part.copies;
    place = index / columns_ * part.exact.shape().back() + column % step;
  }
  std::array<double, kCopies> values;
  for (int copy = 0; copy < kCopies; ++copy) values[copy] = copies.empty() ? exact()[index] : copies[copy].at(place);
  return values;
}

void Spread::allow_for(std::span<const double> port, double relative) {
  const auto sigma = sigma_.writable<double>();
  const auto centre = exact();
  const auto error_at = [&](size_t i) {
    const double error = std::abs(port[i] - centre[i]);
    return std::isfinite(error) && !spells_mask(port[i]) && !is_masked(i) ? error : 0;
  };
  // The mean is for elements that a kink holds at zero on both sides, but not quite in a candidate.
  double mean = 0;
  for (size_t i = 0; i < sigma.size(); ++i) mean += error_at(i) / static_cast<double>(sigma.size());
  for (size_t i = 0; i < sigma.size(); ++i) sigma[i] = std::max(sigma[i], relative * std::max(error_at(i), mean));
}

void Spread::widen(std::span<const double> least) {
  sigma_ = unshared(std::move(sigma_), Element::f64);
  const auto sigma = sigma_.writable<double>();
  for (size_t i = 0; i < sigma.size(); ++i) sigma[i] = std::max(sigma[i], least[i]);
}

bool Spread::is_unbounded(int64_t index) const {
  return sigma_.values<double>()[index] == kInfinity && std::isfinite(exact()[index]) && !is_masked(index);
}

bool Spread::counts(int64_t index) const { return sigma_.values<double>()[index] != kInfinity && !is_masked(index); }

void Spread::find_floors(std::span<const double> variance) {
  const int64_t matrices = exact_.size() / (rows_ * columns_);
  row_floors_.assign(matrices * rows_, 0);
  column_floors_.assign(matrices * columns_, 0);
  parallel_for(matrices, 1 + (1 << 14) / (rows_ * columns_), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin * rows_; row < end * rows_; ++row) {
      double* column_floors = column_floors_.data() + row / rows_ * columns_;
      const double column_weight = policy::kVarianceFloor / static_cast<double>(rows_);
      double sum = 0;
      for (int64_t column = 0; column < columns_; ++column) {
        const int64_t i = row * columns_ + column;
        const double term = std::isfinite(variance[i]) && !is_masked(i) ? variance[i] : 0;
        sum += term;
        column_floors[column] += term * column_weight;
      }
      row_floors_[row] = sum * policy::kVarianceFloor / static_cast<double>(columns_);
    }
  });
}

double Spread::effective_count(std::span<const int64_t> indices) const {
  const auto count = static_cast<double>(indices.size());
  if (kept_copies().empty()) return std::max(count, 1.0);
  // Score each copy against the others, as the port is scored against all. A mean of n squares has variance 2 / n.
  std::array<double, kCopies> scores{};
  // In a loop of their own, the loads miss the cache together and not one after another.
  std::vector<std::array<double, kCopies>> sampled(indices.size());
  std::ranges::transform(indices, sampled.begin(), [&](int64_t index) { return copies_at(index); });
  for (size_t place = 0; place < indices.size(); ++place) {
    const int64_t i = indices[place];
    const double centre = exact()[i];
    std::array<double, kCopies>& squares = sampled[place];
    double total = 0;
    for (double& square : squares) total += square = (square - centre) * (square - centre);
    const int64_t row = i / columns_;
    const double least =
        VarianceFloors{grid_, row_floors_[row], &column_floors_[row / rows_ * columns_]}.at(i % columns_, centre);
    for (int copy = 0; copy < kCopies; ++copy) {
      scores[copy] += squares[copy] / std::max((total - squares[copy]) / (kCopies - 1), least);
    }
  }
  double mean = 0;
  for (const double score : scores) mean += score / kCopies;
  double variance = 0;
  for (const double score : scores) variance += (score - mean) * (score - mean) / (kCopies - 1);
  return std::clamp(variance > 0 ? 2 * mean * mean / variance : count, 1.0, std::max(count, 1.0));
}

}  // namespace ulpscope
