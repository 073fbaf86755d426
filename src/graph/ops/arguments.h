#pragma once

// These functions read and check the operands and attributes of an operator. Each error says what was found.

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "graph/operator.h"

namespace ulpscope::ops {

using Results = std::vector<Array>;
using Integers = std::vector<int64_t>;
using Values = std::span<const double>;

// Wraps the single result of an operator. It is not inline, because nearly every operator calls it.
Results only(Array result);

// Counts a negative axis from the end.
int axis_in(int64_t axis, int rank);
// Counts each negative axis of a list from the end. None may repeat.
Integers axes_in(Integers axes, int rank);
// Returns the attribute "axis", or its default, counted from the front.
int axis_of(const Call& call, int rank);

// Counts a negative index from the end.
inline int64_t index_in(int64_t index, int64_t extent) {
  if (index < -extent || index >= extent) fail("index {} is outside an axis of extent {}.", index, extent);
  return index < 0 ? index + extent : index;
}

// Returns a list that older opsets give as an attribute, and newer ones as an operand. It is empty if there is neither.
Integers list_argument(const Call& call, size_t operand, std::string_view attribute = {});
// Each reads an operand that must have exactly one element.
double number_argument(const Call& call, size_t operand);
int64_t integer_argument(const Call& call, size_t operand);
// Returns the position of a text attribute in `choices`. The first choice is the default.
int choice_of(const Call& call, std::string_view attribute, std::initializer_list<std::string_view> choices);
bool flag_of(const Call& call, std::string_view attribute, bool fallback = false);

const Array& float_input(const Call& call, size_t operand);
void require_rank(const Array& array, std::string_view name, int lowest, int highest = kMaxRank);
void require_shape(const Array& array, std::string_view name, const Shape& shape);
// Throws unless both arrays hold floating-point values, or both hold integers.
void require_same_kind(const Array& a, const Array& b);

// Each throws on overflow. They are meant for extents that a model supplies.
int64_t checked_sum(int64_t a, int64_t b);
int64_t checked_product(int64_t a, int64_t b);

// Returns the product of the extents of axes [first, last).
int64_t extent_of(const Shape& shape, int first, int last);
// Returns 0, 1, ... count - 1.
Integers first_integers(int64_t count);

}  // namespace ulpscope::ops
