// Convolution and pooling.

#include <algorithm>

#include "base/error.h"
#include "graph/own_attributes.h"
#include "import/coreml/ops/families.h"

namespace ulpscope::coreml {
namespace {

// Core ML gives (before, after) for each axis. The graph takes every before, and then every after.
Integers befores_then_afters(const Integers& pairs) {
  Integers pads;
  for (const size_t side : {0, 1}) {
    for (size_t i = side; i < pairs.size(); i += 2) pads.push_back(pairs[i]);
  }
  return pads;
}

Attributes window_attributes(const Parameters& in) {
  const std::string_view padding = in.choice("pad_type", {"valid", "custom", "same", "same_lower"});
  // Only the pad_type "custom" uses `pad`. The other types may carry the parameter too, where it means nothing.
  const Integers pairs = in.integers("pad", {});
  Attributes attributes;
  if (padding == "custom" && !pairs.empty()) attributes.set("pads", befores_then_afters(pairs));
  if (padding.starts_with("same")) attributes.set("auto_pad", padding == "same" ? "SAME_UPPER" : "SAME_LOWER");
  for (const std::string_view name : {"strides", "dilations"}) {
    if (in.has(name)) attributes.set(name, in.integers(name));
  }
  return attributes;
}

// With explicit padding, an output_shape adds or drops positions at the end of each axis.
void fit_output_shape(const Parameters& in, Attributes& attributes) {
  const Integers wanted = in.integers("output_shape");
  const int64_t rank = in.rank("x") - 2;
  const auto listed = [&](std::string_view name, int64_t count, int64_t fallback) {
    Integers values = attributes.has(name) ? attributes.integers(name) : Integers(count, fallback);
    require(std::ssize(values) == count, "{} must be {} values, but is {}.", name, count, shape_text(values));
    return values;
  };
  require(rank >= 1 && std::ssize(wanted) == rank + 2, "output_shape {} does not suit its input.", shape_text(wanted));
  if (attributes.has("auto_pad")) return attributes.set("output_shape", Integers(wanted.begin() + 2, wanted.end()));

  const Integers strides = listed("strides", rank, 1);
  const Integers dilations = listed("dilations", rank, 1);
  Integers pads = listed("pads", 2 * rank, 0);
  Integers extra(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t full = element_count({{in.extent("x", axis + 2) - 1, strides[axis]}}) +
                         element_count({{in.extent("weight", axis + 2) - 1, dilations[axis]}}) + 1;
    const int64_t after = full - pads[axis] - wanted[axis + 2];
    extra[axis] = std::max<int64_t>(pads[rank + axis] - after, 0);
    pads[rank + axis] = after + extra[axis];
  }
  attributes.set("pads", pads);
  attributes.set("output_padding", extra);
}

Values convolve(const Parameters& in, Emitter& out, std::string_view op) {
  Attributes attributes = window_attributes(in);
  attributes.set("group", in.integer("groups", 1));
  if (op == "Conv") {
    attributes.set(kSumsFromBias, int64_t{1});
  } else if (in.has("output_shape")) {
    fit_output_shape(in, attributes);
  }
  return {out.op(op, {in.value("x"), in.value("weight"), in.value_or_none("bias")}, attributes)};
}

ValueId pooled(const Parameters& in, Emitter& out, std::string_view op, ValueId x) {
  Attributes attributes = window_attributes(in);
  attributes.set("kernel_shape", in.integers("kernel_sizes"));
  attributes.set("ceil_mode", in.integer("ceil_mode", 0));
  // Only a stride that is longer than the kernel can start a window past the end.
  const auto leaves_no_gap = [](int64_t stride, int64_t taps) { return stride <= taps; };
  if (in.flag("ceil_mode") && in.has("strides") &&
      !std::ranges::equal(in.integers("strides"), in.integers("kernel_sizes"), leaves_no_gap)) {
    attributes.set(kKeepsEmptyWindow, int64_t{1});
  }
  if (op == "AveragePool") attributes.set("count_include_pad", int64_t{!in.flag("exclude_padding_from_average")});
  return out.op(op, {x}, attributes);
}

Values pool(const Parameters& in, Emitter& out, std::string_view op) { return {pooled(in, out, op, in.value("x"))}; }

Values l2_pool(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  require(!in.flag("ceil_mode"), "ceil_mode is not supported.");
  const ValueId x = in.value("x");
  const ValueId mean = pooled(in, out, "AveragePool", out.op("Mul", {x, x}));
  const auto taps = static_cast<double>(element_count(in.integers("kernel_sizes")));
  return {out.op("Sqrt", {out.op("Mul", {mean, out.number(taps, x)})})};
}

// The parameter `pad` has a pair of widths for each of the last axes.
Values pad(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const std::string_view mode = in.choice("mode", {"constant", "reflect", "replicate"});
  const int64_t count = in.extent("pad", 0) / 2;
  const ValueId axes = out.integers(axes_from(in.rank("x") - count, in.rank("x")));
  const ValueId pads = out.op(
      "Gather", {out.cast(in.value("pad"), Format::i64), out.integers(befores_then_afters(axes_from(0, 2 * count)))});
  const ValueId x = in.value("x");
  const ValueId fill = in.has("constant_val") ? out.cast(in.value("constant_val"), out.format(x)) : out.number(0, x);
  return {out.op("Pad", {x, pads, fill, axes}, {{"mode", std::string(mode == "replicate" ? "edge" : mode)}})};
}

Values sliding_windows(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const int64_t axis = in.integer("axis");
  const ValueId size = out.integer(in.integer("size"));
  const ValueId end = out.op("Sub", {out.op("Add", {out.extent(in.value("x"), axis), out.integer(1)}), size});
  const ValueId starts = out.op("Range", {out.integer(0), end, out.integer(in.integer("stride", 1))});
  const ValueId positions = out.op("Add", {out.unsqueeze(starts, {1}), out.count_to(size)});
  return {out.op("Gather", {in.value("x"), positions}, "axis", axis)};
}

constexpr Operation kWindowRows[] = {
    {"avg_pool", pool, "AveragePool"},
    {"conv", convolve, "Conv"},
    {"conv_transpose", convolve, "ConvTranspose"},
    {"l2_pool", l2_pool},
    {"max_pool", pool, "MaxPool"},
    {"pad", pad},
    {"sliding_windows", sliding_windows},
};

}  // namespace

std::span<const Operation> window_operations() { return kWindowRows; }

}  // namespace ulpscope::coreml
