#include "check/weights/compare.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/containers.h"
#include "base/error.h"
#include "base/text.h"
#include "check/weights/judge.h"
#include "check/weights/llama_cpp.h"
#include "check/weights/rescaled.h"
#include "io/encodings.h"
#include "io/ggml_blocks.h"
#include "io/packed_weights.h"
#include "io/pieces.h"
#include "io/source.h"
#include "measure/statistics.h"
#include "pairing/weights/partners.h"
#include "pairing/weights/roles.h"

namespace ulpscope {
namespace {

std::string storage_text(const Tensor& stored) {
  const std::string encoding = stored.encoding() == nullptr ? "" : stored.encoding()->description();
  return encoding.empty() ? std::string(name_of(stored.format()))
                          : fmt::format("{} ({})", name_of(stored.format()), encoding);
}

// The code books of the IQ types have no nearest level for a single weight, with or without an importance matrix.
Calibration calibration_of(const Trace& port, const Tensor& stored) {
  const std::string storage = storage_text(stored);
  const auto is_of = [&](std::string_view method) { return storage.find(method) != std::string::npos; };
  const bool has_matrix = port.metadata.contains("quantize.imatrix.file") && is_of("Q");
  if (is_of("GPTQ") || is_of("AWQ")) return Calibration::of_codes;
  return has_matrix || is_of("IQ1") || is_of("IQ2") || is_of("IQ3") ? Calibration::of_scales : Calibration::none;
}

bool matches_a_glob(const std::vector<std::string>& globs, std::string_view name) {
  // A piece goes by the name of its whole too.
  return std::ranges::any_of(globs, [&](const std::string& glob) {
    return glob_matches(glob, name) || glob_matches(glob, name.substr(0, name.rfind('[')));
  });
}

class WeightJudgement {
 public:
  WeightJudgement(std::span<const NamedTensor> model, const Trace& port, const PairingOptions& options)
      : wholes_(model),
        port_(port),
        options_(options),
        pairing_(pair_weights(model, port.entries, options.map)),
        partners_(pairing_.model.size()),
        port_is_used_(pairing_.port.size()) {}

  WeightComparison run() {
    require(!pairing_.pairs.empty(),
            "no tensor pairs with a weight of the model, by name or by content. Is it of this model, and dequantised?");
    for (const WeightPair& pair : pairing_.pairs) take(pair);
    excuse_rescaled_vectors();

    WeightFindings& findings = result_.findings;
    findings.map = std::move(pairing_.map);
    for (auto& [model, stage] : judged_) keep(model, std::move(stage));
    for (const Skipped& part : port_.skipped) {
      if (!part.is_label() && !is_ignored(part.name)) findings.unpaired.push_back(part.name);
    }
    for (size_t i = 0; i < pairing_.port.size(); ++i) {
      const std::string& name = pairing_.port[i].name;
      // PyTorch's batch norms keep num_batches_tracked for training alone.
      if (!port_is_used_[i] && !is_ignored(name) && !name.ends_with("num_batches_tracked"))
        findings.unpaired.push_back(name);
    }
    for (const auto& [guess, names] : guesses_) {
      findings.guesses.push_back(
          fmt::format("{} weight{} {}, such as {}", names.size(), names.size() == 1 ? "" : "s", guess, names[0]));
    }
    for (size_t i = 0; i < pairing_.model.size(); ++i) {
      const Tensor& weight = pairing_.model[i].tensor;
      if (!partners_[i] && is_float(weight.format()) && weight.size() > 1)
        result_.missing.push_back(pairing_.model[i].name);
    }
    for (size_t whole = 0, first = 0; whole < wholes_.size();
         first += std::max<size_t>(pairing_.cuts[whole++].lengths.size(), 1))
      result_.partners.push_back(partner_of_whole(whole, first));
    return std::move(result_);
  }

 private:
  bool is_ignored(const std::string& name) const { return matches_a_glob(options_.ignore, name); }

