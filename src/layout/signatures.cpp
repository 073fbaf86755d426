#include "layout/signatures.h"

#include <algorithm>
#include <bit>
#include <functional>

namespace ulpscope {
namespace {

std::vector<int64_t> distinct_primes(int64_t number) {
  std::vector<int64_t> primes;
  for (int64_t prime = 2; prime * prime <= number; ++prime) {
    if (number % prime == 0) primes.push_back(prime);
    while (number % prime == 0) number /= prime;
  }
  if (number > 1) primes.push_back(number);
  return primes;
}

// Sums an array of shape [outer, size, unit] over its middle axis.
template <typename T>
std::vector<double> sum_over_digit(std::span<const T> values, int64_t unit, int64_t size) {
  std::vector<double> sums(values.size() / size);
  const T* value = values.data();
  for (size_t outer = 0; outer < sums.size(); outer += unit) {
    for (int64_t digit = 0; digit < size; ++digit) {
      for (int64_t i = 0; i < unit; ++i) sums[outer + i] += *value++;
    }
  }
  return sums;
}

// `values` is the array folded to one period, in which the digit of each prime that ends at that period is the top one.
// Folding by primes in rising order reaches every divisor once, in a few passes' worth of additions.
template <typename T>
void collect_marginals(std::span<const T> values, std::span<const int64_t> primes, size_t first_fold,
                       std::vector<Marginal>& marginals) {
  for (size_t i = 0; i < primes.size(); ++i) {
    if (values.size() % primes[i] != 0) continue;
    const int64_t unit = std::ssize(values) / primes[i];
    if (primes[i] != 2) marginals.push_back({unit, sum_over_digit(values, 1, unit)});
    if (i >= first_fold) collect_marginals<double>(sum_over_digit(values, unit, primes[i]), primes, i, marginals);
  }
}

}  // namespace

std::vector<Marginal> odd_marginals(std::span<const float> values) {
  std::vector<Marginal> marginals;
  if (!std::has_single_bit(values.size())) collect_marginals(values, distinct_primes(std::ssize(values)), 0, marginals);
  return marginals;
}

std::vector<double> parity_sums(std::span<const float> values, std::vector<StrideFactor> odd_factors) {
  // The highest digit is summed first, so that the units of the remaining digits stay as they are.
  std::ranges::sort(odd_factors, std::greater(), &StrideFactor::unit);
  if (odd_factors.empty()) odd_factors.push_back({.unit = 1, .size = 1});
  std::vector<double> sums = sum_over_digit(values, odd_factors[0].unit, odd_factors[0].size);
  for (size_t i = 1; i < odd_factors.size(); ++i) {
    sums = sum_over_digit<double>(sums, odd_factors[i].unit, odd_factors[i].size);
  }
  for (size_t half = 1; half < sums.size(); half *= 2) {
    for (size_t first = 0; first < sums.size(); first += 2 * half) {
      for (size_t i = first; i < first + half; ++i) {
        const double difference = sums[i] - sums[i + half];
        sums[i] += sums[i + half];
        sums[i + half] = difference;
      }
    }
  }
  return sums;
}

}  // namespace ulpscope
