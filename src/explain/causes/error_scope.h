#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "noise/measured_stage.h"

namespace ulpscope {

// The rows or the columns of a stage that its errors are confined to, such as one sequence, a tail or the decoded
// tokens.
class ErrorScope {
 public:
  // Returns nothing if the errors are everywhere.
  static std::optional<ErrorScope> of(const MeasuredStage& measured);

  bool contains(int64_t index) const { return lines_[is_rows_ ? index / columns_ : index % columns_] != 0; }
  // Returns the lowest row in the scope, counted within each matrix of a stage of this shape. A scope of columns has
  // none.
  std::optional<int64_t> first_row(const Shape& shape) const;
  // Returns a phrase such as "23 of the 46 rows".
  std::string text() const;

 private:
  ErrorScope(bool is_rows, int64_t columns, std::vector<char> lines)
      : is_rows_(is_rows), columns_(columns), lines_(std::move(lines)) {}

  bool is_rows_;
  int64_t columns_;
  std::vector<char> lines_;
};

}  // namespace ulpscope
