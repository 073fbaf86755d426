#include "layout/parity_search.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace ulpscope {
namespace {

// Noisy sums agree by chance so often that only sparse swizzles can be told from luck.
constexpr int kMostNoisyTerms = 3;
constexpr size_t kMostCandidates = 1 << 13;
// A candidate is tried with each combination of this many earlier bits, and with each later one alone.
constexpr size_t kBitsCombined = 6;

class SlotBitSearch {
 public:
  SlotBitSearch(std::span<const double> plain, std::span<const double> stored, double tolerance, int64_t& budget)
      : plain_(plain), stored_(stored), tolerance_(tolerance), budget_(budget) {
    candidates_.resize(std::countr_zero(plain.size()));
    const int most_terms = tolerance > 0 ? kMostNoisyTerms : static_cast<int>(candidates_.size());
    for (int terms = 1; terms <= most_terms; ++terms) add_candidates(terms);
  }

  bool extend(FunctionRef<bool(std::span<const SlotBit>)> accept) {
    if (chosen_.size() == candidates_.size()) return accept(chosen_);
    const uint64_t slot_bit = uint64_t{1} << chosen_.size();
    const size_t known = parities_.size();
    for (const SlotBit& candidate : candidates_[chosen_.size()]) {
      if (--budget_ < 0) return true;
      const uint64_t remainder = reduced(candidate.index_bits);
      const auto fits = [&](const Parity& earlier) { return agrees(earlier.with(slot_bit, candidate)); };
      if (remainder == 0 || !std::ranges::all_of(parities_, fits)) continue;

      for (size_t i = 0; i < (chosen_.size() < kBitsCombined ? known : 1); ++i) {
        parities_.push_back(parities_[i].with(slot_bit, candidate));
      }
      chosen_.push_back(candidate);
      basis_.push_back(remainder);
      if (extend(accept)) return true;
      basis_.pop_back();
      chosen_.pop_back();
      parities_.resize(known);
    }
    return false;
  }

 private:
  // A set of slot bits, and what their parity is in terms of the index.
  struct Parity {
    uint64_t slot_bits = 0;
    SlotBit source = {0, false};

    Parity with(uint64_t slot_bit, const SlotBit& other) const {
      return {slot_bits ^ slot_bit, {source.index_bits ^ other.index_bits, source.inverted != other.inverted}};
    }
  };

  bool agrees(const Parity& parity) const {
    const double sum = plain_[parity.source.index_bits];
    return std::abs(stored_[parity.slot_bits] - (parity.source.inverted ? -sum : sum)) <= tolerance_;
  }

  // The next larger number with as many bits set (HAKMEM 175).
  static uint64_t next_combination(uint64_t bits) {
    const uint64_t carried = bits + (bits & -bits);
    return carried | (bits ^ carried) >> (std::countr_zero(bits) + 2);
  }

  void add_candidates(int terms) {
    for (uint64_t bits = (uint64_t{1} << terms) - 1; bits < plain_.size(); bits = next_combination(bits)) {
      const double magnitude = std::abs(plain_[bits]);
      for (size_t j = 0; j < candidates_.size(); ++j) {
        const uint64_t slot_bit = uint64_t{1} << j;
        if (std::abs(std::abs(stored_[slot_bit]) - magnitude) > tolerance_) continue;
        for (const bool inverted : {false, true}) {
          if (candidates_[j].size() >= kMostCandidates || !agrees({slot_bit, {bits, inverted}})) continue;
          candidates_[j].push_back({bits, inverted});
        }
      }
    }
  }

  // Zero if the bits are a combination of those chosen.
  uint64_t reduced(uint64_t bits) const {
    for (const uint64_t vector : basis_) bits = std::min(bits, bits ^ vector);
    return bits;
  }

  std::span<const double> plain_;
  std::span<const double> stored_;
  double tolerance_;
  int64_t& budget_;
  std::vector<std::vector<SlotBit>> candidates_;
  std::vector<SlotBit> chosen_;
  std::vector<uint64_t> basis_;
  std::vector<Parity> parities_ = {Parity{}};
};

}  // namespace

void search_slot_bits(std::span<const double> plain_sums, std::span<const double> stored_sums, double tolerance,
                      int64_t& budget, FunctionRef<bool(std::span<const SlotBit>)> accept) {
  SlotBitSearch(plain_sums, stored_sums, tolerance, budget).extend(accept);
}

// Gaussian elimination by columns. After "target ^= source", a parity that has the target gains or loses the source.
Factoring as_swizzles(std::span<const SlotBit> slot_bits, std::span<const int64_t> slot_units) {
  std::vector<SlotBit> rows(slot_bits.begin(), slot_bits.end());
  std::vector<size_t> pending(rows.size());
  std::iota(pending.begin(), pending.end(), 0);
  Factoring result = {std::vector<StrideFactor>(rows.size())};
  uint64_t placed = 0;
  while (!pending.empty()) {
    const auto simplest =
        std::ranges::min_element(pending, {}, [&](size_t j) { return std::popcount(rows[j].index_bits); });
    const size_t row = *simplest;
    pending.erase(simplest);
    const size_t target = std::countr_zero(rows[row].index_bits & ~placed);
    const uint64_t sources = rows[row].index_bits ^ uint64_t{1} << target;
    for (uint64_t rest = sources; rest != 0; rest &= rest - 1) {
      result.swizzles.push_back({target, static_cast<size_t>(std::countr_zero(rest))});
    }
    for (const size_t other : pending) {
      if ((rows[other].index_bits >> target & 1) != 0) rows[other].index_bits ^= sources;
    }
    placed |= uint64_t{1} << target;
    result.factors[target] = {.size = 2, .stride = rows[row].inverted ? -slot_units[row] : slot_units[row]};
  }
  return result;
}

}  // namespace ulpscope
