#include "layout/match.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "layout/index_map.h"
#include "layout/keys.h"
#include "layout/parity_search.h"
#include "layout/signatures.h"

namespace ulpscope {
namespace {

// The tolerance is in standard deviations of the noise of a sum.
constexpr double kSumTolerance = 3;
// The search may take this many steps, and this many more for each element.
constexpr int64_t kBaseBudget = 1 << 24;
constexpr int64_t kBudgetPerElement = 16;
// A digit of size 6 is a 2 and a 3 in either order, so one layout has many factorings, and each costs a pass. Past this
// size, a second answer is looked for only near the first.
constexpr int64_t kMostSearchedInFull = 1 << 16;
// Setting up a hypothesis costs this many steps of the budget.
constexpr int64_t kStepsPerHypothesis = 1 << 11;

IndexMap flat_map(const Factoring& factoring, int64_t size) { return {describe(factoring, {size}), {size}}; }

// Returns the units of the binary digits that fill what `odd_factors` leave of `size`.
std::vector<int64_t> bit_units(std::span<const StrideFactor> odd_factors, int64_t size) {
  std::vector<int64_t> units;
  for (int64_t unit = 1; unit < size;) {
    const auto odd = std::ranges::find(odd_factors, unit, &StrideFactor::unit);
    if (odd == odd_factors.end()) units.push_back(unit);
    unit *= odd == odd_factors.end() ? 2 : odd->size;
  }
  return units;
}

// Adds the odd factors to the bits, and puts all in the order of their units.
Factoring interleaved(Factoring bits, std::span<const int64_t> units, std::span<const StrideFactor> odd_factors) {
  for (size_t i = 0; i < units.size(); ++i) bits.factors[i].unit = units[i];
  bits.factors.insert(bits.factors.end(), odd_factors.begin(), odd_factors.end());
  std::ranges::sort(bits.factors, {}, &StrideFactor::unit);
  const auto place = [&](size_t bit) -> size_t {
    return std::ranges::find(bits.factors, units[bit], &StrideFactor::unit) - bits.factors.begin();
  };
  for (Swizzle& swizzle : bits.swizzles) swizzle = {place(swizzle.target), place(swizzle.source)};
  return bits;
}

class LayoutSearch {
 public:
  LayoutSearch(std::span<const float> plain, std::span<const float> stored, double noise)
      : plain_(plain), stored_(stored), size_(std::ssize(plain)), noise_(noise) {}

  std::optional<Match> run() {
    const auto total = [](std::span<const float> values) { return std::accumulate(values.begin(), values.end(), 0.0); };
    if (std::abs(total(plain_) - total(stored_)) > tolerance(size_)) return std::nullopt;
    pair_odd_digits();
    choose_odd_digits(size_);
    if (match_ && noise_ == 0 && !match_->ambiguous) match_->ambiguous = has_odd_symmetry(match_->factoring);
    return match_;
  }

 private:
  double tolerance(int64_t terms) const { return kSumTolerance * noise_ * std::sqrt(static_cast<double>(terms)); }

  void pair_odd_digits() {
    const std::vector<Marginal> stored = odd_marginals(stored_);
    for (const Marginal& digit : odd_marginals(plain_)) {
      const int64_t size = std::ssize(digit.sums);
      const auto is_close = [limit = tolerance(size_ / size)](double a, double b) { return std::abs(a - b) <= limit; };
      for (const auto& [unit, sums] : stored) {
        if (std::ssize(sums) != size) continue;
        if (std::equal(sums.begin(), sums.end(), digit.sums.begin(), is_close))
          pairs_.push_back({digit.unit, size, unit});
        if (std::equal(sums.rbegin(), sums.rend(), digit.sums.begin(), is_close))
          pairs_.push_back({digit.unit, size, -unit});
      }
    }
    // Swizzles take the low bits of a digit, so its odd part is best tried at the top.
    std::ranges::sort(pairs_, std::greater(),
                      [](const StrideFactor& pair) { return std::pair(pair.unit, pair.stride); });
  }

  // Chooses among the digits below `top`, from the highest down. Returns whether the search is over.
  bool choose_odd_digits(int64_t top) {
    if (std::has_single_bit(static_cast<uint64_t>(top))) return choose_bits();
    for (const StrideFactor& pair : pairs_) {
      if (--budget_ < 0) return true;
      const int64_t end = pair.unit * pair.size;
      const auto is_apart = [&](const StrideFactor& other) {
        return other.stride % (pair.stride * pair.size) == 0 || pair.stride % (other.stride * other.size) == 0;
      };
      if (top % end != 0 || !std::has_single_bit(static_cast<uint64_t>(top / end))) continue;
      if (!std::ranges::all_of(odd_, is_apart)) continue;
      odd_.push_back(pair);
      if (choose_odd_digits(pair.unit)) return true;
      odd_.pop_back();
    }
    return false;
  }

