// LSTM, GRU and RNN: one driver for directions, layouts and lengths, and a cell for each.

#include <algorithm>
#include <string>

#include "base/text.h"
#include "graph/ops/families.h"
#include "graph/ops/loops.h"
#include "graph/ops/steps.h"

namespace ulpscope::ops {
namespace {

enum Operand : uint8_t { kData, kInputWeights, kStateWeights, kBiases, kLengths, kFirstState, kPeepholes = 7 };

struct GateActivation {
  std::string op;
  Attributes attributes;
};

// The parameters of one direction.
struct LayerDirection {
  const Call& call;
  Steps step;
  int64_t hidden;
  std::span<const GateActivation> activations;
  Array state_weights;
  // The bias and the peepholes may each be empty.
  Array state_bias;
  Array peepholes;

  Array gate(const Array& gates, int64_t index) const {
    return gates ? sliced(gates, gates.rank() - 1, index * hidden, hidden) : Array();
  }

  Array activate(size_t index, const Array& x) const {
    return call.context.apply(activations[index].op, {x}, activations[index].attributes);
  }

  Array activate_gate(size_t index, const Array& x) const {
    if (!call.attributes().has("clip")) return activate(index, x);
    const double limit = call.attributes().number("clip", 0);
    return activate(index, step("Clip", x, Array::scalar(x.declared(), -limit), Array::scalar(x.declared(), limit)));
  }

