#include "check/logits.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "noise/value_traits.h"
#include "pairing/tokens.h"

namespace ulpscope {
namespace {

// Logits have a score for each row of the table that the tokens are looked up in.
bool is_vocabulary(const GraphModel& model, int64_t count) {
  const Graph& graph = model.graph();
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    const auto& table = graph.values[node.inputs.empty() ? 0 : node.inputs[0]].constant;
    return node.is("Gather") && table && table->shape().size() == 2 && table->shape()[0] == count &&
           table->shape()[1] != count;
  });
}

Tensor stage_named(const Bound<GraphModel>& model, const std::string& name, const Precision& precision) {
  const std::vector<StageInfo>& stages = model.model->stages();
  const size_t wanted = std::ranges::find(stages, name, &StageInfo::name) - stages.begin();
  Tensor found;
  model.run(
      precision, [&](size_t stage) { return stage == wanted; }, [&](size_t, const Tensor& value) { found = value; });
  return found;
}

// A correct port holds positions and angles in f32, whatever it stores its activations in.
Precision with_wide_positions(const Bound<GraphModel>& model, Precision precision) {
  const Graph& graph = model.model->graph();
  const std::vector<ValueTraits> traits = value_traits(graph, model.model->bind(model.inputs));
  std::vector<std::string> names;
  for (size_t id = 0; id < traits.size(); ++id) {
    if (traits[id].is_position && !graph.values[id].temporary) names.push_back(graph.values[id].name);
  }
  if (!names.empty() && precision.base.storage != Format::f64)
    precision.overrides.push_back({.stages = std::move(names), .settings = {{"precision", "f32"}}});
  return precision;
}

void to_log_probabilities(std::span<double> row) {
  const double top = std::ranges::max(row);
  double sum = 0;
  for (const double logit : row) sum += std::exp(logit - top);
  for (double& logit : row) logit = logit - top - std::log(sum);
}

struct Divergence {
  // The mean over the tokens, in nats.
  double kl = 0;
  int64_t agreeing = 0;
};

Divergence divergence_of(const Tensor& port, const Tensor& model) {
  std::vector<double> p(model.shape().back());
  std::vector<double> q(p.size());
  const int64_t rows = model.size() / std::ssize(p);
  Divergence found;
  for (int64_t row = 0; row < rows; ++row) {
    model.read(row * std::ssize(p), p);
    port.read(row * std::ssize(p), q);
    found.agreeing += std::ranges::max_element(p) - p.begin() == std::ranges::max_element(q) - q.begin() ? 1 : 0;
    to_log_probabilities(p);
    to_log_probabilities(q);
    // Adding q - p to each term leaves the sum unchanged and makes every term non-negative, so a tiny divergence is not
    // lost to cancellation.
    for (size_t i = 0; i < p.size(); ++i) {
      const double gap = q[i] - p[i];
      const double term = std::isinf(p[i]) || gap > 1
                              ? std::exp(q[i]) - (std::isinf(p[i]) ? 0 : std::exp(p[i]) * (1 + gap))
                              : std::exp(p[i]) * (std::expm1(gap) - gap);
      found.kl += term / static_cast<double>(rows);
    }
  }
  return found;
}

}  // namespace

void add_logit_figures(const Bound<GraphModel>& model, const Bound<GraphModel>& ported, const Port& port,
                       const Precision& precision, Report& report) {
  const auto tokens = Tokens::among(*model.model, model.inputs);
  if (!tokens) return;
  for (const Pair& pair : port.pairing().pairs) {
    const StageInfo& output = ported.model->stages()[pair.reference];
    const NamedTensor& entry = port.trace().entries[pair.port];
    const auto stage = std::ranges::find(report.stages, entry.name, &Stage::port_name);
    if (output.kind != StageKind::output || stage == report.stages.end() || stage->size() == nullptr) continue;
    const int64_t count = element_count(stage->shape);
    if (stage->shape.empty() || entry.tensor.size() != count || !is_vocabulary(*model.model, stage->shape.back()))
      continue;
    // The emulation comes first, since its result is the smaller to hold while the other runs.
    const Tensor emulated =
        tokens->last_of(stage_named(ported, output.name, with_wide_positions(ported, precision)), pair.last_tokens);
    const Tensor exact = tokens->last_of(stage_named(model, output.name, Precision::f64()), pair.last_tokens);
    if (exact.size() != count || emulated.size() != count) continue;
    const Divergence own = divergence_of(entry.tensor, exact);
    const Divergence expected = divergence_of(emulated, exact);
    const int64_t rows = count / stage->shape.back();
    const auto agreement = [&](const Divergence& found) {
      return static_cast<double>(found.agreeing) / static_cast<double>(rows);
    };
    stage->figures.insert(stage->figures.end(), {{"kl_divergence", own.kl},
                                                 {"top_token_agreement", agreement(own)},
                                                 {"expected_kl_divergence", expected.kl},
                                                 {"expected_top_token_agreement", agreement(expected)}});
    report.notes.insert(
        report.notes.begin(),
        fmt::format("{}: KL divergence {:.2g} from the model, and the same top token at {} of {} positions; "
                    "a correct port gives about {:.2g}, and {}",
                    stage->name, own.kl, own.agreeing, rows, expected.kl, expected.agreeing));
  }
}

}  // namespace ulpscope
