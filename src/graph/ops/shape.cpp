// Operators that pass their values on, under another shape or in another order.

#include <algorithm>

#include "graph/ops/families.h"
#include "graph/ops/loops.h"
#include "graph/own_attributes.h"

namespace ulpscope::ops {
namespace {

Results eval_identity(const Call& call) { return only(call.input(0)); }

// Guard describes the operands of an If.
Results eval_if(const Call& call) {
  const size_t count = call.node.outputs.size();
  const bool holds = number_argument(call, 0) != 0;
  if (!holds && call.attributes().has(kErrorIfFalse)) fail("{}", call.attributes().text(kErrorIfFalse, ""));
  const size_t first = holds ? 1 : 1 + count;
  Results results(count);
  for (size_t i = 0; i < count; ++i) results[i] = call.input(first + i);
  return results;
}

Results eval_dropout(const Call& call) {
  const bool training = call.has_input(2) && number_argument(call, 2) != 0;
  require(!training || (call.has_input(1) && number_argument(call, 1) == 0),
          "training_mode is not supported, because its results are random. Export the model in eval mode.");
  if (!call.wants_output(1)) return only(call.input(0));
  return {call.input(0), expanded(Array::scalar(Format::boolean, 1), call.input(0).shape())};
}

Results eval_reshape(const Call& call) {
  const Array& x = call.input(0);
  const Integers wanted = call.input(1).integers();
  const auto refuse = [&] { fail("shape {} cannot become {}.", shape_text(x.shape()), shape_text(wanted)); };
  Shape shape = wanted;
  const bool zero_copies = !flag_of(call, "allowzero");
  int64_t* inferred = nullptr;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 0 && zero_copies) {
      if (i >= x.shape().size()) refuse();
      shape[i] = x.shape()[i];
    } else if (shape[i] < 0) {
      if (shape[i] != -1 || inferred != nullptr) refuse();
      inferred = &shape[i];
      shape[i] = 1;
    }
  }
  if (inferred != nullptr) {
    const int64_t known = element_count(shape);
    if (known == 0 || x.size() % known != 0) refuse();
    *inferred = x.size() / known;
  }
  return only(x.reshaped(shape));
}

Results eval_flatten(const Call& call) {
  const Array& x = call.input(0);
  const int axis = call.node.axis() == x.rank() ? x.rank() : axis_of(call, x.rank());
  return only(x.reshaped({extent_of(x.shape(), 0, axis), extent_of(x.shape(), axis, x.rank())}));
}

Results eval_squeeze(const Call& call) {
  const Array& x = call.input(0);
  const Integers axes = axes_in(list_argument(call, 1, "axes"), x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t extent = x.shape()[axis];
    const bool dropped = axes.empty() ? extent == 1 : std::ranges::count(axes, axis) > 0;
    if (dropped && extent != 1) fail("axis {} of shape {} does not have extent 1.", axis, shape_text(x.shape()));
    if (!dropped) shape.push_back(extent);
  }
  return only(x.reshaped(shape));
}

Results eval_unsqueeze(const Call& call) {
  const Array& x = call.input(0);
  const Integers listed = list_argument(call, 1, "axes");
  require(std::ssize(listed) <= kMaxRank, "{} axes are added, and the limit is {}.", listed.size(), kMaxRank);
  Shape shape(x.rank() + listed.size(), 0);
  for (const int64_t axis : axes_in(listed, static_cast<int>(shape.size()))) shape[axis] = 1;
  auto next = x.shape().begin();
  for (int64_t& extent : shape) {
    if (extent == 0) extent = *next++;
  }
  return only(x.reshaped(shape));
}

Results eval_transpose(const Call& call) {
  const Array& x = call.input(0);
  Integers permutation = axes_in(call.attributes().integers("perm"), x.rank());
  if (permutation.empty()) {
    permutation = first_integers(x.rank());
    std::ranges::reverse(permutation);
  }
  if (std::ssize(permutation) != x.rank()) {
    fail("perm {} does not suit shape {}.", shape_text(permutation), shape_text(x.shape()));
  }
  return only(transposed(x, permutation));
}

