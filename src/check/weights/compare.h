#pragma once

// Pairs a port's weights with a model's, and judges each. See docs/weights.md.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pairing/pairing.h"
#include "tensor/trace.h"
#include "verdict/report.h"

namespace ulpscope {

// What is to be said about the port's weights.
struct WeightFindings {
  // There is one stage for each weight that was judged, in the model's order.
  std::vector<Stage> stages;
  // These weights of the port have no partner.
  std::vector<std::string> unpaired;
  std::vector<std::string> guesses;
  std::vector<std::string> notes;
  // The user's map, in which the lines that paired a weight are marked.
  NameMap map;
};

// The port's values of one of the model's weights, in the model's arrangement.
struct PortWeight {
  Tensor values;
  // What ggml would convert activations to for a product with it.
  std::string_view ggml_activations;
};

struct WeightComparison {
  WeightFindings findings;
  // The port's partner of each weight of the model, if it has one.
  std::vector<std::optional<PortWeight>> partners;
  // The model's floating-point weights, or pieces of them, that have no partner.
  std::vector<std::string> missing;
  // These weights would not pass, but --ignore names them.
  std::vector<Stage> trusted;
};

// Pairs the weights and judges each pair. Throws if no weight pairs.
WeightComparison compare_weights(std::span<const NamedTensor> model, Trace port, const PairingOptions& options);

// Whether the tensors are a converted or packed model, which `diff` judges as weights unless it is given a rule.
bool is_converted_model(const Trace& trace);

// The report of `diff` on the weights alone.
Report diff_weights(Trace model, Trace port, const PairingOptions& options);

}  // namespace ulpscope
