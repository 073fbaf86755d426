// onnxruntime's attention and rotary operators, lowered to the standard ones. No rank or extent is known at import, so
// where a rank or an extent selects a form of the operator, the emitted nodes make that selection at run time.

#include <array>
#include <limits>
#include <utility>

#include "base/error.h"
#include "import/onnx/quantised.h"

namespace ulpscope::onnx {
namespace {

// The operands of an attention. Each of the first three is [batch, sequence, width], or has its heads on axis 1.
struct AttentionOperands {
  ValueId queries = kNoValue;
  ValueId keys = kNoValue;
  ValueId values = kNoValue;
  ValueId padding = kNoValue;
  ValueId bias = kNoValue;
  ValueId past_keys = kNoValue;
  ValueId past_values = kNoValue;
};

int64_t head_count(const Lowering& out, std::string_view attribute) {
  const int64_t heads = out.node.attributes.integer(attribute);
  require(heads > 0 && heads <= kAnyCount, "{} must be from 1 to {}, but is {}.", attribute, kAnyCount, heads);
  return heads;
}

// To onnxruntime, a scale of 0 means the default.
Attributes score_attributes(const Lowering& out) {
  Attributes attributes = out.attributes_among({"softcap"});
  if (const double scale = out.node.attributes.number("scale", 0); scale != 0) attributes.set("scale", scale);
  return attributes;
}

// Takes a range of the last axis, between two scalars.
ValueId columns_between(Lowering& out, ValueId x, ValueId begin, ValueId end) {
  return out.op("Slice", {x, out.list({begin}), out.list({end}), out.integers({-1})});
}

// Returns booleans that broadcast to the scores. A padding mask of rank 1 lists the end of each sequence, and then
// perhaps each start. A mask of rank 2 or 3 marks the keys themselves.
ValueId unpadded_keys(Lowering& out, ValueId padding, ValueId batch, ValueId length) {
  const ValueId one = out.integer(1);
  const ValueId rest = out.integer(-1);
  const ValueId rank = out.rank(padding);
  const ValueId is_list = out.op("Equal", {rank, one});
  const ValueId is_short = out.op("LessOrEqual", {out.op("Size", {padding}), out.op("Add", {batch, batch})});
  const ValueId mask = out.provided(
      out.op("Where", {is_list, is_short, out.op("Less", {rank, out.integer(4)})}), out.cast(padding, Format::i64),
      "a padding mask of rank 4, or with the offsets of packed sequences, is not supported.");
  const ValueId parts = out.reshape(mask, out.op("Where", {is_list, out.list({rest, batch, one, one, one}),
                                                           out.list({one, batch, one, rest, length})}));
  const ValueId first = out.gather(parts, 0, out.integer(0));
  const ValueId starts = out.gather(out.concat({parts, out.op("Sub", {parts, parts})}), 0, one);
  const ValueId keys = out.count_to(length);
  const ValueId is_inside = out.op("And", {out.op("Less", {keys, first}), out.op("GreaterOrEqual", {keys, starts})});
  return out.op("Where", {is_list, is_inside, out.op("Greater", {first, out.integer(0)})});
}

// Returns the result, and the keys and the values with their past.
NodeBuilder::Values attended(Lowering& out, const AttentionOperands& in) {
  ValueId mask = in.bias;
  if (in.padding != kNoValue) {
    ValueId length = out.extent(in.keys, -2);
    if (in.past_keys != kNoValue) length = out.op("Add", {length, out.extent(in.past_keys, 2)});
    const ValueId is_open = unpadded_keys(out, in.padding, out.extent(in.queries, 0), length);
    const ValueId hidden = out.number(out.node.attributes.number("mask_filter_value", -10000));
    mask = out.plus(out.op("Where", {is_open, out.number(0), hidden}), in.bias);
  }
  Attributes attributes = score_attributes(out);
  attributes.set("q_num_heads", head_count(out, "num_heads"));
  attributes.set("kv_num_heads", head_count(out, "num_heads"));
  attributes.set("is_causal", out.node.attributes.integer("unidirectional", 0));
  return out.ops("Attention", {in.queries, in.keys, in.values, mask, in.past_keys, in.past_values}, 3, attributes);
}

// `projected` holds the queries, the keys and the values side by side. The past holds keys and values along axis 0.
void attend_to_projection(Lowering& out, ValueId projected, ValueId padding, ValueId past, ValueId bias) {
  out.refuse_unless("do_rotary", 0);
  out.refuse_unless("past_present_share_buffer", 0);
  const NodeBuilder::Integers widths = out.node.attributes.integers("qkv_hidden_sizes");
  const NodeBuilder::Values parts =
      out.ops("Split", {projected, widths.empty() ? kNoValue : out.integers(widths)}, 3, {{"axis", int64_t{2}}});
  const auto half_of_past = [&](int64_t half) {
    return past == kNoValue ? past : out.gather(past, 0, out.integer(half));
  };
  const NodeBuilder::Values results =
      attended(out, {parts[0], parts[1], parts[2], padding, bias, half_of_past(0), half_of_past(1)});
  out.finish(0, results[0]);
  if (out.wants(1)) out.finish(1, out.stack(std::span(results).subspan(1), 0));
}

void lower_attention(Lowering& out) {
  out.refuse_input(6, "past_sequence_length");
  const ValueId projected = out.plus(out.op("MatMul", {out.tensor(0), out.tensor(1)}), out.optional(2));
  attend_to_projection(out, projected, out.optional(3), out.optional(4), out.optional(5));
}

void lower_quantised_attention(Lowering& out) {
  const ValueId product = out.op("MatMul", {dequantised(out, {0, 3, 6}), dequantised(out, {1, 4, 7})});
  attend_to_projection(out, out.plus(product, out.tensor(2)), out.optional(5), out.optional(8), kNoValue);
}

void lower_multi_head_attention(Lowering& out) {
  require(out.has_input(1) && out.has_input(2), "packed queries, keys and values are not supported.");
  out.refuse_input(8, "past_sequence_length");
  out.refuse_input(9, "cache_indirection");
  out.refuse_result(3, "qk");
  AttentionOperands in{out.tensor(0),   out.tensor(1),   out.tensor(2),  out.optional(4),
                       out.optional(5), out.optional(6), out.optional(7)};
  if (out.has_input(3)) {
    const ValueId bias = out.provided(out.op("Equal", {out.rank(in.keys), out.integer(3)}), out.tensor(3),
                                      "a bias on keys that are already split into heads is not supported.");
    ValueId begin = out.integer(0);
    for (ValueId* part : {&in.queries, &in.keys, &in.values}) {
      const ValueId end = out.op("Add", {begin, out.extent(*part, 2)});
      *part = out.op("Add", {*part, columns_between(out, bias, std::exchange(begin, end), end)});
    }
  }
  const NodeBuilder::Values results = attended(out, in);
  for (size_t i = 0; i < results.size(); ++i) out.finish(i, results[i]);
}

// Rotates as much of each head of [batch, heads, sequence, head size] as the tables cover.
ValueId rotated(Lowering& out, ValueId x, size_t cosines, ValueId positions, std::string_view interleaved) {
  const ValueId width = out.op("Mul", {out.extent(out.tensor(cosines), 1), out.integer(2)});
  const ValueId turned =
      out.op("RotaryEmbedding",
             {columns_between(out, x, out.integer(0), width), out.tensor(cosines), out.tensor(cosines + 1), positions},
             "interleaved", out.node.attributes.integer(interleaved, 0));
  return out.concat({turned, columns_between(out, x, width, out.integer(INT64_MAX))}, 3);
}

// The input is [batch, sequence, width] or [batch, heads, sequence, head size]. A single position is that of the first
// token.
void lower_rotary_embedding(Lowering& out) {
  out.refuse_unless("is_packed_batching", 0);
  require(out.node.attributes.number("scale", 1) == 1, "a scale other than 1 is not supported.");
  const ValueId x = out.tensor(0);
  const ValueId one = out.integer(1);
  const ValueId rest = out.integer(-1);
  const ValueId batch = out.extent(x, 0);
  const ValueId length = out.extent(x, -2);
  const ValueId width = out.extent(x, -1);
  const ValueId covered = out.op("Mul", {out.extent(out.tensor(2), 1), out.integer(2)});
  ValueId head = covered;
  if (const int64_t stated = out.node.attributes.integer("rotary_embedding_dim", 0); stated != 0) {
    head = out.provided(out.op("Equal", {covered, out.integer(stated)}),
                        out.op("Div", {width, out.integer(head_count(out, "num_heads"))}),
                        "tables of another width than half of rotary_embedding_dim are not supported.");
  }
  head = out.op("Where", {out.op("Equal", {out.rank(x), out.integer(4)}), width, head});
  const NodeBuilder::Integers order = {0, 1, 3, 2, 4};
  const ValueId split =
      out.transpose(out.reshape(x, out.list({batch, rest, length, out.op("Div", {width, head}), head})), order);

  const ValueId is_offset = out.op("Equal", {out.op("Size", {out.tensor(1)}), one});
  const ValueId given = out.reshape(out.tensor(1), out.list({rest, out.op("Where", {is_offset, one, length})}));
  const ValueId positions = out.op("Add", {given, out.op("Where", {is_offset, out.count_to(length), out.integer(0)})});
  const ValueId turned =
      rotated(out, out.reshape(split, out.list({batch, rest, length, head})), 2, positions, "interleaved");
  const ValueId joined = out.transpose(out.reshape(turned, out.op("Shape", {split})), order);
  out.finish(0, out.reshape(joined, out.op("Shape", {x})));
}

// Each sequence of the batch has its own length, and its new keys follow its own past in the cache.
class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(Lowering& out)
      : out_(out),
        count_(out.extent(out.tensor(0), 1)),
        total_(out.reshape(out.cast(out.tensor(6), Format::i64), Shape())),
        lengths_(out.op("Add", {out.reshape(out.cast(out.tensor(5), Format::i64), {-1, 1}), out.integer(1)})),
        // A prompt has no past, although padding may make a sequence shorter than the number of new tokens.
        past_(out.op("Max", {out.op("Sub", {lengths_, count_}), out.integer(0)})),
        positions_(out.op("Add", {past_, out.count_to(count_)})) {}

