// Attention and rotary embedding, in the steps that ONNX defines them by.

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "graph/cut.h"
#include "graph/ops/families.h"
#include "graph/ops/loops.h"
#include "graph/ops/steps.h"
#include "graph/own_attributes.h"

namespace ulpscope::ops {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();
constexpr int64_t kUnbounded = INT64_MAX;

// Returns an operand as [batch, heads, sequence, head size]. It has that shape already, or [batch, sequence, heads *
// head size].
Array split_heads(const Call& call, size_t operand, std::string_view attribute) {
  const Array& x = float_input(call, operand);
  require_rank(x, fmt::format("operand {}", operand), 3, 4);
  if (x.rank() == 4) return x;
  const int64_t heads = call.attributes().integer(attribute);
  const Shape& shape = x.shape();
  require(heads > 0 && shape[2] % heads == 0, "a width of {} does not divide into {} heads.", shape[2], heads);
  return moved_axis(x.reshaped({shape[0], shape[1], heads, shape[2] / heads}), 2, 1);
}

// Undoes split_heads for the first operand.
Array join_heads(const Call& call, const Array& x) {
  const Shape& shape = x.shape();
  return call.input(0).rank() == 4 ? x : moved_axis(x, 1, 2).reshaped({shape[0], shape[2], shape[1] * shape[3]});
}

Array after_past(const Call& call, size_t past, const Array& x) {
  return call.has_input(past) ? concatenated(std::array{call.input(past), x}, 2) : x;
}

// In grouped-query attention, consecutive query heads share a key and a value head.
Array with_heads(const Array& x, int64_t heads) {
  const int64_t own = x.shape()[1];
  if (own == heads) return x;
  require(own > 0 && heads % own == 0, "{} query heads cannot share {} key or value heads.", heads, own);
  Integers positions = first_integers(heads);
  for (int64_t& position : positions) position /= heads / own;
  return taken(x, 1, positions);
}

// Keys past the end of the mask are masked. Before opset 24, an extent of 1 could only be meant to broadcast.
Array given_mask(const Call& call, const Shape& scores) {
  Array mask = call.input(3);
  require_rank(mask, "the mask", 1, 4);
  const int64_t length = mask.shape().back();
  if (length < scores[3] && (length != 1 || call.node.opset >= 24)) {
    Integers positions = first_integers(scores[3]);
    std::fill(positions.begin() + length, positions.end(), -1);
    mask = taken(mask, mask.rank() - 1, positions, Array::scalar(mask.declared(), mask.is_float() ? kMasked : 0));
  }
  if (broadcast_shape(mask.shape(), scores) != scores) {
    fail("a mask of shape {} does not suit scores of shape {}.", shape_text(mask.shape()), shape_text(scores));
  }
  return mask;
}

// Returns how far from its own position a query may look to one side.
int64_t window_reach(const Call& call, std::string_view attribute) {
  const int64_t size = call.attributes().integer(attribute, -1);
  require(size >= -1, "{} must be -1 or more, but is {}.", attribute, size);
  return size == -1 ? kUnbounded : size;
}

// Returns which keys each query may see, by causality, by the window and by the lengths of the sequences. The result is
// empty if none of these applies.
Array visible_keys(const Call& call, const Shape& scores) {
  const int64_t left = window_reach(call, "left_window_size");
  const int64_t right = flag_of(call, "is_causal") ? 0 : window_reach(call, "right_window_size");
  const bool has_lengths = call.has_input(6);
  if (left == kUnbounded && right == kUnbounded && !has_lengths) return {};
  if (has_lengths) require_shape(call.input(6), "nonpad_kv_seqlen", {scores[0]});
  const Integers lengths = has_lengths ? call.input(6).integers() : Integers{scores[3]};
  Array visible(Element::i64, Format::boolean, {std::ssize(lengths), 1, scores[2], scores[3]});
  int64_t* next = visible.writable<int64_t>().data();
  for (const int64_t length : lengths) {
    require(length >= 0, "nonpad_kv_seqlen holds the negative length {}.", length);
    // The queries follow the past, or else are the last tokens of a cache that already holds their keys.
    int64_t first = call.has_input(4) ? call.input(4).shape()[2] : has_lengths ? length - scores[2] : 0;
    first += call.attributes().integer(kFirstQuery, 0);
    for (int64_t query = first; query < first + scores[2]; ++query) {
      const int64_t limit = std::min(length, scores[3]);
      const int64_t end = right >= limit - query ? limit : std::max<int64_t>(query + right + 1, 0);
      const int64_t begin = left >= query ? 0 : std::min(query - left, end);
      std::fill_n(next, scores[3], 0);
      std::fill(next + begin, next + end, 1);
      next += scores[3];
    }
  }
  return visible;
}

// Returns whether each query sees any key, with an extent of 1 for the keys. The result is empty if every query does.
Array queries_with_keys(const Array& visible) {
  if (!visible) return {};
  Shape shape = visible.shape();
  const int64_t keys = std::exchange(shape.back(), 1);
  Array has_keys(Element::i64, Format::boolean, shape);
  for (int64_t row = 0; row < has_keys.size(); ++row) {
    const auto own = visible.values<int64_t>().subspan(row * keys, keys);
    has_keys.writable<int64_t>()[row] = std::ranges::any_of(own, [](int64_t is_seen) { return is_seen != 0; }) ? 1 : 0;
  }
  return std::ranges::count(has_keys.values<int64_t>(), 0) == 0 ? Array() : has_keys;
}

Results eval_attention(const Call& call) {
  if (const auto cut = call.context.may_cut() ? attention_cut(call.node, call.inputs) : std::nullopt)
    return only(evaluate_in_parts(call.node, call.inputs, *cut, call.context));
  const Steps step(call.context);
  const Array queries = split_heads(call, 0, "q_num_heads");
  const Array keys = after_past(call, 4, split_heads(call, 1, "kv_num_heads"));
  const Array values = after_past(call, 5, split_heads(call, 2, "kv_num_heads"));
  const int64_t heads = queries.shape()[1];
  const int64_t shown = call.attributes().integer("qk_matmul_output_mode", 0);
  require(shown >= 0 && shown <= 3, "qk_matmul_output_mode {} is not supported.", shown);

  const auto multiply = [&](const Array& a, const Array& b, std::string_view factors) {
    return call.context.apply("MatMul", {a, b}, {{std::string(kFactors), std::string(factors)}});
  };
  // The queries and the keys are each multiplied by the root of the scale, which keeps the products small.
  const double scale = call.attributes().number("scale", 1 / std::sqrt(static_cast<double>(queries.shape()[3])));
  const double root = std::sqrt(std::abs(scale));
  Array scores = multiply(step("Mul", queries, std::copysign(root, scale)),
                          moved_axis(with_heads(step("Mul", keys, root), heads), 3, 2), kKeys);
  Array stage = shown == 0 ? scores : Array();
  if (const double cap = call.attributes().number("softcap", 0); cap > 0) {
    scores = step("Mul", step("Tanh", step("Div", scores, cap)), cap);
  }
  if (shown == 1) stage = scores;

  Array visible = visible_keys(call, scores.shape());
  if (call.has_input(3)) {
    const Array mask = given_mask(call, scores.shape());
    if (mask.is_float()) scores = step("Add", scores, mask);
    // A NaN in the mask hides nothing, and so spoils its row.
    const Array open = mask.is_float() ? Context().apply("Not", {step("Equal", mask, kMasked)}) : mask;
    visible = visible ? step("And", visible, open) : open;
  }
  if (visible) scores = step("Where", visible, scores, Array::scalar(scores.declared(), kMasked));
  if (shown == 2) stage = scores;
  // ONNX has no such attribute, and the importer refuses it. The search for causes sets it.
  Array weights = call.context.apply("Softmax", {scores}, {{"axis", call.attributes().integer("softmax_axis", -1)}});
  // This does not go through the call's Context, since the noisy copies must take the same steps whichever of their
  // masks overflow.
  if (const Array has_keys = queries_with_keys(visible)) {
    weights = Context(weights.element()).apply("Where", {has_keys, weights, Array::scalar(weights.declared(), 0)});
  }
  return {join_heads(call, multiply(weights, with_heads(values, heads), kValues)), keys, values,
          shown == 3 ? weights : stage};
}

// Returns the cosines or the sines as [batch, 1, sequence, pairs].
Array angle_table(const Call& call, size_t operand, int64_t pairs) {
  Array table = float_input(call, operand);
  if (call.has_input(3)) table = Steps(call.context)("Gather", table, call.input(3));
  if (table.rank() != 3 || table.shape()[2] != pairs) {
    fail("the sines and cosines must come to [batch, sequence, {}], but come to {}.", pairs, shape_text(table.shape()));
  }
  return table.reshaped({table.shape()[0], 1, table.shape()[1], pairs});
}

Results eval_rotary_embedding(const Call& call) {
  const Steps step(call.context);
  const Array x = split_heads(call, 0, "num_heads");
  const Shape& shape = x.shape();
  const int64_t stated = call.attributes().integer("rotary_embedding_dim", 0);
  const int64_t width = stated == 0 ? shape[3] : stated;
  require(width > 0 && width <= shape[3] && width % 2 == 0, "{} of a head's {} values cannot be rotated in pairs.",
          width, shape[3]);
  const Array cosines = angle_table(call, 1, width / 2);
  const Array sines = angle_table(call, 2, width / 2);

  // The members of a pair are neighbours, or else half the width apart.
  const int pair_axis = flag_of(call, "interleaved") ? 4 : 3;
  const Shape half = {shape[0], shape[1], shape[2], width / 2};
  Shape paired = half;
  paired.insert(paired.begin() + pair_axis, 2);
  const Array pairs = sliced(x, 3, 0, width).reshaped(paired);
  const Array a = sliced(pairs, pair_axis, 0, 1).reshaped(half);
  const Array b = sliced(pairs, pair_axis, 1, 1).reshaped(half);
  const Array real = step("Sub", step("Mul", a, cosines), step("Mul", b, sines));
  const Array imaginary = step("Add", step("Mul", a, sines), step("Mul", b, cosines));
  paired[pair_axis] = 1;
  const Array rotated = concatenated(std::array{real.reshaped(paired), imaginary.reshaped(paired)}, pair_axis)
                            .reshaped({shape[0], shape[1], shape[2], width});
  return only(join_heads(call, concatenated(std::array{rotated, sliced(x, 3, width, shape[3] - width)}, 3)));
}

constexpr Operator kAttentionRows[] = {
    {"Attention", eval_attention, Role::composite, Operands::working, 3, 7, 4,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale softcap "
     "softmax_precision"},
    {"RotaryEmbedding", eval_rotary_embedding, Role::composite, Operands::stored, 3, 4, 1,
     "interleaved num_heads rotary_embedding_dim"},
};

}  // namespace

std::span<const Operator> attention_operators() { return kAttentionRows; }

}  // namespace ulpscope::ops