  Array complement(const Array& x) const { return step("Sub", Array::scalar(x.declared(), 1), x); }
};

struct Cell {
  int64_t gates;
  size_t states;
  std::vector<std::string> default_activations;
  // Returns the next states, of which the first is also the output. `input` has been through the input weights and
  // their bias.
  Results (*advance)(const LayerDirection& layer, const Array& input, const Results& states);
};

// The gates are in the order input, output, forget, cell.
Results advance_lstm(const LayerDirection& layer, const Array& input, const Results& states) {
  const Steps& step = layer.step;
  const Array gates = step("Add", input, step.linear(states[0], layer.state_weights, layer.state_bias));
  const auto open = [&](int64_t index, const Array& memory) {
    Array sum = layer.gate(gates, index);
    if (layer.peepholes) sum = step("Add", sum, step("Mul", memory, layer.gate(layer.peepholes, index)));
    return layer.activate_gate(0, sum);
  };
  const Array admit = open(0, states[1]);
  const Array keep = flag_of(layer.call, "input_forget") ? layer.complement(admit) : open(2, states[1]);
  const Array kept = step("Mul", keep, states[1]);
  const Array memory = step("Add", kept, step("Mul", admit, layer.activate_gate(1, layer.gate(gates, 3))));
  const Array emit = open(1, memory);
  return {step("Mul", emit, layer.activate(2, memory)), memory};
}

// The gates are in the order update, reset, hidden.
Results advance_gru(const LayerDirection& layer, const Array& input, const Results& states) {
  const Steps& step = layer.step;
  const auto recur = [&](int64_t index, const Array& state) {
    const Array weights = sliced(layer.state_weights, 0, index * layer.hidden, layer.hidden);
    return step.linear(state, weights, layer.gate(layer.state_bias, index));
  };
  const Array update = layer.activate_gate(0, step("Add", layer.gate(input, 0), recur(0, states[0])));
  const Array reset = layer.activate_gate(0, step("Add", layer.gate(input, 1), recur(1, states[0])));
  const Array recalled = flag_of(layer.call, "linear_before_reset") ? step("Mul", reset, recur(2, states[0]))
                                                                    : recur(2, step("Mul", reset, states[0]));
  const Array candidate = layer.activate_gate(1, step("Add", layer.gate(input, 2), recalled));
  const Array kept = step("Mul", update, states[0]);
  return only(step("Add", step("Mul", layer.complement(update), candidate), kept));
}

Results advance_rnn(const LayerDirection& layer, const Array& input, const Results& states) {
  const Array recalled = layer.step.linear(states[0], layer.state_weights, layer.state_bias);
  return only(layer.activate_gate(0, layer.step("Add", input, recalled)));
}

// Each activation that has parameters takes the next of activation_alpha and activation_beta.
std::vector<GateActivation> activations_of(const Call& call, const Cell& cell, size_t directions) {
  const size_t count = directions * cell.default_activations.size();
  const std::vector<std::string> names = call.attributes().texts("activations");
  require(names.empty() || names.size() == count, "there must be {} activations, but there are {}.", count,
          names.size());
  std::vector<double> alphas = call.attributes().numbers("activation_alpha");
  std::vector<double> betas = call.attributes().numbers("activation_beta");
  std::vector<GateActivation> activations(count);
  for (size_t i = 0; i < count; ++i) {
    auto& [op, attributes] = activations[i];
    op = names.empty() ? cell.default_activations[i % cell.default_activations.size()] : names[i];
    const bool has_alpha = op == "LeakyRelu" || op == "Elu" || op == "HardSigmoid";
    require(has_alpha || op == "Sigmoid" || op == "Tanh" || op == "Relu" || op == "Softsign" || op == "Softplus",
            "activation {} is not supported.", quote(op));
    for (const auto& [name, values, takes] :
         {std::tuple("alpha", &alphas, has_alpha), std::tuple("beta", &betas, op == "HardSigmoid")}) {
      if (!takes || values->empty()) continue;
      attributes.set(name, values->front());
      values->erase(values->begin());
    }
  }
  return activations;
}

class Recurrence {
 public:
  Recurrence(const Call& call, const Cell& cell)
      : call_(call),
        cell_(cell),
        step_(call.context),
        direction_mode_(choice_of(call, "direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_mode_ == 2 ? 2 : 1),
        batch_first_(flag_of(call, "layout")),
        activations_(activations_of(call, cell, directions_)) {
    require_rank(float_input(call, kData), "the input", 3, 3);
    require_rank(call.input(kStateWeights), "R", 3, 3);
    x_ = time_major(call.input(kData));
    batch_ = x_.shape()[1];
    hidden_ = call.input(kStateWeights).shape()[2];
    require(x_.shape()[0] > 0, "the sequence is empty.");
    if (call.has_input(kLengths)) require_shape(call.input(kLengths), "sequence_lens", {batch_});
  }

  // Returns the outputs of every step, and then the last value of each state.
  Results run() const {
    Results results = run_direction(0);
    if (directions_ == 2) {
      const Results backward = run_direction(1);
      for (size_t i = 0; i < results.size(); ++i) {
        results[i] = concatenated(std::array{results[i], backward[i]}, i == 0 ? 1 : 0);
      }
    }
    for (size_t i = 0; batch_first_ && i < results.size(); ++i) results[i] = moved_axis(results[i], i == 0 ? 2 : 1, 0);
    return results;
  }

 private:
  Array time_major(const Array& x) const { return batch_first_ && x.rank() == 3 ? moved_axis(x, 1, 0) : x; }

  // Returns one direction's slice of an operand, which must have the given shape. The result is empty if the operand
  // is.
  Array direction_slice(const Array& operand, std::string_view name, int64_t direction, const Shape& shape) const {
    if (!operand) return {};
    Shape whole = shape;
    whole.insert(whole.begin(), directions_);
    require_shape(operand, name, whole);
    return sliced(operand, 0, direction, 1).reshaped(shape);
  }

  Array optional(size_t operand) const { return call_.has_input(operand) ? call_.input(operand) : Array(); }

  Array zeros() const { return expanded(Array::scalar(x_.declared(), 0), {batch_, hidden_}); }

  // Returns, as [batch, 1], which sequences reach as far as `time`.
  Array reaching(int64_t time) const {
    return step_("Greater", call_.input(kLengths).reshaped({batch_, 1}), static_cast<double>(time));
  }

  Results run_direction(int64_t direction) const {
    const int64_t length = x_.shape()[0];
    const int64_t width = cell_.gates * hidden_;
    const Array biases = direction_slice(optional(kBiases), "B", direction, {2 * width});
    const size_t count = cell_.default_activations.size();
    const LayerDirection layer{call_,
                               step_,
                               hidden_,
                               std::span(activations_).subspan(direction * count, count),
                               direction_slice(call_.input(kStateWeights), "R", direction, {width, hidden_}),
                               biases ? sliced(biases, 0, width, width) : Array(),
                               direction_slice(optional(kPeepholes), "P", direction, {3 * hidden_})};
    const Array inputs =
        step_.linear(x_.reshaped({length * batch_, x_.shape()[2]}),
                     direction_slice(call_.input(kInputWeights), "W", direction, {width, x_.shape()[2]}),
                     biases ? sliced(biases, 0, 0, width) : Array());
    Results states(cell_.states);
    for (size_t i = 0; i < states.size(); ++i) {
      states[i] =
          direction_slice(time_major(optional(kFirstState + i)), "the initial state", direction, {batch_, hidden_});
      if (!states[i]) states[i] = zeros();
    }

    Results outputs(length);
    for (int64_t done = 0; done < length; ++done) {
      const int64_t time = direction_mode_ == 1 || direction == 1 ? length - 1 - done : done;
      Results next = cell_.advance(layer, sliced(inputs, 0, time * batch_, batch_), states);
      outputs[time] = next[0];
      // Past its end, a sequence gives zeros and keeps its state.
      if (call_.has_input(kLengths)) {
        const Array running = reaching(time);
        outputs[time] = step_("Where", running, next[0], zeros());
        for (size_t i = 0; i < next.size(); ++i) next[i] = step_("Where", running, next[i], states[i]);
      }
      states = std::move(next);
    }
    Results results = only(concatenated(outputs, 0).reshaped({length, 1, batch_, hidden_}));
    for (const Array& state : states) results.push_back(state.reshaped({1, batch_, hidden_}));
    return results;
  }

  const Call& call_;
  const Cell& cell_;
  Steps step_;
  // The attribute `direction`, where 0 is forward, 1 is reverse, and 2 is bidirectional.
  int direction_mode_;
  int64_t directions_;
  bool batch_first_;
  std::vector<GateActivation> activations_;
  // The input, as [time, batch, features].
  Array x_;
  int64_t batch_ = 0;
  int64_t hidden_ = 0;
};

Results eval_lstm(const Call& call) {
  return Recurrence(call, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, advance_lstm}).run();
}

Results eval_gru(const Call& call) { return Recurrence(call, {3, 1, {"Sigmoid", "Tanh"}, advance_gru}).run(); }

Results eval_rnn(const Call& call) { return Recurrence(call, {1, 1, {"Tanh"}, advance_rnn}).run(); }

constexpr Operator kRecurrentRows[] = {
    {"LSTM", eval_lstm, Role::composite, Operands::stored, 3, 8, 3,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget layout"},
    {"GRU", eval_gru, Role::composite, Operands::stored, 3, 6, 2,
     "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset"},
    {"RNN", eval_rnn, Role::composite, Operands::stored, 3, 6, 2,
     "activation_alpha activation_beta activations clip direction hidden_size layout"},
};

}  // namespace

std::span<const Operator> recurrent_operators() { return kRecurrentRows; }

}  // namespace ulpscope::ops