  void take(const WeightPair& pair) {
    const NamedTensor& own = pairing_.model[pair.model];
    Stage stage{.name = own.name,
                .port_name = pairing_.port[pair.port].name,
                .paired_by = pair.by,
                .shape = own.tensor.shape()};
    if (pair.stored.size() != own.tensor.size()) {
      stage.evidence.add(Fault::shape);
      stage.notes.push_back(fmt::format("The port's weight is {} {}, so the reference keeps the model's.",
                                        name_of(pair.stored.format()), shape_text(pair.stored.shape())));
    } else if (!judge(pair, stage)) {
      return;
    }
    port_is_used_[pair.port] = true;
    judged_.emplace(pair.model, std::move(stage));
  }

  // Returns whether the pair stands.
  bool judge(const WeightPair& pair, Stage& stage) {
    const Tensor& own = pairing_.model[pair.model].tensor;
    std::optional<PortWeight>& partner = partners_[pair.model];
    const Tensor values = arranger_.arranged(pair.stored, pair.arrangement, own.shape());
    // The reference has room for one tensor in the place of each weight.
    if (pair.is_second && partner && measure(partner->values, values).unequal > 0) return false;
    const std::string_view misnamed = misnaming(pair);
    if (pair.is_second && !misnamed.empty()) return false;
    stage.notes.push_back(fmt::format("The port's weight is {}{}{}.", storage_text(pair.stored),
                                      pair.arrangement.text.empty() ? "" : ", ", pair.arrangement.text));
    with_context("tensor " + quote(stage.port_name),
                 [&] { judge_weight(own, values, stage, calibration_of(port_, pair.stored)); });
    if (pair.is_second && !passes(stage.verdict())) return false;
    if (stage.differs()) append(channel_factors_, excuse_rescaled_matrix(own, values, stage));
    if (is_for_llama_cpp_) check_arrangement(port_, own, pair.arrangement, stage);
    if (!misnamed.empty()) {
      stage.evidence.add(Fault::weight);
      stage.causes.push_back(
          {"weight_misnamed", fmt::format("The port has these values as {}, which stands for another {}.",
                                          quote(stage.port_name), misnamed)});
    }

    const std::string names = fmt::format("{} -> {}", stage.port_name, stage.name);
    if (pair.by == PairedBy::content) guesses_["paired by content"].push_back(names);
    if (pair.by == PairedBy::similar_name) guesses_["paired by similar name"].push_back(names);
    if (pair.by == PairedBy::position) guesses_["paired as the last of a size"].push_back(names);
    if (!pair.arrangement.text.empty())
      guesses_[(pair.arrangement.text.starts_with("with") ? "taken " : "taken as ") + pair.arrangement.text].push_back(
          names);
    if (is_float(own.format()) && is_float(values.format())) partner = {values, ggml_activations_for(pair.stored)};
    return true;
  }

  // Returns what the port's name for a weight gets wrong, or nothing. llama.cpp finds its weights by their names, and
  // takes the embedding where the head is missing.
  std::string_view misnaming(const WeightPair& pair) const {
    if (!is_for_llama_cpp_ || pair.by != PairedBy::content) return "";
    const WeightPlace& own = model_places_[pair.model];
    const WeightPlace& other = port_places_[pair.port];
    if (own.role == kHeadRole && other.role == kEmbeddingRole &&
        std::ranges::count(port_places_, kHeadRole, &WeightPlace::role) == 0) {
      return "";
    }
    const auto is_rightly_named = [&](const WeightPair& second) {
      return second.model == pair.model && conflict_between(own, port_places_[second.port]).empty();
    };
    return std::ranges::any_of(pairing_.pairs, is_rightly_named) ? "" : conflict_between(own, other);
  }

  void excuse_rescaled_vectors() {
    for (auto& [index, stage] : judged_) {
      if (const auto& partner = partners_[index]; partner && stage.differs() && stage.causes.empty())
        excuse_rescaled_vector(pairing_.model[index].tensor, partner->values, channel_factors_, stage);
    }
  }

  void keep(size_t index, Stage stage) {
    if (stage.differs()) {
      stage.next_step = "This is one of the port's weights. Look at how it was converted, and from which checkpoint.";
    } else if (!passes(stage.verdict())) {
      stage.next_step =
          "If this weight is known to be right, --ignore with its name puts it into the reference on trust.";
    }
    if (!is_ignored(stage.name) && !is_ignored(stage.port_name)) {
      result_.findings.stages.push_back(std::move(stage));
    } else if (!passes(stage.verdict()) && partners_[index]) {
      result_.trusted.push_back(std::move(stage));
    }
  }

