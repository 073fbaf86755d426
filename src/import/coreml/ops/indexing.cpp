// Slices, and operations that read or write at positions which a tensor gives.

#include <algorithm>

#include "base/error.h"
#include "graph/own_attributes.h"
#include "import/coreml/ops/families.h"

namespace ulpscope::coreml {
namespace {

constexpr int kFirstOpsetWithoutWrapping = 7;

// Takes a Python slice along each axis of x, which has the shape of the parameter "x". An axis that is to be squeezed
// keeps an extent of 1.
ValueId python_slice(const Parameters& in, Emitter& out, ValueId x) {
  const int64_t rank = in.rank("x");
  const auto for_each_axis = [&](std::string_view name, int64_t fallback) {
    Integers values = in.integers(name, Integers(rank, fallback));
    require(std::ssize(values) == rank, "{} must be {} values, but is {}.", name, rank, shape_text(values));
    return values;
  };
  Integers steps = for_each_axis("stride", 1);
  const Integers squeezed = for_each_axis("squeeze_mask", 0);
  const Integers open_begins = for_each_axis("begin_mask", 0);
  Integers open_ends = for_each_axis("end_mask", 0);
  Integers firsts(rank);
  Integers lasts(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    // A step this long takes one element.
    if (squeezed[axis] != 0) steps[axis] = INT32_MAX;
    open_ends[axis] |= squeezed[axis];
    firsts[axis] = steps[axis] > 0 ? 0 : -1;
    lasts[axis] = steps[axis] > 0 ? INT64_MAX : INT64_MIN;
  }
  const auto bound = [&](std::string_view name, const Integers& is_open, const Integers& limits) {
    const ValueId mask = out.cast(out.integers(is_open), Format::boolean);
    return out.op("Where", {mask, out.integers(limits), out.cast(in.value(name), Format::i64)});
  };
  return out.op("Slice", {x, bound("begin", open_begins, firsts), bound("end", open_ends, lasts),
                          out.integers(axes_from(0, rank)), out.integers(steps)});
}

Values slice_by_index(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const ValueId part = python_slice(in, out, in.value("x"));
  const Integers squeezed = in.integers("squeeze_mask", {});
  Integers axes;
  for (int64_t axis = 0; axis < std::ssize(squeezed); ++axis) {
    if (squeezed[axis] != 0) axes.push_back(axis);
  }
  return {axes.empty() ? part : out.squeeze(part, axes)};
}

Values slice_by_size(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const ValueId x = in.value("x");
  const ValueId zero = out.integer(0);
  const ValueId given = out.cast(in.value("begin"), Format::i64);
  const ValueId size = out.cast(in.value("size"), Format::i64);
  const ValueId begin = out.op("Where", {out.op("Less", {given, zero}), out.op("Add", {given, out.shape(x)}), given});
  const ValueId end = out.op("Where", {out.op("Less", {size, zero}), out.shape(x), out.op("Add", {begin, size})});
  return {out.op("Slice", {x, begin, end})};
}

// Slicing a tensor of the elements' own positions tells where the update goes.
Values slice_update(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const ValueId x = in.value("x");
  const ValueId positions = python_slice(in, out, out.reshape(out.count_to(out.op("Size", {x})), out.shape(x)));
  const auto flat = [&](ValueId value) { return out.reshape(value, {-1}); };
  return {out.reshape(out.op("ScatterElements", {flat(x), flat(positions), flat(in.value("update"))}), out.shape(x))};
}

// An index outside the axis is an error whether or not the program asks for it to be checked.
Attributes index_attributes(const Parameters& in) {
  in.ignore({"validate_indices"});
  Attributes attributes;
  if (in.opset() >= kFirstOpsetWithoutWrapping) attributes.set(kNoNegativeIndices, int64_t{1});
  return attributes;
}

// Returns the permutation that moves one axis to another place, and keeps the order of the rest.
Integers moving(int64_t from, int64_t to, int64_t rank) {
  Integers order = axes_from(0, rank);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return order;
}

Values gather_in_batches(const Parameters& in, Emitter& out, int64_t batch_axes) {
  const int64_t rank = in.rank("x");
  const int64_t axis = axis_within(in.integer("axis", 0), rank);
  const int64_t own_axes = in.rank("indices") - batch_axes;
  require(batch_axes > 0 && batch_axes <= axis && own_axes >= 0, "batch_dims cannot be {} here.", batch_axes);
  Attributes attributes = index_attributes(in);
  attributes.set("batch_dims", batch_axes);
  const ValueId x = out.transpose(in.value("x"), moving(axis, batch_axes, rank));
  const ValueId indices = out.unsqueeze(out.cast(in.value("indices"), Format::i64), {-1});
  // The result has the indices' axes before those of x that lie between the batch and `axis`.
  Integers order = axes_from(0, rank - 1 + own_axes);
  std::rotate(order.begin() + batch_axes, order.begin() + batch_axes + own_axes, order.begin() + axis + own_axes);
  return {out.transpose(out.op("GatherND", {x, indices}, attributes), order)};
}

ValueId indices_of(const Parameters& in, Emitter& out, std::string_view op) {
  const ValueId indices = in.value("indices");
  return out.format(indices) == Format::i32 && !op.ends_with("ND") ? indices : out.cast(indices, Format::i64);
}

Values gather(const Parameters& in, Emitter& out, std::string_view op) {
  const int64_t batch_axes = in.integer("batch_dims", 0);
  if (op == "Gather" && batch_axes != 0) return gather_in_batches(in, out, batch_axes);
  Attributes attributes = index_attributes(in);
  attributes.set(op == "GatherND" ? "batch_dims" : "axis", op == "GatherND" ? batch_axes : in.integer("axis", 0));
  return {out.op(op, {in.value("x"), indices_of(in, out, op)}, attributes)};
}

ValueId scatter_with(const Parameters& in, Emitter& out, std::string_view op, Values operands) {
  std::string_view mode = in.choice("mode", {"add", "update", "sub", "mul", "div", "max", "min"});
  if (mode == "sub" || mode == "div") {
    require(mode == "sub" || is_float(out.format(operands[2])), "mode \"div\" is not supported for integers.");
    operands[2] = out.op(mode == "sub" ? "Neg" : "Reciprocal", {operands[2]});
    mode = mode == "sub" ? "add" : "mul";
  }
  Attributes attributes = index_attributes(in);
  if (mode != "update") attributes.set("reduction", std::string(mode));
  if (op == "ScatterElements") attributes.set("axis", in.integer("axis", 0));
  return out.op(op, operands, attributes);
}

Values scatter_at(const Parameters& in, Emitter& out, std::string_view op) {
  return {scatter_with(in, out, op, {in.value("data"), indices_of(in, out, op), in.value("updates")})};
}

Values scatter(const Parameters& in, Emitter& out, std::string_view op) {
  const int64_t rank = in.rank("data");
  const Integers order = moving(axis_within(in.integer("axis", 0), rank), 0, rank);
  const Values operands = {out.transpose(in.value("data"), order), out.unsqueeze(indices_of(in, out, op), {-1}),
                           out.transpose(in.value("updates"), order)};
  return {out.transpose(scatter_with(in, out, op, operands), inverse_of(order))};
}

// Reshapes a vector to run along one axis of a tensor of this rank.
ValueId along(Emitter& out, ValueId vector, int64_t axis, int64_t rank) {
  Integers shape(rank, 1);
  shape[axis_within(axis, rank)] = -1;
  return out.reshape(vector, shape);
}

Values one_hot(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const int64_t axis = in.integer("axis", -1);
  const ValueId classes = out.count_to(out.cast(in.value("one_hot_vector_size"), Format::i64));
  const ValueId is_hot = out.op("Equal", {out.unsqueeze(out.cast(in.value("indices"), Format::i64), {axis}),
                                          along(out, classes, axis, in.rank("indices") + 1)});
  const auto given_or = [&](std::string_view name, int64_t fallback) {
    return out.cast(in.has(name) ? in.value(name) : out.integer(fallback), in.results[0].format);
  };
  return {out.op("Where", {is_hot, given_or("on_value", 1), given_or("off_value", 0)})};
}

Values non_zero(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.transpose(out.op("NonZero", {in.value("x")}), {1, 0})};
}

Values reverse_sequence(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const ValueId x = in.value("x");
  const int64_t axis = in.integer("seq_axis", 0);
  const ValueId times = along(out, out.count_to(out.extent(x, axis)), axis, in.rank("x"));
  const ValueId lengths =
      along(out, out.cast(in.value("lengths"), Format::i64), in.integer("batch_axis", 0), in.rank("x"));
  const ValueId mirrored = out.op("Sub", {out.op("Sub", {lengths, out.integer(1)}), times});
  const ValueId sources = out.op("Where", {out.op("Less", {times, lengths}), mirrored, times});
  return {out.op("GatherElements", {x, out.op("Expand", {sources, out.shape(x)})}, "axis", axis)};
}

constexpr Operation kIndexingRows[] = {
    {"gather", gather, "Gather"},
    {"gather_along_axis", gather, "GatherElements"},
    {"gather_nd", gather, "GatherND"},
    {"non_zero", non_zero},
    {"one_hot", one_hot},
    {"reverse_sequence", reverse_sequence},
    {"scatter", scatter, "ScatterND"},
    {"scatter_along_axis", scatter_at, "ScatterElements"},
    {"scatter_nd", scatter_at, "ScatterND"},
    {"slice_by_index", slice_by_index},
    {"slice_by_size", slice_by_size},
    {"slice_update", slice_update},
};

}  // namespace

std::span<const Operation> indexing_operations() { return kIndexingRows; }

}  // namespace ulpscope::coreml
