#include "graph/ops/arguments.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/buffer.h"
#include "base/text.h"

namespace ulpscope::ops {
namespace {

const Array& single(const Call& call, size_t operand) {
  const Array& array = call.input(operand);
  if (array.size() != 1) fail("operand {} must be one value, but has shape {}.", operand, shape_text(array.shape()));
  return array;
}

}  // namespace

Results only(Array result) {
  Results results;
  results.push_back(std::move(result));
  return results;
}

int axis_in(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "axis {} does not exist in a tensor with {} axes.", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Integers axes_in(Integers axes, int rank) {
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    *axis = axis_in(*axis, rank);
    require(std::find(axes.begin(), axis, *axis) == axis, "axis {} is listed twice.", *axis);
  }
  return axes;
}

int axis_of(const Call& call, int rank) { return axis_in(call.node.axis(), rank); }

Integers list_argument(const Call& call, size_t operand, std::string_view attribute) {
  return call.has_input(operand) ? call.input(operand).integers() : call.attributes().integers(attribute);
}

double number_argument(const Call& call, size_t operand) { return single(call, operand).at(0); }

int64_t integer_argument(const Call& call, size_t operand) { return single(call, operand).values<int64_t>()[0]; }

int choice_of(const Call& call, std::string_view attribute, std::initializer_list<std::string_view> choices) {
  const std::string_view text = call.attributes().text(attribute, *choices.begin());
  const auto* found = std::ranges::find(choices, text);
  if (found == choices.end())
    fail("{} {} is not supported. These are: {}.", attribute, quote(text), join(choices, ", "));
  return static_cast<int>(found - choices.begin());
}

bool flag_of(const Call& call, std::string_view attribute, bool fallback) {
  return call.attributes().integer(attribute, fallback ? 1 : 0) != 0;
}

const Array& float_input(const Call& call, size_t operand) {
  const Array& array = call.input(operand);
  require(array.is_float(), "operand {} must be floating-point, but is {}.", operand, name_of(array.declared()));
  return array;
}

void require_rank(const Array& array, std::string_view name, int lowest, int highest) {
  if (array.rank() >= lowest && array.rank() <= highest) return;
  const std::string_view bound = lowest == highest ? "" : array.rank() < lowest ? "at least " : "at most ";
  fail("{} must have {}{} axes, but has shape {}.", name, bound, array.rank() < lowest ? lowest : highest,
       shape_text(array.shape()));
}

void require_shape(const Array& array, std::string_view name, const Shape& shape) {
  if (array.shape() != shape) {
    fail("{} must have shape {}, but has {}.", name, shape_text(shape), shape_text(array.shape()));
  }
}

void require_same_kind(const Array& a, const Array& b) {
  require(a.is_float() == b.is_float(), "the operands must be of one type, but are {} and {}.", name_of(a.declared()),
          name_of(b.declared()));
}

int64_t checked_sum(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "an extent of {} + {} is too large.", a, b);
  return sum;
}

int64_t checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "an extent of {} * {} is too large.", a, b);
  return product;
}

int64_t extent_of(const Shape& shape, int first, int last) {
  return element_count(std::span(shape).subspan(first, last - first));
}

Integers first_integers(int64_t count) {
  require(count >= 0 && std::cmp_less_equal(count, kMaxBufferBytes / sizeof(int64_t)), "an axis cannot have extent {}.",
          count);
  Integers values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

}  // namespace ulpscope::ops
