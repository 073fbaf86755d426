// Matrix products.

#include "graph/ops/matrix.h"

#include <cstring>
#include <map>

#include "base/parallel.h"
#include "graph/ops/families.h"
#include "graph/ops/loops.h"
#include "graph/own_attributes.h"

namespace ulpscope::ops {

Matrix matrix_in(const Array& array, int64_t offset, int64_t rows, int64_t columns) {
  if (array.element() == Element::f32) return {array.values<float>().data() + offset, rows, columns};
  return {array.values<double>().data() + offset, rows, columns};
}

Product product_in(Array& array, int64_t offset, int64_t columns, bool accumulate) {
  if (array.element() == Element::f32) return {array.writable<float>().data() + offset, columns, accumulate};
  return {array.writable<double>().data() + offset, columns, accumulate};
}

int summed_axis(const Node& node, int rank) {
  return rank - (rank > 1 && node.attributes.integer("transA", 0) != 0 ? 2 : 1);
}

namespace {

[[noreturn]] void fail_shapes(const Call& call) {
  fail("shapes {} and {} cannot be multiplied.", shape_text(call.input(0).shape()), shape_text(call.input(1).shape()));
}

// The product is exact, except that it wraps around on overflow.
void multiply_integers(const int64_t* a, const int64_t* b, int64_t rows, int64_t depth, int64_t columns, int64_t* c) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      uint64_t sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += static_cast<uint64_t>(a[i * depth + k]) * b[k * columns + j];
      c[i * columns + j] = static_cast<int64_t>(sum);
    }
  }
}

// Multiplies by a matrix of weights, which is [depth, columns], or [columns, depth] if `transposes` is set. An encoded
// matrix is decoded a panel of columns at a time, and each panel is still in the cache when it is packed.
void multiply_by_weights(const Call& call, const Matrix& a, const Array& weights, bool transposes, Array& result,
                         bool accumulate) {
  constexpr int64_t kPanelWidth = 384;
  const int axis = transposes ? 0 : 1;
  const int64_t columns = weights.shape()[axis];
  parallel_for(columns, weights.source() != nullptr ? kPanelWidth : columns, [&](int64_t begin, int64_t end) {
    const Array panel = sliced(weights, axis, begin, end - begin);
    const Matrix b = matrix_in(panel, 0, panel.shape()[0], panel.shape()[1]);
    call.context.multiply(a, transposes ? b.transposed() : b, product_in(result, begin, columns, accumulate));
  });
}

// Returns which of an operand's matrices each product of the batch uses.
Integers batch_members(const Shape& own, const Shape& batch) {
  return expanded(Array::of(Format::i64, own, first_integers(element_count(own))), batch).integers();
}

Results eval_matmul(const Call& call) {
  const Array& a = call.input(0);
  const Array& b = call.input(1);
  require_same_kind(a, b);
  if (a.rank() == 0 || b.rank() == 0) fail_shapes(call);
  const int64_t depth = a.shape().back();
  if (b.shape()[std::max(b.rank() - 2, 0)] != depth) fail_shapes(call);
  int64_t rows = a.rank() > 1 ? a.shape()[a.rank() - 2] : 1;
  const int64_t columns = b.rank() > 1 ? b.shape().back() : 1;
  const Shape a_batch(a.shape().begin(), a.shape().begin() + std::max(a.rank() - 2, 0));
  const Shape b_batch(b.shape().begin(), b.shape().begin() + std::max(b.rank() - 2, 0));
  const Shape batch = broadcast_shape(a_batch, b_batch);
  Shape shape = batch;
  if (a.rank() > 1) shape.push_back(rows);
  if (b.rank() > 1) shape.push_back(columns);
  Array result(a.is_float() ? call.context.working() : Element::i64, a.declared(), shape);
  if (result.size() == 0) return only(result);

  if (b.source() != nullptr && b.rank() == 2) {
    multiply_by_weights(call, matrix_in(a, 0, a.size() / depth, depth), b, false, result, false);
    return only(result);
  }
  Integers from_a = {0};
  Integers from_b = {0};
  if (element_count(b_batch) == 1) {
    // With one B, the whole batch is one tall product.
    rows *= element_count(batch);
  } else {
    from_a = batch_members(a_batch, batch);
    from_b = batch_members(b_batch, batch);
  }
  parallel_for_each(std::ssize(from_a), [&](int64_t i) {
    const int64_t a_first = from_a[i] * rows * depth;
    const int64_t b_first = from_b[i] * depth * columns;
    if (a.is_float()) {
      call.context.multiply(matrix_in(a, a_first, rows, depth), matrix_in(b, b_first, depth, columns),
                            product_in(result, i * rows * columns, columns));
    } else {
      multiply_integers(a.values<int64_t>().data() + a_first, b.values<int64_t>().data() + b_first, rows, depth,
                        columns, result.writable<int64_t>().data() + i * rows * columns);
    }
  });
  return only(result);
}

