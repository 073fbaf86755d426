// Softmax and the norms.

#include <algorithm>

#include "base/error.h"
#include "import/coreml/ops/families.h"

namespace ulpscope::coreml {
namespace {

Values softmax(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("Softmax", {in.value("x")}, "axis", in.integer("axis", -1))};
}

Attributes norm_attributes(const Parameters& in) { return {{"epsilon", in.number("epsilon", 1e-5F)}}; }

// The graph's norm runs over the last axes, so any other axes are moved there and back.
Values layer_norm(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const int64_t rank = in.rank("x");
  std::vector<bool> is_normalised(rank);
  for (const int64_t axis : in.integers("axes", axes_from(0, rank))) is_normalised[axis_within(axis, rank)] = true;
  Integers order;
  for (const bool wanted : {false, true}) {
    for (int64_t axis = 0; axis < rank; ++axis) {
      if (is_normalised[axis] == wanted) order.push_back(axis);
    }
  }
  const int64_t first = std::ranges::count(is_normalised, false);
  const ValueId x = out.transpose(in.value("x"), order);
  const ValueId gamma =
      in.has("gamma") ? in.value("gamma") : out.op("Expand", {out.number(1, x), out.slice(out.shape(x), 0, first)});
  Attributes attributes = norm_attributes(in);
  attributes.set("axis", first);
  const ValueId result = out.op("LayerNormalization", {x, gamma, in.value_or_none("beta")}, attributes);
  return {out.transpose(result, inverse_of(order))};
}

Values channel_norm(const Parameters& in, Emitter& out, std::string_view op) {
  const ValueId x = in.value("x");
  const auto given_or = [&](std::string_view name, double fallback) {
    if (in.has(name)) return in.value(name);
    return out.op("Expand", {out.number(fallback, x), out.unsqueeze(out.extent(x, 1), {0})});
  };
  Values operands = {x, given_or("gamma", 1), given_or("beta", 0)};
  if (op == "BatchNormalization") operands.insert(operands.end(), {in.value("mean"), in.value("variance")});
  return {out.op(op, operands, norm_attributes(in))};
}

Values l2_norm(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const ValueId x = in.value("x");
  const ValueId squares = out.op("ReduceSumSquare", {x, out.integers({-3, -2, -1})});
  const ValueId epsilon = in.has("epsilon") ? in.value("epsilon") : out.number(1e-6F, x);
  return {out.op("Div", {x, out.op("Sqrt", {out.op("Add", {squares, epsilon})})})};
}

// The mean over neighbouring channels is a pooling, with the channels as one more spatial axis.
Values local_response_norm(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const ValueId x = in.value("x");
  const int64_t size = in.integer("size");
  const int64_t rank = in.rank("x") - 1;
  require(rank >= 1, "its input must have channels.");
  Integers kernel(rank, 1);
  Integers pads(2 * rank, 0);
  kernel[0] = size;
  pads[0] = size / 2;
  pads[rank] = (size - 1) / 2;
  const ValueId means = out.op("AveragePool", {out.unsqueeze(out.op("Mul", {x, x}), {1})},
                               {{"kernel_shape", kernel}, {"pads", pads}, {"count_include_pad", int64_t{1}}});
  const auto setting = [&](std::string_view name, double fallback) { return out.number(in.number(name, fallback), x); };
  const ValueId base =
      out.op("Add", {out.op("Mul", {out.squeeze(means, {1}), setting("alpha", 1e-4F)}), setting("k", 1)});
  return {out.op("Div", {x, out.op("Pow", {base, setting("beta", 0.75)})})};
}

constexpr Operation kNormalizationRows[] = {
    {"batch_norm", channel_norm, "BatchNormalization"},
    {"instance_norm", channel_norm, "InstanceNormalization"},
    {"l2_norm", l2_norm},
    {"layer_norm", layer_norm},
    {"local_response_norm", local_response_norm},
    {"softmax", softmax},
};

}  // namespace

std::span<const Operation> normalization_operations() { return kNormalizationRows; }

}  // namespace ulpscope::coreml
