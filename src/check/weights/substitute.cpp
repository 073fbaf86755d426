#include "check/weights/substitute.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "check/weights/judge.h"
#include "io/encodings.h"
#include "io/names.h"
#include "measure/statistics.h"
#include "pairing/weights/partners.h"

namespace ulpscope {
namespace {

std::string counted_weights(size_t count) { return fmt::format("{} weight{}", count, count == 1 ? "" : "s"); }

std::string storage_text(const Tensor& stored) {
  const std::string encoding = stored.encoding() == nullptr ? "" : stored.encoding()->description();
  return encoding.empty() ? std::string(name_of(stored.format()))
                          : fmt::format("{} ({})", name_of(stored.format()), encoding);
}

class Substitution {
 public:
  Substitution(Graph& graph, std::span<Tensor> inputs, const Trace& port, const PairingOptions& options)
      : port_(port.entries), options_(options), port_is_used_(port_.size()) {
    for (const Skipped& part : port.skipped) {
      if (!part.is_label() && !is_ignored(part.name)) findings_.unpaired.push_back(part.name);
    }
    std::vector<Tensor*> place_of(graph.values.size());
    for (size_t id = 0; id < graph.values.size(); ++id) {
      Value& value = graph.values[id];
      if (value.constant && !value.temporary) place_of[id] = &*value.constant;
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (graph.inputs[i].info.fallback) place_of[graph.inputs[i].value] = &inputs[i];
    }
    const auto list = [&](size_t id) {
      if (place_of[id] == nullptr) return;
      model_.push_back({graph.values[id].name, *place_of[id]});
      places_.push_back(std::exchange(place_of[id], nullptr));
    };
    for (const Node& node : graph.nodes) {
      for (const ValueId id : node.inputs) {
        if (id != kNoValue) list(id);
      }
    }
    for (size_t id = 0; id < graph.values.size(); ++id) list(id);
    replaced_.resize(model_.size());
  }

  WeightFindings run() {
    WeightPairing pairing = pair_weights(model_, port_, options_.map);
    require(!pairing.pairs.empty(),
            "no tensor pairs with a weight of the model, by name or by content. Is it of this model, and dequantised?");
    for (const WeightPair& pair : pairing.pairs) take(pair);

    findings_.map = std::move(pairing.map);
    for (auto& [model, stage] : judged_) findings_.stages.push_back(std::move(stage));
    for (size_t i = 0; i < port_.size(); ++i) {
      if (!port_is_used_[i] && !is_ignored(port_[i].name)) findings_.unpaired.push_back(port_[i].name);
    }
    for (const auto& [guess, names] : guesses_) {
      findings_.guesses.push_back(fmt::format("{} {}, such as {}", counted_weights(names.size()), guess, names[0]));
    }
    summarise();
    return std::move(findings_);
  }

 private:
  bool is_ignored(const std::string& name) const {
    return std::ranges::any_of(options_.ignore, [&](const std::string& glob) { return glob_matches(glob, name); });
  }

  void take(const WeightPair& pair) {
    const NamedTensor& own = model_[pair.model];
    Stage stage{
        .name = own.name, .port_name = port_[pair.port].name, .paired_by = pair.by, .shape = own.tensor.shape()};
    const bool is_judged = !is_ignored(stage.name) && !is_ignored(stage.port_name);
    if (pair.stored.size() != own.tensor.size()) {
      stage.evidence.add(Fault::shape);
      stage.notes.push_back(fmt::format("The port's weight is {} {}, so the reference keeps the model's.",
                                        name_of(pair.stored.format()), shape_text(pair.stored.shape())));
    } else if (!substitute(pair, stage)) {
      return;
    }
    port_is_used_[pair.port] = true;
    if (!passes(stage.verdict())) stage.next_step = next_step_for(stage.verdict());
    if (is_judged) {
      judged_.emplace(pair.model, std::move(stage));
    } else if (!passes(stage.verdict()) && replaced_[pair.model]) {
      trusted_.push_back(std::move(stage));
    }
  }

