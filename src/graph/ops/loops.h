#pragma once

// The few loops that most operators are made of. Each spreads large arrays over threads, in pieces that depend only on
// the shapes.

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "base/function_ref.h"
#include "graph/array.h"
#include "graph/ops/arguments.h"
#include "numeric/vector_math.h"

namespace ulpscope::ops {

// About how many cheap elements are worth a task.
inline constexpr int64_t kGrain = 1 << 14;

// Calls body(T{}) with the type that `element` stands for.
template <typename Body>
void with_type(Element element, const Body& body) {
  if (element == Element::f64) return body(double{});
  if (element == Element::f32) return body(float{});
  body(int64_t{});
}

// NumPy's rule.
Shape broadcast_shape(const Shape& a, const Shape& b);
// The strides that show an array of shape `from` as one of shape `to`.
Integers broadcast_strides(const Shape& from, const Shape& to);

// Consecutive elements of a result, and where each operand has theirs.
struct Run {
  int64_t first = 0;
  int64_t length = 0;
  std::array<int64_t, 3> offsets{};
  std::array<int64_t, 3> steps{};
};

// Covers a result of the given shape. Operands are given by their strides.
void for_each_run(const Shape& shape, std::initializer_list<Integers> strides, FunctionRef<void(const Run&)> body);

// Element (i, j, ...) is element `offset + i * strides[0] + j * strides[1] + ...` of `source`, which must be inside it.
Array strided_copy(const Array& source, Shape shape, const Integers& strides, int64_t offset = 0);
// Shares the contents where only the shape changes.
Array expanded(const Array& source, const Shape& shape);
Array transposed(const Array& source, const Integers& permutation);
Array sliced(const Array& source, int axis, int64_t first, int64_t count);
// The inner axes keep their order. `moved_axis(x, b, a)` undoes `moved_axis(x, a, b)`.
Array moved_axis(const Array& source, int from, int to);
Array concatenated(std::span<const Array> parts, int axis);
// Undoes `sliced`. Nothing else may share `whole`.
void insert_slice(const Array& part, int axis, int64_t first, Array& whole);

// The given positions of one axis, which must be inside it. A position of -1 stands for the one value of `fill`.
Array taken(const Array& source, int axis, std::span<const int64_t> positions, const Array& fill = {});

// Elementwise, with broadcasting. Both are floating-point, and the result is held and declared as `a` is.
Array combined(Binary operation, const Array& a, const Array& b);

// Takes `source` and `result` as the same number of rows, and has `body` make each row of one from that of the other.
// Both are shown as f64.
using RowFunction = FunctionRef<void(int64_t row, std::span<const double> values, std::span<double> results)>;
void map_rows(const Array& source, int64_t rows, Array& result, RowFunction body);
// Applies an elementwise function, which is handed pieces of any length.
Array map_values(const Array& source, FunctionRef<void(std::span<const double>, std::span<double>)> body);

}  // namespace ulpscope::ops