  // Joins the partners of a weight's pieces, which start at index `first`. A piece that has no partner keeps the
  // model's values.
  std::optional<PortWeight> partner_of_whole(size_t whole, size_t first) const {
    const WeightCut& cut = pairing_.cuts[whole];
    if (cut.lengths.empty()) return partners_[first];
    std::optional<PortWeight> result;
    std::vector<Tensor> pieces;
    for (size_t i = 0; i < cut.lengths.size(); ++i) {
      const std::optional<PortWeight>& partner = partners_[first + i];
      // The pieces may be of several types, and the coarsest activations cover them all.
      if (partner && (!result || partner->ggml_activations > result->ggml_activations)) result = partner;
      Shape shape = cut.shape;
      shape[cut.axis] = cut.lengths[i];
      const Tensor piece = converted(partner ? partner->values : pairing_.model[first + i].tensor, Format::f32);
      // Views of one arranger would evict each other from its cache if they were read alternately.
      const bool takes_turns = cut.axis > 0 && partner;
      pieces.push_back(takes_turns ? Tensor(Format::f32, shape, piece.codes()) : piece.reshaped(shape));
    }
    if (result) result->values = joined(std::move(pieces), cut.axis).reshaped(wholes_[whole].tensor.shape());
    return result;
  }

  std::span<const NamedTensor> wholes_;
  const Trace& port_;
  const PairingOptions& options_;
  WeightPairing pairing_;
  std::vector<WeightPlace> model_places_ = places_of(pairing_.model);
  std::vector<WeightPlace> port_places_ = places_of(pairing_.port);
  bool is_for_llama_cpp_ = is_llama_cpp_model(port_);
  // The partner of each of the model's weights, with pieces in place of the weights that were cut.
  std::vector<std::optional<PortWeight>> partners_;
  std::vector<bool> port_is_used_;
  Arranger arranger_;
  std::multimap<size_t, Stage> judged_;
  std::vector<std::vector<double>> channel_factors_;
  std::map<std::string, std::vector<std::string>> guesses_;
  WeightComparison result_;
};

}  // namespace

WeightComparison compare_weights(std::span<const NamedTensor> model, Trace port, const PairingOptions& options) {
  unpack_weights(port);
  undo_conversion(port);
  WeightComparison comparison = WeightJudgement(model, port, options).run();
  comparison.findings.notes = std::move(port.notes);
  return comparison;
}

bool is_converted_model(const Trace& trace) { return is_llama_cpp_model(trace) || has_packed_weights(trace); }

Report diff_weights(Trace model, Trace port, const PairingOptions& options) {
  Report report{.rule = "rounding or quantisation of weights", .files = model.files};
  append(report.files, port.files);
  drop_plain_numbers(model);
  drop_plain_numbers(port);
  unpack_weights(model);
  undo_conversion(model);
  WeightComparison comparison = compare_weights(model.entries, std::move(port), options);
  WeightFindings& findings = comparison.findings;
  for (const Skipped& part : model.skipped) {
    if (!part.is_label()) comparison.missing.push_back(part.name);
  }
  const auto is_left_out = [&](const std::string& name) {
    return !options.only.empty() && !matches_a_glob(options.only, name);
  };
  std::erase_if(findings.stages,
                [&](const Stage& stage) { return is_left_out(stage.name) && is_left_out(stage.port_name); });
  std::erase_if(findings.unpaired, is_left_out);
  std::erase_if(comparison.missing,
                [&](const std::string& name) { return is_left_out(name) || matches_a_glob(options.ignore, name); });
  require(!findings.stages.empty(), "--only and --ignore leave no pair to compare.");
  report.stages = std::move(findings.stages);
  report.weight_count = report.stages.size();
  report.unpaired = {std::move(comparison.missing), std::move(findings.unpaired), options.allow_missing};
  report.guesses = std::move(findings.guesses);
  report.notes = std::move(model.notes);
  append(report.notes, findings.notes);
  return report;
}

}  // namespace ulpscope