  bool choose_bits() {
    std::vector<StrideFactor> odd_slots = odd_;
    for (StrideFactor& factor : odd_slots) factor.unit = std::abs(factor.stride);
    const std::vector<int64_t> index_units = bit_units(odd_, size_);
    const std::vector<int64_t> slot_units = bit_units(odd_slots, size_);
    budget_ -= size_ + kStepsPerHypothesis;
    const bool had_match = match_.has_value();
    search_slot_bits(parity_sums(plain_, odd_), parity_sums(stored_, odd_slots), tolerance(size_), budget_,
                     [&](std::span<const SlotBit> bits) {
                       return offer(interleaved(as_swizzles(bits, slot_units), index_units, odd_));
                     });
    // A search that was cut short has not shown that its answer is the only one.
    if (match_ && !had_match && budget_ < 0) match_->ambiguous = true;
    return budget_ < 0 || (match_ && (match_->ambiguous || noise_ > 0 || size_ > kMostSearchedInFull));
  }

  // Returns whether to stop. Without noise, the search goes on to a second answer.
  bool offer(Factoring factoring) {
    if ((match_ && is_same_map(factoring, match_->factoring)) || !fits(factoring)) return false;
    if (match_) return match_->ambiguous = true;
    match_ = {std::move(factoring)};
    return noise_ > 0;
  }

  // Both maps are linear in their digits, so if they differ at all, they differ for a large fraction of the indices.
  bool is_same_map(const Factoring& one, const Factoring& other) {
    budget_ -= 4 * kStepsPerHypothesis;
    const IndexMap first = flat_map(one, size_);
    const IndexMap second = flat_map(other, size_);
    for (uint64_t draw = 0; draw < 64; ++draw) {
      const auto index = static_cast<int64_t>(mixed_key(draw) % size_);
      if (first.slot_of(index) != second.slot_of(index)) return false;
    }
    return true;
  }

  bool fits(const Factoring& factoring) {
    budget_ -= kStepsPerHypothesis;
    double squares = 0;
    return flat_map(factoring, size_).for_each_slot([&](int64_t index, int64_t slot) {
      --budget_;
      const double difference = plain_[index] - stored_[slot];
      squares += difference * difference;
      return squares <= noise_ * noise_ * size_;
    });
  }

  // Whether an odd digit could as well count down, or change places with another.
  bool has_odd_symmetry(const Factoring& found) {
    for (size_t i = 0; i < found.factors.size(); ++i) {
      for (size_t j = 0; j <= i && found.factors[i].size > 2; ++j) {
        if (found.factors[j].size != found.factors[i].size) continue;
        Factoring other = found;
        std::swap(other.factors[i].stride, other.factors[j].stride);
        if (i == j) other.factors[i].stride *= -1;
        if (fits(other)) return true;
      }
    }
    return false;
  }

  std::span<const float> plain_;
  std::span<const float> stored_;
  int64_t size_;
  double noise_;
  int64_t budget_ = kBaseBudget + kBudgetPerElement * size_;
  std::vector<StrideFactor> pairs_;  // Odd digits of the index, each with a stride at which the sums agree.
  std::vector<StrideFactor> odd_;
  std::optional<Match> match_;
};

// Without swizzles, a digit lasts as long as its steps are equal.
std::optional<Factoring> factor_strides(std::span<const int64_t> slots) {
  const int64_t count = std::ssize(slots);
  Factoring factoring;
  for (int64_t unit = 1; unit < count; unit *= factoring.factors.back().size) {
    StrideFactor factor = {unit, 2, slots[unit] - slots[0]};
    while (factor.size * unit < count && slots[factor.size * unit] == slots[0] + factor.size * factor.stride)
      ++factor.size;
    if (count / unit % factor.size != 0) return std::nullopt;
    factoring.factors.push_back(factor);
  }
  const auto is_right = [&](int64_t index, int64_t slot) { return slots[index] == slot; };
  return flat_map(factoring, count).for_each_slot(is_right) ? std::optional(factoring) : std::nullopt;
}

std::vector<float> top_bits(std::span<const uint64_t> keys) {
  std::vector<float> values(keys.size());
  std::ranges::transform(keys, values.begin(),
                         [](uint64_t key) { return static_cast<float>(static_cast<int>(key >> 40)); });
  return values;
}

}  // namespace

std::optional<Match> match_layout(std::span<const float> plain, std::span<const float> stored, double noise) {
  return LayoutSearch(plain, stored, noise).run();
}

std::optional<Match> match_keys(std::span<const uint64_t> plain, std::span<const uint64_t> stored) {
  return match_layout(top_bits(plain), top_bits(stored), 0);
}

std::optional<Factoring> factor_slots(std::span<const int64_t> slots) {
  if (std::optional<Factoring> factoring = factor_strides(slots)) return factoring;
  if (std::ranges::max(slots) >= std::ssize(slots)) return std::nullopt;
  std::vector<uint64_t> plain(slots.size());
  std::vector<uint64_t> stored(slots.size());
  for (size_t index = 0; index < slots.size(); ++index) stored[slots[index]] = plain[index] = mixed_key(index);
  const std::optional<Match> match = match_keys(plain, stored);
  return match ? std::optional(match->factoring) : std::nullopt;
}

}  // namespace ulpscope