  // Returns whether the pair stands.
  bool substitute(const WeightPair& pair, Stage& stage) {
    const Tensor& own = model_[pair.model].tensor;
    const Tensor values = arranger_.arranged(pair.stored, pair.arrangement, own.shape());
    // The reference has room for one tensor in the place of each weight.
    if (pair.is_second && replaced_[pair.model] && measure(*places_[pair.model], values).unequal > 0) return false;
    stage.notes.push_back(fmt::format("The port's weight is {}{}{}.", storage_text(pair.stored),
                                      pair.arrangement.text.empty() ? "" : ", ", pair.arrangement.text));
    with_context("tensor " + quote(stage.port_name), [&] { judge_weight(own, values, stage); });
    if (pair.is_second && !passes(stage.verdict())) return false;

    const std::string names = fmt::format("{} -> {}", stage.port_name, stage.name);
    if (pair.by == PairedBy::content) guesses_["paired by content"].push_back(names);
    if (pair.by == PairedBy::similar_name) guesses_["paired by similar name"].push_back(names);
    if (pair.by == PairedBy::position) guesses_["paired as the last of a size"].push_back(names);
    if (!pair.arrangement.text.empty()) guesses_["taken as " + pair.arrangement.text].push_back(names);
    if (!is_float(own.format()) || !is_float(values.format())) return true;
    // A result takes its type from its operands, so a narrow weight is widened. A wider one keeps its values.
    const bool fits = bytes_of(values.format()) <= bytes_of(own.format()) && bytes_of(own.format()) >= 4;
    *places_[pair.model] = fits ? converted(values, own.format()) : values;
    replaced_[pair.model] = true;
    return true;
  }

  static std::string next_step_for(Verdict verdict) {
    return verdict == Verdict::differs
               ? "This is one of the port's weights. Look at how it was converted, and from which checkpoint."
               : "If this weight is known to be right, --ignore with its name puts it into the reference on trust.";
  }

  static std::string farthest(std::span<const Stage> stages) {
    const auto distance = [](const Stage& stage) { return stage.statistics ? stage.statistics->relative_rms : 0; };
    const auto stage = std::ranges::max_element(stages, {}, distance);
    if (stage == stages.end()) return "";
    if (stage->verdict() == Verdict::identical && distance(*stage) == 0) return "";
    return fmt::format("; the farthest from the model's is {}, by {:.2g}% RMS", quote(stage->port_name),
                       100 * distance(*stage));
  }

  void summarise() {
    findings_.notes.push_back(fmt::format("the reference has {} of the port{}",
                                          counted_weights(std::ranges::count(replaced_, true)),
                                          farthest(findings_.stages)));
    if (!trusted_.empty()) {
      findings_.notes.push_back(fmt::format("--ignore took {} on trust that would not pass{}",
                                            counted_weights(trusted_.size()), farthest(trusted_)));
    }
    std::vector<std::string> kept;
    for (size_t i = 0; i < model_.size(); ++i) {
      const Tensor& weight = model_[i].tensor;
      if (!replaced_[i] && is_float(weight.format()) && weight.size() > 1) kept.push_back(model_[i].name);
    }
    if (!kept.empty()) findings_.notes.push_back("the reference keeps the model's own " + some_names(kept));
  }

  std::span<const NamedTensor> port_;
  const PairingOptions& options_;
  // The model's weights as they were, and where each is kept.
  std::vector<NamedTensor> model_;
  std::vector<Tensor*> places_;
  std::vector<bool> replaced_;
  std::vector<bool> port_is_used_;
  Arranger arranger_;
  std::multimap<size_t, Stage> judged_;
  std::vector<Stage> trusted_;
  std::map<std::string, std::vector<std::string>> guesses_;
  WeightFindings findings_;
};

template <typename T>
void prepend(std::vector<T>& to, std::vector<T>& more) {
  to.insert(to.begin(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
}

}  // namespace

WeightFindings substitute_weights(Graph& graph, std::span<Tensor> inputs, const Trace& port,
                                  const PairingOptions& options) {
  return Substitution(graph, inputs, port, options).run();
}

void add_weights_to(Report& report, WeightFindings findings) {
  report.weight_count = findings.stages.size();
  for (Jump& jump : report.jumps) jump.stage += report.weight_count;
  prepend(report.stages, findings.stages);
  prepend(report.unpaired.port, findings.unpaired);
  prepend(report.guesses, findings.guesses);
  prepend(report.notes, findings.notes);
}

}  // namespace ulpscope
