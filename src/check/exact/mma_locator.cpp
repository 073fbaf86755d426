#include "check/exact/mma_locator.h"

#include <algorithm>
#include <bit>
#include <cmath>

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

}  // namespace

MmaLocator::MmaLocator(const ExactModel& model, std::span<const MmaCaptures> captures) : model_(model) {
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
  std::ranges::sort(wanted_, {}, &Wanted::key);
}

size_t MmaLocator::position_of(uint64_t key) const {
  const auto found = std::ranges::lower_bound(wanted_, key, {}, &Wanted::key);
  return found != wanted_.end() && found->key == key ? found - wanted_.begin() : wanted_.size();
}

bool MmaLocator::mark(uint64_t key, size_t stage) {
  const size_t position = position_of(key);
  if (position == wanted_.size()) return false;
  if (!wanted_[position].stage) wanted_[position].stage = stage;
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
  mark_step(step, std::nullopt);
  mark_step(step, step.stage);
}

MmaLocations MmaLocator::locate(const MmaCaptures& captures) const {
  MmaLocations locations{std::vector<int64_t>(model_.stages().size())};
  const auto is_unknown = [&](uint64_t key) { return !stage_with(key); };
  for (int64_t index = 0; index < captures.count(); ++index) {
    const CapturedMma mma = captures.at(index);
    const StepKeys keys(mma.step(), captures.stage());
    const int64_t stray_row = std::ranges::find_if(keys.rows, is_unknown) - keys.rows.begin();
    const int64_t stray_column = std::ranges::find_if(keys.columns, is_unknown) - keys.columns.begin();
    const bool a_is_known = stray_row == mma.rows;
    const bool b_is_known = stray_column == mma.columns;
    if (!a_is_known && !b_is_known && !captures.stage()) continue;

    const auto fault = [&]() -> std::string {
      if (!a_is_known) return fmt::format("row {} of A is in no step of the model", stray_row);
      if (!b_is_known) return fmt::format("column {} of B is in no step of the model", stray_column);
      for (int64_t i = 0; i < mma.rows; ++i) {
        for (int64_t j = 0; j < mma.columns; ++j) {
          if (is_unknown(keys.with_c(i, j))) {
            return fmt::format("no step of the model adds row {0} of A times column {1} of B to C[{0}, {1}]", i, j);
          }
          if (is_unknown(keys.with_d(i, j))) {
            return fmt::format("D[{}, {}] is not the model's, though A, B and C have its values in some order", i, j);
          }
        }
      }
      return "";
    }();
    if (fault.empty()) {
      ++locations.by_stage[*stage_with(keys.with_d(0, 0))];
    } else if (locations.first_stray.empty()) {
      const size_t stage =
          captures.stage() ? *captures.stage() : *stage_with(b_is_known ? keys.columns[0] : keys.rows[0]);
      locations.first_stray =
          fmt::format("MMA {} works towards {}, but {}.", index, model_.stages()[stage].name, fault);
    }
  }
  return locations;
}

}  // namespace ulpscope
