// Operators that make a tensor out of a description.

#include <algorithm>
#include <cmath>

#include "graph/ops/families.h"
#include "graph/ops/loops.h"

namespace ulpscope::ops {
namespace {

Results eval_shape(const Call& call) {
  const Shape& shape = call.input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = call.attributes().integer(name, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound("start", 0);
  const int64_t count = std::max<int64_t>(bound("end", rank) - start, 0);
  return only(Array::of(Format::i64, {count}, std::span(shape).subspan(start, count)));
}

Results eval_size(const Call& call) {
  return only(Array::scalar(Format::i64, static_cast<double>(call.input(0).size())));
}

Results eval_constant_of_shape(const Call& call) {
  const Attributes& attributes = call.attributes();
  const Array value = attributes.has("value") ? Array::from(attributes.tensor("value")) : Array::scalar(Format::f32, 0);
  return only(expanded(value.reshaped({}), call.input(0).integers()));
}

Results eval_eye_like(const Call& call) {
  const Array& x = call.input(0);
  require_rank(x, "the input", 2, 2);
  const Format format = call.attributes().has("dtype") ? call.attributes().format("dtype") : x.declared();
  const int64_t diagonal = call.attributes().integer("k", 0);
  const int64_t columns = x.shape()[1];
  std::vector<double> values(x.size());
  for (int64_t i = 0; i < x.size(); ++i) values[i] = i % columns - i / columns == diagonal ? 1 : 0;
  return only(Array::of(format, x.shape(), values));
}

Array integer_range(const Call& call) {
  const int64_t start = integer_argument(call, 0);
  const int64_t limit = integer_argument(call, 1);
  const int64_t delta = integer_argument(call, 2);
  // The arithmetic is unsigned, so that no distance overflows.
  const uint64_t distance = delta > 0 ? static_cast<uint64_t>(limit) - start : static_cast<uint64_t>(start) - limit;
  const uint64_t step = delta > 0 ? delta : 0 - static_cast<uint64_t>(delta);
  const uint64_t count = (delta > 0 ? start < limit : start > limit) ? (distance - 1) / step + 1 : 0;
  Array result(Element::i64, call.input(0).declared(), {static_cast<int64_t>(count)});
  const auto values = result.writable<int64_t>();
  for (uint64_t i = 0; i < count; ++i) values[i] = static_cast<int64_t>(start + i * delta);
  return result;
}

Results eval_range(const Call& call) {
  const double delta = number_argument(call, 2);
  require(delta != 0, "the step is zero.");
  if (!call.input(0).is_float()) return only(integer_range(call));
  const Format format = call.input(0).declared();
  const double start = number_argument(call, 0);
  // The length is part of the model's shapes, so it is worked out in the model's format: 0.3f / 0.1f is 3.
  const double length = std::ceil(round_to(round_to(number_argument(call, 1) - start, format) / delta, format));
  require(length <= kMaxElements, "the range would have {} elements.", length);
  Array result(Element::f64, format, {static_cast<int64_t>(std::max(length, 0.0))});
  const auto values = result.writable<double>();
  for (size_t i = 0; i < values.size(); ++i) values[i] = start + static_cast<double>(i) * delta;
  return only(result);
}

Results eval_one_hot(const Call& call) {
  const Array indices = call.input(0).as(Element::i64);
  const int64_t depth = call.input(1).as(Element::i64).reshaped({}).values<int64_t>()[0];
  require_shape(call.input(2), "the pair of values", {2});
  Shape shape = indices.shape();
  shape.push_back(depth);
  Array choices(Element::i64, Format::i64, shape);
  int64_t* next = choices.writable<int64_t>().data();
  for (const int64_t index : indices.values<int64_t>()) {
    for (int64_t i = 0; i < depth; ++i) *next++ = index == i || index == i - depth ? 1 : 0;
  }
  const Array result = taken(call.input(2), 0, choices.values<int64_t>()).reshaped(shape);
  return only(moved_axis(result, indices.rank(), axis_of(call, result.rank())));
}

Results eval_non_zero(const Call& call) {
  const Array& x = call.input(0);
  Integers coordinates;
  int64_t count = 0;
  for (int64_t i = 0; i < x.size(); ++i) {
    if (x.at(i) == 0) continue;
    ++count;
    for (const int64_t coordinate : unravel(i, x.shape())) coordinates.push_back(coordinate);
  }
  return only(transposed(Array::of(Format::i64, {count, x.rank()}, coordinates), {1, 0}));
}

using enum Role;
using enum Operands;

constexpr Operator kGeneratorRows[] = {
    Operator{.name = "Shape", .eval = eval_shape, .role = movement, .operands = stored, .attributes = "start end"}.in(
        Family::extent),
    Operator{"Size", eval_size, movement, stored}.in(Family::extent),
    {.name = "ConstantOfShape", .eval = eval_constant_of_shape, .role = movement, .attributes = "value"},
    Operator{"EyeLike", eval_eye_like, movement, stored, 1, 1, 1, "dtype k"}.in(Family::extent),
    {.name = "Range",
     .eval = eval_range,
     .role = arithmetic,
     .min_inputs = 3,
     .attributes = "stash_type",
     .settings = 0b111},
    Operator{.name = "OneHot",
             .eval = eval_one_hot,
             .role = movement,
             .min_inputs = 3,
             .attributes = "axis",
             .settings = 0b11}
        .along(-1),
    {"NonZero", eval_non_zero, decision, stored},
};

}  // namespace

std::span<const Operator> generator_operators() { return kGeneratorRows; }

}  // namespace ulpscope::ops