  void lower() {
    auto [queries, keys, values] = split_operands();
    if (out_.node.attributes.integer("do_rotary", 0) != 0) {
      const ValueId positions = out_.has_input(9) ? out_.tensor(9) : positions_;
      queries = rotated(out_, queries, 7, positions, "rotary_interleaved");
      keys = rotated(out_, keys, 7, positions, "rotary_interleaved");
    }
    const auto in_use = [&](ValueId cache) {
      return out_.op("Slice", {cache, out_.integers({0}), out_.list({total_}), out_.integers({2})});
    };
    keys = in_use(out_.finish(1, cached(keys, 3)));
    values = in_use(out_.finish(2, cached(values, 4)));
    const ValueId heads = out_.op("Attention", {queries, keys, values, mask()}, score_attributes(out_));
    out_.finish(0, out_.op("Reshape", {out_.transpose(heads, {0, 2, 1, 3}), out_.integers({0, 0, -1})}));
  }

 private:
  ValueId split(size_t operand, int64_t heads) {
    return out_.transpose(out_.op("Reshape", {out_.tensor(operand), out_.integers({0, 0, heads, -1})}), {0, 2, 1, 3});
  }

  std::array<ValueId, 3> split_operands() {
    const int64_t heads = head_count(out_, "num_heads");
    const int64_t shared = head_count(out_, "kv_num_heads");
    if (out_.has_input(1)) return {split(0, heads), split(1, shared), split(2, shared)};
    const ValueId all = split(0, heads + 2 * shared);
    return {out_.slice(all, 1, 0, heads), out_.slice(all, 1, heads, heads + shared),
            out_.slice(all, 1, heads + shared)};
  }

