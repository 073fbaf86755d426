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

// Cheap work on about this many elements is worth a parallel task.
inline constexpr int64_t kGrain = 1 << 14;

// Calls body(T{}) with the type that `element` stands for.
template <typename Body>
void with_type(Element element, const Body& body) {
  if (element == Element::f64) return body(double{});
  if (element == Element::f32) return body(float{});
  body(int64_t{});
}

// Shapes broadcast by NumPy's rule.
Shape broadcast_shape(const Shape& a, const Shape& b);
// Returns the strides that show an array of shape `from` as one of shape `to`.
Integers broadcast_strides(const Shape& from, const Shape& to);

// A run of consecutive elements of a result, with the offset and the stride at which each operand has its elements.
struct StridedRun {
  int64_t first = 0;
  int64_t length = 0;
  std::array<int64_t, 3> offsets{};
  std::array<int64_t, 3> steps{};
};

// Calls `body` for runs that together cover a result of the given shape. Each operand is given by its strides.
void for_each_run(const Shape& shape, std::initializer_list<Integers> strides,
                  FunctionRef<void(const StridedRun&)> body);

// Returns a new array in which every element is `value`. Nothing shares it, so it may be written to.
Array filled(Element element, Format declared, Shape shape, double value);
// The result has the shape and the declared format of `like`.
inline Array filled_like(const Array& like, double value, Element element) {
  return filled(element, like.declared(), like.shape(), value);
}

// Element (i, j, ...) is element `offset + i * strides[0] + j * strides[1] + ...` of `source`, which must be inside it.
Array strided_copy(const Array& source, Shape shape, const Integers& strides, int64_t offset = 0);
// Each shares the contents of `source` if only the shape changes.
Array expanded(const Array& source, const Shape& shape);
Array transposed(const Array& source, const Integers& permutation);
Array sliced(const Array& source, int axis, int64_t first, int64_t count);
// The other axes keep their order. `moved_axis(x, b, a)` undoes `moved_axis(x, a, b)`.
Array moved_axis(const Array& source, int from, int to);
Array concatenated(std::span<const Array> parts, int axis);
// Undoes `sliced`. Nothing else may share `whole`.
void insert_slice(const Array& part, int axis, int64_t first, Array& whole);

// Gathers the given positions along one axis. They must be inside the axis. A position of -1 stands for the one value
// of `fill`.
Array taken(const Array& source, int axis, std::span<const int64_t> positions, const Array& fill = {});

// Applies the operation elementwise, with broadcasting. Both operands must be floating-point, and the result is held
// and declared as `a` is.
Array combined(Binary operation, const Array& a, const Array& b);

// map_rows divides `source` and `result` into the same number of rows, and calls `body` to compute each row of the
// result from that row of the source. `body` sees both rows as f64.
using RowFunction = FunctionRef<void(int64_t row, std::span<const double> values, std::span<double> results)>;
void map_rows(const Array& source, int64_t rows, Array& result, RowFunction body);
// Applies an elementwise function, which is handed pieces of any length.
Array map_values(const Array& source, FunctionRef<void(std::span<const double>, std::span<double>)> body);

}  // namespace ulpscope::ops
