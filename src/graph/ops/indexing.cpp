// Operators that read or write at positions which a tensor gives.

#include <algorithm>
#include <cstring>

#include "graph/ops/families.h"
#include "graph/ops/loops.h"
#include "graph/own_attributes.h"

namespace ulpscope::ops {
namespace {

// The rows that a tensor of indices selects, where the data is viewed as rows of equal length.
struct SelectedRows {
  Integers rows;
  int64_t row_length = 1;
  // The selected values have this shape.
  Shape shape;
};

const Array& indices_of(const Call& call) {
  const Array& indices = call.input(1);
  const int64_t lowest =
      flag_of(call, kNoNegativeIndices) && indices.size() > 0 ? std::ranges::min(indices.values<int64_t>()) : 0;
  require(lowest >= 0,
          "index {} is negative, and from iOS 17 Core ML leaves the result undefined. Add the extent to it.", lowest);
  return indices;
}

Results eval_gather(const Call& call) {
  const Array& x = call.input(0);
  const Array& indices = indices_of(call);
  const int axis = axis_of(call, x.rank());
  Integers positions = indices.integers();
  for (int64_t& position : positions) position = index_in(position, x.shape()[axis]);
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  return only(taken(x, axis, positions).reshaped(shape));
}

SelectedRows select_elements(const Call& call) {
  const Array& x = call.input(0);
  const Array& indices = indices_of(call);
  const int axis = axis_of(call, x.rank());
  require_rank(indices, "the indices", x.rank(), x.rank());
  for (int i = 0; i < x.rank(); ++i) {
    if (i != axis && indices.shape()[i] > x.shape()[i]) {
      fail("indices of shape {} reach outside data of shape {}.", shape_text(indices.shape()), shape_text(x.shape()));
    }
  }
  Integers strides = row_major_strides(x.shape());
  const int64_t stride = std::exchange(strides[axis], 0);
  SelectedRows selection{.rows = indices.integers(), .shape = indices.shape()};
  for_each_run(indices.shape(), {strides}, [&](const StridedRun& run) {
    for (int64_t i = 0; i < run.length; ++i) {
      int64_t& row = selection.rows[run.first + i];
      row = index_in(row, x.shape()[axis]) * stride + run.offsets[0] + i * run.steps[0];
    }
  });
  return selection;
}

// The last axis of the indices holds coordinates.
SelectedRows select_slices(const Call& call) {
  const Shape& data = call.input(0).shape();
  const Shape& shape = call.input(1).shape();
  const int rank = call.input(0).rank();
  const int64_t batch_axes = call.attributes().integer("batch_dims", 0);
  if (batch_axes < 0 || batch_axes >= std::ssize(shape) || batch_axes + shape.back() > rank ||
      !std::equal(shape.begin(), shape.begin() + batch_axes, data.begin())) {
    fail("indices of shape {} do not suit data of shape {} with {} batch axes.", shape_text(shape), shape_text(data),
         batch_axes);
  }
  const auto first = static_cast<int>(batch_axes);
  const auto last = static_cast<int>(batch_axes + shape.back());
  SelectedRows selection{.row_length = extent_of(data, last, rank), .shape = {shape.begin(), shape.end() - 1}};
  selection.rows = first_integers(element_count(selection.shape));
  const int64_t per_batch = extent_of(shape, first, static_cast<int>(shape.size()) - 1);
  const int64_t* coordinate = indices_of(call).values<int64_t>().data();
  for (int64_t& row : selection.rows) {
    row /= per_batch;
    for (int axis = first; axis < last; ++axis) row = row * data[axis] + index_in(*coordinate++, data[axis]);
  }
  selection.shape.insert(selection.shape.end(), data.begin() + last, data.end());
  return selection;
}

Results gather(const Array& x, const SelectedRows& selection) {
  if (selection.row_length == 0) return only(Array(x.element(), x.declared(), selection.shape));
  const Array rows = x.reshaped({x.size() / selection.row_length, selection.row_length});
  return only(taken(rows, 0, selection.rows).reshaped(selection.shape));
}

// Updates are applied in order, so the last of several to one place wins.
Results scatter(const Call& call, const SelectedRows& selection) {
  constexpr Binary kReductions[] = {Binary::add, Binary::multiply, Binary::maximum, Binary::minimum};
  const int reduction = choice_of(call, "reduction", {"none", "add", "mul", "max", "min"}) - 1;
  const Array& x = call.input(0);
  const Array& updates = call.input(2);
  require_same_kind(x, updates);
  require_shape(updates, "the updates", selection.shape);
  Array result(x.element(), x.declared(), x.shape());
  std::memcpy(result.writable_bytes(), x.bytes(), x.size() * bytes_of(x.element()));
  with_type(x.element(), [&]<typename T>(T) {
    // Integers are added and multiplied unsigned, to wrap around.
    using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    const T* update = updates.values<T>().data();
    for (const int64_t row : selection.rows) {
      for (T& value : result.writable<T>().subspan(row * selection.row_length, selection.row_length)) {
        value = reduction < 0   ? *update
                : reduction < 2 ? static_cast<T>(plain_arithmetic<Wrapping>(kReductions[reduction], value, *update))
                                : plain_arithmetic(kReductions[reduction], value, *update);
        ++update;
      }
    }
  });
  return only(result);
}

Results eval_gather_elements(const Call& call) { return gather(call.input(0), select_elements(call)); }
Results eval_gather_nd(const Call& call) { return gather(call.input(0), select_slices(call)); }
Results eval_scatter_elements(const Call& call) { return scatter(call, select_elements(call)); }
Results eval_scatter_nd(const Call& call) { return scatter(call, select_slices(call)); }

// Divides each sum by the number of its terms, which include the target's original value. Integers round down.
Results eval_scatter_mean(const Call& call) {
  require(call.node.opset >= 29, "reduction \"mean\" is not supported before opset 29.");
  Attributes adding = call.attributes();
  adding.set("reduction", std::string("add"));
  const auto sums = [&](Context& context, const Array& x, const Array& updates) {
    return context.apply(call.node.op->name, {x, call.input(1), updates}, adding);
  };
  const auto ones_like = [](const Array& x) {
    return expanded(Array::scalar(x.is_float() ? x.declared() : Format::i64, 1), x.shape());
  };
  const Array& x = call.input(0);
  Context exact;
  const Array counts = sums(exact, ones_like(x), ones_like(call.input(2)));
  if (x.is_float()) return only(call.context.apply("Div", {sums(call.context, x, call.input(2)), counts}));
  const Array totals = sums(exact, x.redeclared(Format::i64), call.input(2));
  const Array multiples = exact.apply("Sub", {totals, exact.apply("Mod", {totals, counts})});
  return only(exact.apply("Div", {multiples, counts}).redeclared(x.declared()));
}

Results eval_compress(const Call& call) {
  const Array x = call.attributes().has("axis") ? call.input(0) : call.input(0).reshaped({call.input(0).size()});
  const int axis = axis_of(call, x.rank());
  require_rank(call.input(1), "the condition", 1, 1);
  const auto keeps = call.input(1).values<int64_t>();
  Integers positions;
  for (int64_t i = 0; i < std::ssize(keeps); ++i) {
    if (keeps[i] != 0) positions.push_back(index_in(i, x.shape()[axis]));
  }
  return only(taken(x, axis, positions));
}

// Each sample of the batch has its own positions along `axis`.
Array taken_by_sample(const Array& x, int axis, FunctionRef<Integers(int64_t)> positions_of, const Shape& shape) {
  if (x.shape()[0] == 0) return {x.element(), x.declared(), shape};
  std::vector<Array> samples;
  samples.reserve(x.shape()[0]);
  for (int64_t i = 0; i < x.shape()[0]; ++i) samples.push_back(taken(sliced(x, 0, i, 1), axis, positions_of(i)));
  return concatenated(samples, 0);
}

Results eval_tensor_scatter(const Call& call) {
  const Array& cache = call.input(0);
  const int axis = axis_of(call, cache.rank());
  require(axis > 0, "axis 0 is the batch, and cannot be the sequence too.");
  const bool wraps = choice_of(call, "mode", {"linear", "circular"}) == 1;
  const Array both = concatenated(std::array{cache, call.input(1)}, axis);
  const int64_t room = cache.shape()[axis];
  const int64_t count = call.input(1).shape()[axis];
  if (call.has_input(2)) require_shape(call.input(2), "write_indices", {cache.shape()[0]});
  const auto positions_of = [&](int64_t sample) {
    const int64_t first = call.has_input(2) ? call.input(2).values<int64_t>()[sample] : 0;
    require(first >= 0 && (wraps ? 0 : first) <= room - count, "{} positions from {} do not fit a cache of {}.", count,
            first, room);
    Integers positions = first_integers(room);
    for (int64_t i = 0; i < count; ++i) positions[(first % room + i) % room] = room + i;
    return positions;
  };
  return only(taken_by_sample(both, axis, positions_of, cache.shape()));
}

Results eval_reverse_sequence(const Call& call) {
  require_rank(call.input(0), "the input", 2);
  const int64_t batch = call.attributes().integer("batch_axis", 1);
  const int64_t time = call.attributes().integer("time_axis", 0);
  require(std::min(batch, time) == 0 && std::max(batch, time) == 1,
          "batch_axis and time_axis must be 0 and 1, but are {} and {}.", batch, time);
  const Array x = moved_axis(call.input(0), static_cast<int>(batch), 0);
  require_shape(call.input(1), "the lengths", {x.shape()[0]});
  const auto positions_of = [&](int64_t sample) {
    const int64_t length = call.input(1).values<int64_t>()[sample];
    require(length >= 0 && length <= x.shape()[1], "a length of {} does not fit an axis of extent {}.", length,
            x.shape()[1]);
    Integers positions = first_integers(x.shape()[1]);
    std::reverse(positions.begin(), positions.begin() + length);
    return positions;
  };
  return only(moved_axis(taken_by_sample(x, 1, positions_of, x.shape()), 0, static_cast<int>(batch)));
}

using enum Role;
using enum Operands;

constexpr Operator kReducingElements =
    Operator{"ScatterElements", eval_scatter_elements, arithmetic, working, 3}.with(NoiseRule::scatter_sum);
constexpr Operator kReducingSlices =
    Operator{"ScatterND", eval_scatter_nd, arithmetic, working, 3}.with(NoiseRule::scatter_sum);

template <const Operator* kReducing>
const Operator* if_reducing(const Attributes& attributes) {
  static constexpr Operator kAveraging = {kReducing->name, eval_scatter_mean, composite, working, 3};
  const std::string_view reduction = attributes.text("reduction", "none");
  return reduction == "none" ? nullptr : reduction == "mean" ? &kAveraging : kReducing;
}

constexpr Operator kIndexingRows[] = {
    Operator{"Gather", eval_gather, movement, stored, 2, 2, 1, "axis"}.in(Family::rearrangement),
    {"GatherElements", eval_gather_elements, movement, stored, 2, 2, 1, "axis"},
    {"Compress", eval_compress, movement, stored, 2, 2, 1, "axis"},
    {"ReverseSequence", eval_reverse_sequence, movement, stored, 2, 2, 1, "batch_axis time_axis"},
    Operator{"TensorScatter", eval_tensor_scatter, movement, working, 2, 3, 1, "axis mode"}.along(-2),
    {"GatherND", eval_gather_nd, movement, stored, 2, 2, 1, "batch_dims"},
    {"ScatterElements", eval_scatter_elements, movement, working, 3, 3, 1, "axis reduction", /*settings=*/0,
     if_reducing<&kReducingElements>},
    {"ScatterND", eval_scatter_nd, movement, working, 3, 3, 1, "reduction", /*settings=*/0,
     if_reducing<&kReducingSlices>},
};

}  // namespace

std::span<const Operator> indexing_operators() { return kIndexingRows; }

}  // namespace ulpscope::ops