Results eval_expand(const Call& call) {
  return only(expanded(call.input(0), broadcast_shape(call.input(0).shape(), call.input(1).integers())));
}

Results eval_tile(const Call& call) {
  Array x = call.input(0);
  require_shape(call.input(1), "the list of repeats", {x.rank()});
  const Integers repeats = call.input(1).integers();
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    Shape shape = x.shape();
    const int64_t inner = extent_of(shape, axis, x.rank());
    shape[axis] = checked_product(shape[axis], repeats[axis]);
    x = strided_copy(x, {extent_of(shape, 0, axis), repeats[axis], inner}, {inner, 0, 1}).reshaped(shape);
  }
  return only(x);
}

int64_t block_size(const Call& call) {
  require_rank(call.input(0), "the input", 4, 4);
  const int64_t block = call.attributes().integer("blocksize");
  require(block > 0, "blocksize must be positive, but is {}.", block);
  return block;
}

Results eval_depth_to_space(const Call& call) {
  const int64_t block = block_size(call);
  const Array& x = call.input(0);
  const Shape& s = x.shape();
  const int64_t depth = s[1] / block / block;
  require(depth * block * block == s[1], "{} channels do not make blocks of {} by {}.", s[1], block, block);
  const Array blocks = choice_of(call, "mode", {"DCR", "CRD"}) == 0
                           ? transposed(x.reshaped({s[0], block, block, depth, s[2], s[3]}), {0, 3, 4, 1, 5, 2})
                           : transposed(x.reshaped({s[0], depth, block, block, s[2], s[3]}), {0, 1, 4, 2, 5, 3});
  return only(blocks.reshaped({s[0], depth, s[2] * block, s[3] * block}));
}

Results eval_space_to_depth(const Call& call) {
  const int64_t block = block_size(call);
  const Array& x = call.input(0);
  const Shape& s = x.shape();
  require(s[2] % block == 0 && s[3] % block == 0, "an image of {} by {} does not divide into blocks of {}.", s[2], s[3],
          block);
  const Array blocks = transposed(
      x.reshaped({s[0], s[1], s[2] / block, block, s[3] / block, block}),
      choice_of(call, "mode", {"DCR", "CRD"}) == 0 ? Integers{0, 3, 5, 1, 2, 4} : Integers{0, 1, 3, 5, 2, 4});
  return only(blocks.reshaped({s[0], s[1] * block * block, s[2] / block, s[3] / block}));
}

using enum Role;
using enum Operands;

constexpr Operator kShapeRows[] = {
    Operator{"Identity", eval_identity, movement, stored}.in(Family::rearrangement),
    {"If", eval_if, movement, stored, 1, kAnyCount, kAnyCount},
    {"Dropout", eval_dropout, movement, stored, 1, 3, 2, "ratio seed", /*settings=*/0b10},
    Operator{"Reshape", eval_reshape, movement, stored, 2, 2, 1, "allowzero"}.in(Family::rearrangement),
    Operator{"Flatten", eval_flatten, movement, stored, 1, 1, 1, "axis"}.in(Family::rearrangement).along(1),
    Operator{"Squeeze", eval_squeeze, movement, stored, 1, 2, 1, "axes"}.in(Family::rearrangement),
    Operator{"Unsqueeze", eval_unsqueeze, movement, stored, 1, 2, 1, "axes"}.in(Family::rearrangement),
    Operator{"Transpose", eval_transpose, movement, stored, 1, 1, 1, "perm"}.in(Family::rearrangement),
    Operator{"Expand", eval_expand, movement, stored, 2}.in(Family::rearrangement),
    Operator{"Tile", eval_tile, movement, stored, 2}.in(Family::rearrangement),
    {"DepthToSpace", eval_depth_to_space, movement, stored, 1, 1, 1, "blocksize mode"},
    {"SpaceToDepth", eval_space_to_depth, movement, stored, 1, 1, 1, "blocksize mode"},
};

}  // namespace

std::span<const Operator> shape_operators() { return kShapeRows; }

}  // namespace ulpscope::ops