  // The new cache is as long as the old one or as the longest sequence, and has zeros after each sequence.
  ValueId cached(ValueId fresh, size_t past) {
    const ValueId old = out_.has_input(past) ? out_.tensor(past) : out_.slice(fresh, 2, 0, 0);
    const ValueId room = out_.extent(old, 2);
    const ValueId length = out_.op("Max", {room, total_});
    const ValueId sources = out_.op("Pad", {out_.concat({old, fresh}, 2), out_.integers({0, 0, 0, 0, 0, 0, 1, 0})});
    const ValueId slots = out_.count_to(length);
    const ValueId token = out_.op("Min", {out_.op("Sub", {slots, past_}), count_});
    const ValueId index = out_.op("Where", {out_.op("Less", {slots, past_}), slots, out_.op("Add", {room, token})});
    const ValueId shape = out_.list({out_.extent(fresh, 0), out_.extent(fresh, 1), length, out_.extent(fresh, 3)});
    return out_.op("GatherElements", {sources, out_.op("Expand", {out_.unsqueeze(index, {1, 3}), shape})}, "axis", 2);
  }

  // A query sees the keys of its sequence up to its own, which counts towards a window.
  ValueId mask() {
    const ValueId keys = out_.count_to(total_);
    const ValueId distance = out_.op("Sub", {out_.unsqueeze(positions_, {1, 3}), keys});
    ValueId is_open = out_.op("And", {out_.op("GreaterOrEqual", {distance, out_.integer(0)}),
                                      out_.op("Less", {keys, out_.unsqueeze(lengths_, {1, 3})})});
    if (const int64_t window = out_.node.attributes.integer("local_window_size", -1); window >= 0) {
      is_open = out_.op("And", {is_open, out_.op("Less", {distance, out_.integer(window)})});
    }
    if (!out_.has_input(10)) return is_open;
    return out_.op("Where", {is_open, columns_between(out_, out_.tensor(10), out_.integer(0), total_),
                             out_.number(-std::numeric_limits<double>::infinity())});
  }