// From opset 29, A may have any rank, and all but its summed axis then count as rows. Sets `shape` to those axes.
Matrix gemm_rows(const Call& call, Array& a, Shape& shape) {
  if (a.rank() == 0 || (a.rank() != 2 && call.node.opset < 29)) fail_shapes(call);
  const bool transposes = flag_of(call, "transA");
  if (transposes && a.rank() == 2) {
    shape = {a.shape()[1]};
    return matrix_in(a, 0, a.shape()[0], a.shape()[1]).transposed();
  }
  if (transposes && a.rank() > 2) a = moved_axis(a, a.rank() - 2, a.rank() - 1);
  shape.assign(a.shape().begin(), a.shape().end() - 1);
  return matrix_in(a, 0, element_count(shape), a.shape().back());
}

Array scaled(const Array& array, double factor) {
  return factor == 1 ? array : combined(Binary::multiply, array, Array::scalar(array.declared(), factor));
}

Results eval_gemm(const Call& call) {
  Array rows = float_input(call, 0);
  Shape shape;
  const Matrix a = gemm_rows(call, rows, shape);
  const Array& weights = float_input(call, 1);
  const bool transposes = flag_of(call, "transB");
  if (weights.rank() != 2 || a.columns != weights.shape()[transposes ? 1 : 0]) fail_shapes(call);
  shape.push_back(weights.shape()[transposes ? 0 : 1]);
  const double alpha = call.attributes().number("alpha", 1);
  const double beta = call.attributes().number("beta", 1);
  Array result(call.context.working(), call.input(0).declared(), shape);
  Array addend;
  // As in BLAS, C is not read when beta is zero.
  if (call.has_input(2) && beta != 0) {
    addend = expanded(scaled(float_input(call, 2).as(result.element()), beta), result.shape());
  }
  const bool accumulate = addend && alpha == 1;
  if (accumulate) std::memcpy(result.writable_bytes(), addend.bytes(), result.size() * bytes_of(result.element()));
  multiply_by_weights(call, a, weights, transposes, result, accumulate);
  result = scaled(result, alpha);
  return only(addend && !accumulate ? combined(Binary::add, result, addend) : result);
}

// Each group multiplies all the rows that chose it at once.
Results eval_grouped_matmul(const Call& call) {
  const Array& x = float_input(call, 0);
  const Array& weights = float_input(call, 1);
  const Array& choices = call.input(2);
  require_rank(x, "the input", 2, 2);
  require_rank(weights, "the weights", 3, 3);
  require_rank(choices, "the indices", 2, 2);
  const int64_t slots = choices.shape()[1];
  require_shape(choices, "the indices", {x.shape()[0], slots});
  const Shape matrix(weights.shape().begin() + 1, weights.shape().end());
  const int64_t transposes = flag_of(call, "transB") ? 1 : 0;
  const int64_t groups = weights.shape()[0];
  const int64_t columns = matrix[1 - transposes];
  if (matrix[transposes] != x.shape()[1]) fail_shapes(call);
  if (call.has_input(3)) require_shape(call.input(3), "the bias", {groups, columns});

  std::map<int64_t, Integers> members;
  for (int64_t i = 0; i < choices.size(); ++i) {
    const int64_t group = choices.values<int64_t>()[i];
    if (group < 0 || group >= groups) fail("index {} is outside the {} groups.", group, groups);
    members[group].push_back(i);
  }
  std::vector<Array> parts = {Array(call.context.working(), x.declared(), {0, columns})};
  Integers places(choices.size());
  int64_t place = 0;
  for (auto& [group, rows] : members) {
    for (int64_t& row : rows) {
      places[row] = place++;
      row /= slots;
    }
    std::vector<Array> operands = {taken(x, 0, rows), sliced(weights, 0, group, 1).reshaped(matrix)};
    if (call.has_input(3)) operands.push_back(sliced(call.input(3), 0, group, 1));
    parts.push_back(call.context.apply("Gemm", std::move(operands), {{"transB", transposes}}));
  }
  return only(taken(concatenated(parts, 0), 0, places).reshaped({x.shape()[0], slots, columns}));
}

constexpr Operator kResampling =
    Operator{"MatMul", eval_matmul, Role::arithmetic, Operands::stored, 2}.with(NoiseRule::resampling);

const Operator* if_resampling(const Attributes& attributes) {
  return attributes.has(kResamples) ? &kResampling : nullptr;
}

constexpr Operator kMatrixRows[] = {
    {"GroupedMatMul", eval_grouped_matmul, Role::composite, Operands::stored, 3, 4, 1, "transB"},
    Operator{"MatMul", eval_matmul, Role::arithmetic, Operands::stored, 2, 2, 1, "", 0, if_resampling}
        .in(Family::product)
        .with(NoiseRule::sum),
    Operator{"Gemm", eval_gemm, Role::arithmetic, Operands::stored, 2, 3, 1, "alpha beta transA transB"}
        .in(Family::product)
        .with(NoiseRule::sum),
};

}  // namespace

std::span<const Operator> matrix_operators() { return kMatrixRows; }

}  // namespace ulpscope::ops
