#include "check/recorded/diff.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "check/recorded/judges.h"
#include "explain/examine.h"
#include "measure/reconcile.h"
#include "measure/statistics.h"
#include "verdict/growth.h"

namespace ulpscope {
namespace {

// What a rule holds for one stage.
struct Allowance {
  const NamedTensor* baseline = nullptr;
  const Limit* limit = nullptr;
};

// Assigns a limit to each entry of the reference. A name that repeats takes its limits in turn, and a name wins over a
// glob.
void assign_limits(const Trace& reference, const Limits& limits, std::vector<Allowance>& allowances) {
  std::unordered_map<std::string, std::vector<const Limit*>> by_name;
  std::vector<const Limit*> globs;
  for (size_t i = limits.size(); i-- > 0;) by_name[limits[i].name].push_back(&limits[i]);
  for (const Limit& limit : limits) {
    if (limit.name.find_first_of("*?") != std::string::npos) globs.push_back(&limit);
  }
  for (size_t i = 0; i < allowances.size(); ++i) {
    const std::string name = printable(reference.entries[i].name);
    if (const auto named = by_name.find(name); named != by_name.end()) {
      allowances[i].limit = named->second.back();
      if (named->second.size() > 1) named->second.pop_back();
      continue;
    }
    const auto glob = std::ranges::find_if(globs, [&](const Limit* limit) { return glob_matches(limit->name, name); });
    if (glob != globs.end()) allowances[i].limit = *glob;
  }
}

void add_provenance(const Trace& trace, Report& report) {
  report.notes.insert(report.notes.end(), trace.notes.begin(), trace.notes.end());
  report.files.insert(report.files.end(), trace.files.begin(), trace.files.end());
}

std::vector<Allowance> allowances_of(const Trace& reference, const Rule& rule, Report& report) {
  std::vector<Allowance> allowances(reference.entries.size());
  if (const auto* limits = std::get_if<LimitsRule>(&rule)) assign_limits(reference, limits->limits, allowances);
  if (const auto* run = std::get_if<BaselineRule>(&rule)) {
    const Pairing pairing =
        with_context("--baseline", [&] { return pair_up(side_of(reference), side_of(run->baseline), {}); });
    for (const Pair& pair : pairing.pairs) allowances[pair.reference].baseline = &run->baseline.entries[pair.port];
    for (const std::string& guess : pairing.guesses) report.guesses.push_back("baseline: " + guess);
    add_provenance(run->baseline, report);
  }
  return allowances;
}

void judge(const Reconciled& pair, const CompareOptions& options, const Allowance& allowance, Stage& stage) {
  const Rule& rule = options.rule;
  if (!pair.shapes_agree()) {
    stage.evidence.add(Fault::shape);
    if (pair.reference.size() == pair.port.size()) stage.statistics = measure(pair.reference, pair.port);
  } else if (std::holds_alternative<InferredRule>(rule)) {
    return rules::judge_inferred(pair, options.pictures, stage);
  } else if (std::holds_alternative<BaselineRule>(rule)) {
    return rules::judge_by_baseline(pair, allowance.baseline, options.pictures, stage);
  } else if (const auto* tolerance = std::get_if<ToleranceRule>(&rule)) {
    rules::judge_tolerance(pair, *tolerance, stage);
  } else if (const auto* ulps = std::get_if<UlpRule>(&rule)) {
    rules::judge_ulps(pair, *ulps, stage);
  } else if (const auto* probabilities = std::get_if<ProbabilityRule>(&rule)) {
    rules::judge_probabilities(pair, *probabilities, stage);
  } else if (std::holds_alternative<LimitsRule>(rule)) {
    rules::judge_limit(pair, allowance.limit, stage);
  } else {
    rules::judge_exact(pair, stage);
  }
  if (stage.differs()) examine(pair.reference, pair.port, {.picture = options.pictures}, stage);
}

std::string_view step_after_difference(const Stage& stage) {
  return stage.patterns.empty() ? "Dump the steps inside this stage on both sides, or run `ulpscope check` with the "
                                  "model to look for a cause."
                                : "Look for that pattern where this stage is computed or dumped, on either side.";
}

}  // namespace

std::string describe(const Rule& rule) {
  if (const auto* tolerance = std::get_if<ToleranceRule>(&rule)) {
    return fmt::format("rtol {:g}, atol {:g}", tolerance->rtol, tolerance->atol);
  }
  if (const auto* ulps = std::get_if<UlpRule>(&rule)) return fmt::format("at most {} ulp", ulps->steps);
  if (const auto* probabilities = std::get_if<ProbabilityRule>(&rule)) {
    return fmt::format("the same argmax, and probabilities{} within {:g}",
                       probabilities->from_logits ? " after softmax" : "", probabilities->max_error);
  }
  if (std::holds_alternative<ExactRule>(rule)) return "exact";
  if (std::holds_alternative<BaselineRule>(rule)) return "twice the baseline's error";
  return std::holds_alternative<LimitsRule>(rule) ? "limits from a file" : "plain rounding at the inferred precision";
}

void add_guesses(const std::vector<std::vector<std::string>>& guesses_by_stage, Report& report) {
  struct Line {
    const std::string* guess;
    size_t first_stage;
    size_t others;
  };
  std::vector<Line> lines;
  std::unordered_map<std::string, size_t> places;
  for (size_t stage = 0; stage < guesses_by_stage.size(); ++stage) {
    for (const std::string& guess : guesses_by_stage[stage]) {
      const auto [place, is_new] = places.emplace(guess, lines.size());
      if (is_new) lines.push_back({&guess, stage, 0});
      lines[place->second].others += is_new ? 0 : 1;
    }
  }
  for (const Line& line : lines) {
    report.guesses.push_back(fmt::format("{}{}: {}", report.stages[line.first_stage].name,
                                         line.others > 0 ? fmt::format(" and {} more", line.others) : "", *line.guess));
  }
}

Report diff_traces(const Trace& reference, const Trace& port, const Pairing& pairing, const CompareOptions& options) {
  Report report{.rule = describe(options.rule), .unpaired = pairing.unpaired, .guesses = pairing.guesses};
  add_provenance(reference, report);
  add_provenance(port, report);
  const std::vector<Allowance> allowances = allowances_of(reference, options.rule, report);

  const size_t count = pairing.pairs.size();
  report.stages.resize(count);
  std::vector<std::vector<std::string>> guesses(count);
  // Errors are kept by stage, so that the message does not depend on which thread fails first.
  std::vector<std::string> errors(count);
  parallel_for_each(static_cast<int64_t>(count), [&](int64_t i) {
    const Pair& indices = pairing.pairs[i];
    Stage& stage = report.stages[i];
    stage.name = reference.entries[indices.reference].name;
    stage.port_name = port.entries[indices.port].name;
    stage.paired_by = indices.by;
    try {
      Reconciled pair = reconcile(reference.entries[indices.reference], port.entries[indices.port]);
      stage.shape = pair.reference.shape();
      judge(pair, options, allowances[indices.reference], stage);
      guesses[i] = std::move(pair.guesses);
      if (!stage.precision.empty() && stage.precision != name_of(pair.port.format())) {
        guesses[i].push_back(fmt::format("the precision is taken to be {}, though the port is stored as {}",
                                         stage.precision, name_of(pair.port.format())));
      }
    } catch (const Error& error) {
      errors[i] = fmt::format("stage {}: {}", quote(stage.name), error.what());
    }
  });
  for (const std::string& error : errors) require(error.empty(), "{}", error);
  add_guesses(guesses, report);
  follow_error_growth(report);
  for (Stage& stage : report.stages) {
    if (stage.differs() && stage.next_step.empty()) stage.next_step = step_after_difference(stage);
  }
  const auto failures =
      std::ranges::count_if(report.stages, [](const Stage& stage) { return !passes(stage.verdict()); });
  if (!reference.ordered && !port.ordered && failures > 1) {
    report.guesses.emplace_back("neither side records the order of execution, so it is taken from the names");
  }
  return report;
}

}  // namespace ulpscope