  Lowering& out_;
  // These scalars are the number of new tokens, and the length of the longest sequence with its past.
  ValueId count_;
  ValueId total_;
  // These are [batch, 1], and hold each sequence's length with and without the new tokens.
  ValueId lengths_;
  ValueId past_;
  // The position of each new token, as [batch, new tokens].
  ValueId positions_;
};

void lower_group_query_attention(Lowering& out) {
  size_t index = 11;
  for (const char* name : {"head_sink", "k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"}) {
    out.refuse_input(index++, name);
  }
  out.refuse_result(3, "output_qk");
  out.refuse_unless("causal", 1);
  for (const char* name : {"kv_cache_bit_width", "qk_output", "sliding_window_cache"}) out.refuse_unless(name, 0);
  require(out.node.attributes.integer("smooth_softmax", 0) != 1, "smooth_softmax is not supported.");
  for (const char* name : {"k_quant_type", "v_quant_type"}) {
    require(out.node.attributes.text(name, "NONE") == "NONE", "a {} other than NONE is not supported.", name);
  }
  GroupQueryAttention(out).lower();
}

constexpr LoweredOperator kFusedAttentionRows[] = {
    microsoft(signature_of("Attention", 2, 7, 2,
                           "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
                           "rotary_embedding_dim scale unidirectional"),
              lower_attention),
    microsoft(signature_of("QAttention", 5, 9, 2,
                           "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"),
              lower_quantised_attention),
    microsoft(signature_of("MultiHeadAttention", 1, 10, 4, "mask_filter_value num_heads scale unidirectional"),
              lower_multi_head_attention),
    microsoft(signature_of("GroupQueryAttention", 7, 17, 4,
                           "causal do_rotary k_quant_type kv_cache_bit_width kv_num_heads local_window_size num_heads "
                           "qk_norm_epsilon qk_output rotary_interleaved scale sliding_window_cache smooth_softmax "
                           "softcap v_quant_type"),
              lower_group_query_attention),
    microsoft(
        signature_of("RotaryEmbedding", 4, 4, 1, "interleaved is_packed_batching num_heads rotary_embedding_dim scale"),
        lower_rotary_embedding),
};

}  // namespace

std::span<const LoweredOperator> fused_attention_operators() { return kFusedAttentionRows; }

}  // namespace ulpscope::onnx
