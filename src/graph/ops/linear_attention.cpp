// Linear attention and the short convolution that goes before it. Each carries a state from one call to the next.

#include <algorithm>
#include <cmath>

#include "graph/ops/families.h"
#include "graph/ops/loops.h"
#include "graph/ops/steps.h"

namespace ulpscope::ops {
namespace {

// Turns [batch, tokens, own * width] into [batch, tokens, wanted, width]. Consecutive heads of the result share one
// head of the operand.
Array shared_heads(const Call& call, size_t operand, int64_t own, int64_t wanted) {
  const Array& x = float_input(call, operand);
  require_rank(x, fmt::format("operand {}", operand), 3, 3);
  const Shape& queries = call.input(0).shape();
  const int64_t width = x.shape()[2];
  require_shape(x, fmt::format("operand {}", operand), {queries[0], queries[1], width});
  require(own > 0 && width > 0 && width % own == 0, "a width of {} does not divide into {} heads.", width, own);
  require(wanted > 0 && wanted % own == 0, "{} heads cannot share {}.", wanted, own);
  Integers positions = first_integers(wanted);
  for (int64_t& position : positions) position /= wanted / own;
  return taken(x.reshaped({queries[0], queries[1], own, width / own}), 2, positions);
}

Array zeros_as(const Array& x, const Shape& shape) { return filled(x.element(), x.declared(), shape, 0); }

Results eval_linear_attention(const Call& call) {
  enum : uint8_t { gated_delta, gated, delta, linear };
  const int rule = choice_of(call, "update_rule", {"gated_delta", "gated", "delta", "linear"});
  require(call.has_input(4) == (rule == gated_delta || rule == gated),
          "a decay must be given if the update_rule is gated, and only then.");
  require(call.has_input(5) == (rule == gated_delta || rule == delta),
          "a beta must be given if the update_rule is a delta rule, and only then.");
  const Attributes& attributes = call.attributes();
  const int64_t query_heads = attributes.integer("q_num_heads");
  const int64_t key_heads = attributes.integer("kv_num_heads");
  const int64_t value_heads = attributes.integer("v_num_heads", 0);
  require(value_heads == 0 || query_heads == key_heads,
          "with v_num_heads, there must be as many query heads as key heads.");
  // Each state is read by `readers` consecutive heads of the result.
  const int64_t states = value_heads == 0 ? key_heads : value_heads;
  const Array queries = shared_heads(call, 0, query_heads, value_heads == 0 ? query_heads : states);
  const Array keys = shared_heads(call, 1, key_heads, states);
  const Array values = shared_heads(call, 2, states, states);
  require(queries.shape()[2] % states == 0, "{} query heads cannot share {} states.", query_heads, states);
  const int64_t readers = queries.shape()[2] / states;
  const int64_t batch = keys.shape()[0];
  const int64_t tokens = keys.shape()[1];
  const int64_t key_width = keys.shape()[3];
  const int64_t value_width = values.shape()[3];
  require(queries.shape()[3] == key_width, "the queries have {} values in a head, but the keys {}.", queries.shape()[3],
          key_width);
  const Array decay = call.has_input(4) ? shared_heads(call, 4, states, states) : Array();
  require(!decay || decay.shape()[3] == 1 || decay.shape()[3] == key_width,
          "the decay must have one value for each head, or one for each element of its key.");
  const bool shares_beta = call.has_input(5) && call.input(5).shape() == Shape{batch, tokens, 1};
  const Array beta = call.has_input(5) ? shared_heads(call, 5, shares_beta ? 1 : states, states) : Array();
  require(!beta || beta.shape()[3] == 1, "beta must have one value for each head, or one for all.");

  const Shape state_shape = {batch, states, key_width, value_width};
  Array state = call.has_input(3) ? float_input(call, 3) : zeros_as(queries, state_shape);
  require_shape(state, "the past state", state_shape);
  const double stated_scale = attributes.number("scale", 0);
  const double scale = stated_scale == 0 ? 1 / std::sqrt(static_cast<double>(key_width)) : stated_scale;
  const Steps step(call.context);
  const int64_t output_width = states * readers * value_width;
  std::vector<Array> outputs = {zeros_as(queries, {batch, 0, output_width})};
  std::vector<Array> history = {zeros_as(state, {batch, 0, states, key_width, value_width})};
  // Without a batch there is no work, however many tokens the shape claims.
  if (batch == 0)
    return {zeros_as(queries, {0, tokens, output_width}), state,
            zeros_as(state, {0, tokens, states, key_width, value_width})};
  for (int64_t token = 0; token < tokens; ++token) {
    const auto matrices = [&](const Array& x, int64_t rows, int64_t columns) {
      return sliced(x, 1, token, 1).reshaped({batch, states, rows, columns});
    };
    // A result is declared as its first operand is, so the state comes first wherever it is updated.
    if (decay) state = step("Mul", state, step("Exp", matrices(decay, decay.shape()[3], 1)));
    Array update = matrices(values, 1, value_width);
    if (beta) {
      const Array recalled = step("MatMul", matrices(keys, 1, key_width), state);
      update = step("Mul", step("Sub", update, recalled), matrices(beta, 1, 1));
    }
    state = step("Add", state, step("Mul", matrices(keys, key_width, 1), update));
    const Array read = step("MatMul", matrices(queries, readers, key_width), state);
    outputs.push_back(step("Mul", read, scale).reshaped({batch, 1, output_width}));
    if (call.wants_output(2)) history.push_back(state.reshaped({batch, 1, states, key_width, value_width}));
  }
  return {concatenated(outputs, 1), state, concatenated(history, 1)};
}

Results eval_causal_conv(const Call& call) {
  const Array& x = float_input(call, 0);
  const Array& weights = float_input(call, 1);
  require_rank(x, "the input", 3, 3);
  require_rank(weights, "the weights", 3, 3);
  const int64_t channels = x.shape()[1];
  const int64_t taps = weights.shape()[2];
  require_shape(weights, "the weights", {channels, 1, taps});
  const int64_t dilation = call.attributes().integer("dilation", 1);
  require(taps > 0 && dilation > 0, "the kernel's length and its dilation must be positive, but are {} and {}.", taps,
          dilation);
  const bool is_gated = choice_of(call, "activation", {"none", "silu", "swish"}) != 0;
  const Shape state_shape = {x.shape()[0], channels, checked_product(taps - 1, dilation)};
  const Array past = call.has_input(3) ? float_input(call, 3) : zeros_as(x, state_shape);
  require_shape(past, "the past state", state_shape);
  const Array samples = concatenated(std::array{past, x}, 2);
  const Array present = sliced(samples, 2, x.shape()[2], state_shape[2]);
  if (x.size() == 0) return {x, present};
  std::vector<Array> operands = {samples, weights};
  if (call.has_input(2)) operands.push_back(call.input(2));
  const Array sums =
      call.context.apply("Conv", std::move(operands), {{"group", channels}, {"dilations", Integers{dilation}}});
  return {is_gated ? call.context.apply("Swish", {sums}) : sums, present};
}

constexpr Operator kLinearAttentionRows[] = {
    {"LinearAttention", eval_linear_attention, Role::composite, Operands::working, 3, 6, 3,
     "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"},
    {"CausalConvWithState", eval_causal_conv, Role::composite, Operands::working, 2, 4, 2, "activation dilation"},
};

}  // namespace

std::span<const Operator> linear_attention_operators() { return kLinearAttentionRows; }

}  // namespace ulpscope::ops
