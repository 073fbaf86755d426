#include "check/exact/mma_locator.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/error.h"

namespace ulpscope {
namespace {

// The finaliser of SplitMix64.
uint64_t scrambled(uint64_t x) {
  x += 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

uint64_t key_of(double value) { return scrambled(std::isnan(value) ? 1 : std::bit_cast<uint64_t>(value)); }

// The keys of a step's parts. With a label, they match only those of that stage's steps.
class StepKeys {
 public:
  StepKeys(const MmaStep& step, std::optional<size_t> label)
      : rows(keys_of_rows(step.a, label)), columns(keys_of_rows(step.b.transposed(), label)), step_(step) {}

  uint64_t with_c(int64_t i, int64_t j) const { return scrambled(rows[i] + columns[j] + key_of(step_.c.at(i, j))); }
  uint64_t with_d(int64_t i, int64_t j) const { return scrambled(with_c(i, j) + key_of(step_.d.at(i, j))); }

  std::vector<uint64_t> rows;
  std::vector<uint64_t> columns;

 private:
  static std::vector<uint64_t> keys_of_rows(const Matrix& matrix, std::optional<size_t> label) {
    std::vector<uint64_t> keys(matrix.rows);
    for (int64_t i = 0; i < matrix.rows; ++i) {
      uint64_t sum = label ? *label + 1 : 0;
      for (int64_t k = 0; k < matrix.columns; ++k) sum += key_of(matrix.at(i, k));
      keys[i] = scrambled(sum);
    }
    return keys;
  }

  MmaStep step_;
};

constexpr size_t kMostStages = 64;

std::vector<size_t> stages_in(uint64_t bits) {
  std::vector<size_t> stages;
  for (; bits != 0; bits &= bits - 1) stages.push_back(std::countr_zero(bits));
  return stages;
}

}  // namespace

MmaLocator::MmaLocator(const ExactModel& model, std::span<const MmaCaptures> captures) {
  require(captures.empty() || model.stages().size() <= kMostStages, "MMAs are located among {} stages at most.",
          kMostStages);
  for (const MmaCaptures& group : captures) {
    for (int64_t index = 0; index < group.count(); ++index) {
      const CapturedMma mma = group.at(index);
      const StepKeys keys(mma.step(), group.stage());
      for (const uint64_t key : keys.rows) wanted_.push_back({key});
      for (const uint64_t key : keys.columns) wanted_.push_back({key});
      for (int64_t i = 0; i < mma.rows; ++i) {
        for (int64_t j = 0; j < mma.columns; ++j)
          wanted_.insert(wanted_.end(), {{keys.with_c(i, j)}, {keys.with_d(i, j)}});
      }
    }
  }
  std::ranges::sort(wanted_, {}, &WantedKey::key);
}

size_t MmaLocator::position_of(uint64_t key) const {
  const auto found = std::ranges::lower_bound(wanted_, key, {}, &WantedKey::key);
  return found != wanted_.end() && found->key == key ? found - wanted_.begin() : wanted_.size();
}

bool MmaLocator::mark(uint64_t key, size_t stage) {
  const size_t position = position_of(key);
  if (position == wanted_.size()) return false;
  wanted_[position].stages |= uint64_t{1} << stage;
  return true;
}

void MmaLocator::mark_step(const MmaStep& step, std::optional<size_t> label) {
  const StepKeys keys(step, label);
  std::vector<int64_t> captured_columns;
  for (int64_t j = 0; j < step.b.columns; ++j) {
    if (mark(keys.columns[j], step.stage)) captured_columns.push_back(j);
  }
  for (int64_t i = 0; i < step.a.rows; ++i) {
    if (!mark(keys.rows[i], step.stage)) continue;
    for (const int64_t j : captured_columns) {
      if (mark(keys.with_c(i, j), step.stage)) mark(keys.with_d(i, j), step.stage);
    }
  }
}

void MmaLocator::visit(const MmaStep& step) {
  depths_[step.stage] = step.a.columns;
  mark_step(step, std::nullopt);
  mark_step(step, step.stage);
}

MmaLocation MmaLocator::locate(const MmaCaptures& group, int64_t index) const {
  const CapturedMma mma = group.at(index);
  const StepKeys keys(mma.step(), group.stage());
  const auto is_unknown = [&](uint64_t key) { return stages_with(key) == 0; };
  const auto stray = [&](std::string fault) -> MmaLocation {
    uint64_t with_a = 0;
    uint64_t with_b = 0;
    for (const uint64_t key : keys.rows) with_a |= stages_with(key);
    for (const uint64_t key : keys.columns) with_b |= stages_with(key);
    return {stages_in((with_a & with_b) != 0 ? with_a & with_b : with_a | with_b), std::move(fault)};
  };

  const int64_t row = std::ranges::find_if(keys.rows, is_unknown) - keys.rows.begin();
  const int64_t column = std::ranges::find_if(keys.columns, is_unknown) - keys.columns.begin();
  if (row < mma.rows) return stray(fmt::format("row {} of A is in no step of the model", row));
  if (column < mma.columns) return stray(fmt::format("column {} of B is in no step of the model", column));
  uint64_t common = ~uint64_t{0};
  for (int64_t i = 0; i < mma.rows; ++i) {
    for (int64_t j = 0; j < mma.columns; ++j) {
      if (is_unknown(keys.with_c(i, j))) {
        return stray(fmt::format("no step of the model adds row {0} of A times column {1} of B to C[{0}, {1}]", i, j));
      }
      const uint64_t stages = stages_with(keys.with_d(i, j));
      if (stages == 0) {
        return stray(
            fmt::format("D[{}, {}] is not the model's, though A, B and C have its values in some order", i, j));
      }
      // One instruction may serve two products, with some of its columns for each.
      if ((common & stages) != 0) common &= stages;
    }
  }
  return {stages_in(common)};
}

}  // namespace ulpscope
