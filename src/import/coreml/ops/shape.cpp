// Operations that rearrange, join, cut or make tensors.

#include <algorithm>

#include "base/error.h"
#include "import/coreml/ops/families.h"

namespace ulpscope::coreml {
namespace {

ValueId as_i64(const Parameters& in, Emitter& out, std::string_view name) {
  return out.cast(in.value(name), Format::i64);
}

// A zero copies an extent of x. Where the ranks differ they align from the right, and a zero beyond x's axes is 1.
Values reshape(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const ValueId x = in.value("x");
  ValueId wanted = as_i64(in, out, "shape");
  const bool is_known = out.known(wanted) != nullptr;
  if (!is_known && !in.results[0].has_rank) return {out.op("Reshape", {x, wanted})};
  if (!is_known || std::ranges::count(in.integers("shape"), 0) != 0) {
    const auto rank = std::ssize(in.results[0].shape);
    const ValueId aligned = out.slice(out.concat({out.integers(Integers(rank, 1)), out.shape(x)}), 0, -rank);
    wanted = out.op("Where", {out.op("Equal", {wanted, out.integer(0)}), aligned, wanted});
  }
  return {out.reshape(x, wanted)};
}

Values reshape_like(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const Values references = in.values("ref_tensors");
  const auto setting = [&](std::string_view name, size_t index) {
    const Values all = in.values(name);
    const Tensor* known = all.size() == references.size() ? out.known(all[index]) : nullptr;
    if (known == nullptr || known->size() != 1) fail("{} must be a constant for each reference.", name);
    Integers value(1);
    known->read(0, value);
    return value.front();
  };
  Values parts;
  for (size_t i = 0; i < references.size(); ++i) {
    const int64_t end = setting("ends", i);
    parts.push_back(
        out.slice(out.shape(references[i]), 0, setting("begins", i), setting("end_masks", i) != 0 ? INT64_MAX : end));
  }
  return {out.reshape(in.value("x"), out.concat(parts))};
}

Values flatten2d(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("Flatten", {in.value("x")}, "axis", in.integer("axis", 1))};
}

Values transpose(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  Integers order = in.integers("perm");
  for (int64_t& axis : order) axis = axis_within(axis, std::ssize(order));
  return {out.op("Transpose", {in.value("x")}, {{"perm", order}})};
}

Values expand_dims(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.unsqueeze(in.value("x"), in.integers("axes"))};
}

// A listed axis whose extent is not 1 is left alone. An axis with a free extent is also left alone, unless the result
// is declared without it.
Values squeeze(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const Shape shape = in.shape("x");
  Integers axes;
  Integers free;
  for (const int64_t axis : in.integers("axes", axes_from(0, std::ssize(shape)))) {
    const int64_t extent = shape[axis_within(axis, std::ssize(shape))];
    if (extent == 1 || extent == kFree) (extent == 1 ? axes : free).push_back(axis);
  }
  if (in.results[0].shape.size() + axes.size() < shape.size()) axes.insert(axes.end(), free.begin(), free.end());
  return {axes.empty() ? in.value("x") : out.squeeze(in.value("x"), axes)};
}

Values reverse(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.reversed(in.value("x"), in.integers("axes", axes_from(0, in.rank("x"))))};
}

Values tile(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("Tile", {in.value("x"), as_i64(in, out, "reps")})};
}

ValueId stacked(const Parameters& in, Emitter& out, int64_t axis) {
  Values parts = in.values("values");
  for (ValueId& part : parts) part = out.unsqueeze(part, {axis});
  return out.concat(parts, axis);
}

Values stack(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {stacked(in, out, in.integer("axis"))};
}

Values concat(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const Values parts = in.values("values");
  const int64_t rank = in.rank("values");
  const int64_t axis = axis_within(in.integer("axis"), std::max<int64_t>(rank, 1));
  const bool interleaves = in.flag("interleave");
  if (rank == 0) return {stacked(in, out, 0)};
  if (!interleaves) return {out.concat(parts, axis)};
  Integers factors(rank, 1);
  factors[axis] = std::ssize(parts);
  return {out.reshape(stacked(in, out, axis + 1), out.op("Mul", {out.shape(parts[0]), out.integers(factors)}))};
}

Values split(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const int64_t parts = in.integer("num_splits", std::ssize(in.results));
  require(parts == std::ssize(in.results), "it declares {} results, but has {}.", in.results.size(), parts);
  Attributes attributes = {{"axis", in.integer("axis")}};
  if (!in.has("split_sizes")) attributes.set("num_outputs", parts);
  const ValueId lengths = in.has("split_sizes") ? as_i64(in, out, "split_sizes") : kNoValue;
  return out.ops("Split", {in.value("x"), lengths}, parts, attributes);
}

Values band_part(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  ValueId x = in.value("x");
  if (const int64_t lower = in.integer("lower", -1); lower >= 0) x = out.op("Trilu", {x, out.integer(-lower)});
  if (const int64_t upper = in.integer("upper", -1); upper >= 0)
    x = out.op("Trilu", {x, out.integer(upper)}, "upper", 0);
  return {x};
}

Values shape_of(const Parameters& in, Emitter& out, std::string_view /*op*/) { return {out.shape(in.value("x"))}; }

Values fill(const Parameters& in, Emitter& out, std::string_view like) {
  const ValueId value = in.has("value") ? in.value("value") : out.cast(out.integer(0), in.results[0].format);
  return {out.op("Expand", {value, like.empty() ? as_i64(in, out, "shape") : out.shape(in.value(like))})};
}

Values range_1d(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("Range", {in.value("start"), in.value("end"), in.value("step")})};
}

constexpr Operation kShapeRows[] = {
    {"band_part", band_part},
    {"concat", concat},
    {"expand_dims", expand_dims},
    {"fill", fill},
    {"fill_like", fill, "ref_tensor"},
    {"flatten2d", flatten2d},
    {"range_1d", range_1d},
    {"reshape", reshape},
    {"reshape_like", reshape_like},
    {"reverse", reverse},
    {"shape", shape_of},
    {"split", split},
    {"squeeze", squeeze},
    {"stack", stack},
    {"tile", tile},
    {"transpose", transpose},
};

}  // namespace

std::span<const Operation> shape_operations() { return kShapeRows; }

}  // namespace ulpscope::coreml
