#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <variant>

#include "base/containers.h"
#include "check/converted/graph_port.h"
#include "check/converted/quantised_port.h"
#include "check/extra_stages.h"
#include "check/logits.h"
#include "check/reference.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

std::multiset<std::string> differing_tensors(const Report& report) {
  std::multiset<std::string> names;
  for (const Stage& stage : report.stages) {
    if (stage.differs()) names.insert(stage.port_name);
  }
  return names;
}

}  // namespace

void GraphReference::replace_model(std::shared_ptr<const GraphModel> model) {
  if (!model) return;
  graph_.model = std::move(model);
  bound_ = graph_;
}

Side GraphReference::side_for(const Port& port) const {
  Side whole = side();
  const auto own = port.is_dump() ? tokens() : std::nullopt;
  if (!own) return whole;
  std::map<int64_t, const NamedTensor*> by_size;
  for (const NamedTensor& entry : port.trace().entries) by_size.emplace(entry.tensor.size(), &entry);
  whole.produce_values = [produce = whole.produce_values, by_size, tokens = *own](ValueSink sink) {
    produce([&](size_t stage, const Tensor& value) {
      sink(stage, value);
      for (const auto& [size, entry] : by_size) {
        const int64_t held = tokens.last_held(value.shape(), *entry);
        if (held > 0) sink(stage, tokens.last_of(value, held));
      }
    });
  };
  return whole;
}

void GraphReference::add_last_tokens(const Port& port, Pairing& pairing) {
  const auto own = port.is_dump() ? tokens() : std::nullopt;
  if (!own) return;
  replace_model(with_last_tokens(graph_, *own, port.trace(), pairing));
  const auto is_short = [](const Pair& pair) { return pair.last_tokens > 0; };
  const auto first = std::ranges::find_if(pairing.pairs, is_short);
  if (first == pairing.pairs.end()) return;
  const int64_t others = std::ranges::count_if(pairing.pairs, is_short) - 1;
  pairing.guesses.push_back(fmt::format("the port has only the last {} of {} tokens of {}{}", first->last_tokens,
                                        own->count(), port.trace().entries[first->port].name,
                                        others > 0 ? fmt::format(" and {} more", others) : ""));
}

Pairing GraphReference::pair(const Port& port, const CheckOptions& options) {
  if (port.is_dump()) replace_model(with_stages_for_aliases(*graph_.model, port.trace()));
  Pairing pairing = pair_up(side_for(port), port.side(), options.compare.pairing);
  add_last_tokens(port, pairing);
  return pairing;
}

Report GraphReference::measure_rounding(Port& port, const CheckOptions& options) const {
  return with_context(graph_.name, [&] { return port.measure_rounding(graph_, options); });
}

// A stage that was paired with the wrong value spoils the next one too, since the walk goes on from it. A real fault
// does not, and pairing it otherwise would only move it there.
void GraphReference::try_better_partners(Port& port, const CheckOptions& options, Report& report) {
  const std::multiset<std::string> differing = differing_tensors(report);
  const Pairing given = port.pairing();
  std::vector<size_t> suspects;
  for (const Pair& pair : given.pairs) {
    const bool is_by_name = pair.by == PairedBy::name || pair.by == PairedBy::similar_name;
    if (is_by_name && stages()[pair.reference].kind == StageKind::inner &&
        differing.contains(port.trace().entries[pair.port].name))
      suspects.push_back(pair.port);
  }
  if (differing.size() < 2 || suspects.empty()) return;
  auto better = with_better_partners(side_for(port), port.side(), given, suspects, options.compare.pairing);
  if (!better) return;
  const auto has_moved = [&](const Pair& pair) {
    return pair.by == PairedBy::content && std::ranges::count(suspects, pair.port) > 0;
  };
  const auto moved = static_cast<size_t>(std::ranges::count_if(better->pairs, has_moved));
  const auto model = graph_.model;
  add_last_tokens(port, *better);
  port.replace_pairing(std::move(*better));
  CheckOptions by_size = options;
  by_size.finds_causes = false;
  const std::multiset<std::string> left = differing_tensors(measure_rounding(port, by_size));
  if (std::ranges::includes(differing, left) && left.size() + moved < differing.size()) {
    report = measure_rounding(port, options);
  } else {
    replace_model(model);
    port.replace_pairing(given);
  }
}

Report GraphReference::measure(Port& port, const CheckOptions& options) {
  if (!std::holds_alternative<InferredRule>(options.compare.rule)) return compare_with_run(port, options.compare);
  Report report = measure_rounding(port, options);
  if (port.is_dump()) try_better_partners(port, options, report);
  if (options.precision && options.finds_causes && port.is_dump())
    add_logit_figures(original_, graph_, port, *options.precision, report);
  append(report.notes, port.trace().notes);
  append(report.files, port.trace().files);
  if (options.measures_inherited_errors) add_inherited_errors(port, report);
  return report;
}

void GraphReference::add_inherited_errors(const Port& port, Report& report) const {
  const CompareOptions accept_all{.rule = ToleranceRule{0, std::numeric_limits<double>::max()}};
  // Names may repeat. Equal keys keep the order in which they were added.
  std::multimap<std::string, std::optional<Statistics>> measured;
  for (const Stage& stage : compare_with_run(port, accept_all).stages) {
    measured.emplace(stage.port_name, stage.statistics);
  }
  for (Stage& stage : report.stages) {
    const auto [first, end] = measured.equal_range(stage.port_name);
    if (first != end) stage.inherited = measured.extract(first).mapped();
  }
}

void GraphReference::add_findings(Report& report) const {
  if (weights_) add_weights_to(report, *weights_);
  for (const auto& [text, margin] : graph_.model->graph().assumptions) {
    report.guesses.push_back(text + ", as a correct one may");
    if (margin < policy::kUnlikelyMargin) continue;
    report.reservations.push_back({Doubt::open_choice, text + ", which rounding seldom causes",
                                   "Use inputs on which that condition has a clear margin."});
  }
}

std::unique_ptr<Port> GraphReference::graph_as_port(const Bound<GraphModel>& port, Trace provenance,
                                                    const CheckOptions& options) {
  if (!adds_quantisers(graph_, port, options))
    return std::make_unique<GraphPort>(graph_, port, std::move(provenance), options.progress);
  std::unique_ptr<Port> quantised = quantised_port(graph_, port, std::move(provenance), options);
  bound_ = graph_;
  return quantised;
}

void GraphReference::take_weights(const Trace& weights, const std::string& source, PairingOptions& options) {
  Graph graph = graph_.model->graph();
  weights_ =
      with_context("--weights " + source, [&] { return substitute_weights(graph, graph_.inputs, weights, options); });
  options.map = weights_->map;
  with_weights_ = std::make_shared<GraphModel>(std::move(graph));
  replace_model(with_weights_);
}

std::unique_ptr<ModelReference> GraphReference::on_inputs(const Bound<Model>& bound) const {
  const auto is_weight = [](const InputInfo& input) { return input.fallback.has_value(); };
  if (!with_weights_ || bound.model != original_.model || std::ranges::any_of(bound.model->inputs(), is_weight))
    return nullptr;
  auto other = std::make_unique<GraphReference>(Bound<GraphModel>{bound.name, original_.model, bound.inputs});
  other->replace_model(with_weights_);
  return other;
}

}  // namespace ulpscope
