#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "noise/measured_stage.h"

namespace ulpscope {

// The rows or the columns of a stage that its errors are confined to, such as one sequence, a tail or the decoded
// tokens.
class Scope {
 public:
  // Empty if the errors are everywhere.
  static std::optional<Scope> of(const MeasuredStage& measured);

  bool contains(int64_t index) const { return lines_[is_rows_ ? index / columns_ : index % columns_] != 0; }
  // The first of its rows within any one matrix of a stage of this shape.
  std::optional<int64_t> first_row(const Shape& shape) const;
  // "23 of the 46 rows"
  std::string text() const;

 private:
  Scope(bool is_rows, int64_t columns, std::vector<char> lines)
      : is_rows_(is_rows), columns_(columns), lines_(std::move(lines)) {}

  bool is_rows_;
  int64_t columns_;
  std::vector<char> lines_;
};

}  // namespace ulpscope
