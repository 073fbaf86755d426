// LSTM, GRU and plain RNN layers. The graph's operators have the gates in another order, and an axis for the direction.

#include <string>
#include <utility>
#include <vector>

#include "import/coreml/ops/families.h"

namespace ulpscope::coreml {
namespace {

struct ActivationParameter {
  std::string_view name;
  bool is_gate;
};

class Recurrent {
 public:
  // `gates` has, for each gate of the graph's operator, its place in Core ML's weights.
  Recurrent(const Parameters& in, Emitter& out, Integers gates, std::string_view direction)
      : in_(in), out_(out), gates_(std::move(gates)), direction_(direction), hidden_(in.extent("weight_hh", 1)) {
    attributes.set("hidden_size", hidden_);
    if (direction == "bidirectional") attributes.set("direction", "bidirectional");
  }

  // Returns a parameter with its gates in the graph's order, or zeros if an optional parameter is absent.
  ValueId weights(const std::string& name) const { return weights(name, gates_); }
  ValueId weights(const std::string& name, const Integers& gates) const {
    Values parts;
    for (int64_t i = 0; i < directions(); ++i) {
      const std::string own = i == 0 ? name : name + "_back";
      Values blocks;
      for (const int64_t gate : gates) {
        blocks.push_back(in_.has(own) || name.starts_with("weight")
                             ? out_.slice(in_.value(own), 0, gate * hidden_, (gate + 1) * hidden_)
                             : out_.filled({hidden_}, 0, in_.value("weight_hh")));
      }
      parts.push_back(out_.unsqueeze(out_.concat(blocks), {0}));
    }
    return out_.concat_if_several(parts, 0);
  }

  // Returns the biases of the input and of the state, side by side.
  ValueId biases(const std::string& of_input, const std::string& of_state) const {
    return out_.concat({weights(of_input), weights(of_state)}, 1);
  }

  ValueId state(std::string_view name) const {
    return out_.transpose(out_.reshape(in_.value(name), {-1, directions(), hidden_}), {1, 0, 2});
  }

  void set_activations(std::initializer_list<ActivationParameter> parameters) {
    std::vector<std::string> names;
    std::vector<double> slopes;
    for (int64_t i = 0; i < directions(); ++i) {
      for (const auto& [name, is_gate] : parameters) {
        std::string_view own = is_gate ? "Sigmoid" : "Tanh";
        if (in_.has(name)) {
          own = in_.choice(name, {"Sigmoid", "Tanh", "Relu", "hard_sigmoid", "sigmoid_hard", "scaled_tanh", "linear"});
        }
        const bool is_hard = own == "hard_sigmoid" || own == "sigmoid_hard";
        if (is_hard || own == "linear") {
          names.emplace_back(is_hard ? "HardSigmoid" : "LeakyRelu");
          slopes.push_back(is_hard ? 0.2 : 1);
        } else {
          // No parameter gives the scales of scaled_tanh, so they are 1.
          names.emplace_back(own == "scaled_tanh" ? "Tanh" : own);
        }
      }
    }
    attributes.set("activations", names);
    if (!slopes.empty()) attributes.set("activation_alpha", slopes);
  }

  // `operands` follow x and the two weights. A layer in reverse gives its steps in the order in which it takes them.
  Values run(std::string_view op, Values operands, size_t states) const {
    const ValueId x = direction_ == "reverse" ? out_.reversed(in_.value("x"), {0}) : in_.value("x");
    operands.insert(operands.begin(), {x, weights("weight_ih"), weights("weight_hh")});
    Values results = out_.ops(op, operands, 1 + states, attributes);
    const int64_t width = directions() * hidden_;
    const ValueId last = results[1];
    for (size_t i = 1; i <= states; ++i) {
      results[i] = out_.reshape(out_.transpose(results[i], {1, 0, 2}), {-1, width});
    }
    results[0] = in_.flag("output_sequence")
                     ? out_.op("Reshape", {out_.transpose(results[0], {0, 2, 1, 3}), out_.integers({0, 0, width})})
                     : out_.reshape(out_.transpose(last, {1, 0, 2}), {1, -1, width});
    return results;
  }

  Attributes attributes;

 private:
  int64_t directions() const { return direction_ == "bidirectional" ? 2 : 1; }

  const Parameters& in_;
  Emitter& out_;
  Integers gates_;
  std::string_view direction_;
  int64_t hidden_;
};

// Core ML's gates are input, forget, output, cell.
Values lstm(const Parameters& in, Emitter& out, std::string_view op) {
  Recurrent layer(in, out, {0, 2, 1, 3}, in.choice("direction", {"forward", "reverse", "bidirectional"}));
  layer.set_activations({{"recurrent_activation", true}, {"cell_activation", false}, {"activation", false}});
  const bool peeps = in.has("peephole") || in.has("peephole_back");
  return layer.run(op,
                   {layer.biases("bias", ""), kNoValue, layer.state("initial_h"), layer.state("initial_c"),
                    peeps ? layer.weights("peephole", {0, 2, 1}) : kNoValue},
                   2);
}

// Core ML's gates are reset, output, update. With reset_after, `bias` applies only to the state.
Values gru(const Parameters& in, Emitter& out, std::string_view op) {
  Recurrent layer(in, out, {2, 0, 1}, in.choice("direction", {"forward", "reverse"}));
  layer.set_activations({{"recurrent_activation", true}, {"activation", false}});
  layer.attributes.set("linear_before_reset", in.integer("reset_after", 0));
  return layer.run(op, {layer.biases("input_bias", "bias"), kNoValue, layer.state("initial_h")}, 1);
}

Values rnn(const Parameters& in, Emitter& out, std::string_view op) {
  Recurrent layer(in, out, {0}, in.choice("direction", {"forward", "reverse"}));
  layer.set_activations({{"activation", false}});
  return layer.run(op, {layer.biases("bias", ""), kNoValue, layer.state("initial_h")}, 1);
}

constexpr Operation kRecurrentRows[] = {{"gru", gru, "GRU"}, {"lstm", lstm, "LSTM"}, {"rnn", rnn, "RNN"}};

}  // namespace

std::span<const Operation> recurrent_operations() { return kRecurrentRows; }

}  // namespace ulpscope::coreml
