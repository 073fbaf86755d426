#include "verdict/cases.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "base/containers.h"
#include "base/text.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

void append_new(std::vector<std::string>& to, const std::vector<std::string>& more) {
  const std::set<std::string> known(to.begin(), to.end());
  std::ranges::copy_if(more, std::back_inserter(to), [&](const std::string& text) { return !known.contains(text); });
}

void keep_unreached_in_both(Coverage& all, const Coverage& more) {
  std::erase_if(all.unreached, [&](const auto& entry) { return !more.unreached.contains(entry.first); });
  for (auto& [name, slices] : all.unreached) slices.keep_common(more.unreached.at(name));
  all.longest_sequence = std::max(all.longest_sequence, more.longest_sequence);
}

std::set<std::string> names_that_pass(const std::vector<Stage>& stages) {
  std::set<std::string> names;
  for (const Stage& stage : stages) {
    if (passes(stage.verdict())) names.insert(stage.name);
  }
  return names;
}

// A stage that one case could not test raises no doubt if it passes in another case.
void drop_doubts_of_tested_stages(std::vector<Stage>& stages) {
  const std::set<std::string> tested = names_that_pass(stages);
  for (Stage& stage : stages) {
    if (tested.contains(stage.name) && stage.evidence.doubts.erase(Doubt::untestable) > 0 && passes(stage.verdict()))
      stage.next_step.clear();
  }
}

// Some gradients are constant or zero for all inputs, such as that of a bias before a softmax. No case can test them.
bool is_vanishing_gradient(const Stage& stage) {
  if (!stage.name.ends_with(".grad")) return false;
  const auto is_all_noise = [](const SizeTest& size) { return !(size.expected_of_signal < policy::kGrossError); };
  return stage.evidence.doubts.contains(Doubt::untestable) || std::ranges::any_of(stage.evidence.sizes, is_all_noise);
}

}  // namespace

Report pooled(std::vector<Report> cases) {
  if (cases.size() == 1) return std::move(cases.front());
  Report all = cases.front();
  all.stages.resize(all.weight_count);
  all.jumps.clear();
  all.notes.clear();
  all.case_count = static_cast<int>(cases.size());
  for (int number = 1; Report& one : cases) {
    for (const Jump& jump : one.jumps)
      all.jumps.push_back({all.stages.size() + jump.stage - one.weight_count, jump.factor});
    for (Stage& stage : std::span(one.stages).subspan(one.weight_count)) {
      stage.case_number = number;
      all.stages.push_back(std::move(stage));
    }
    append_new(all.unpaired.reference, one.unpaired.reference);
    append_new(all.unpaired.port, one.unpaired.port);
    append_new(all.guesses, one.guesses);
    append_new(all.notes, one.notes);
    append_new(all.files, one.files);
    if (number > 1) append(all.reservations, one.reservations);
    if (!all.fault) all.fault = one.fault;
    keep_unreached_in_both(all.coverage, one.coverage);
    ++number;
  }
  drop_doubts_of_tested_stages(all.stages);
  return all;
}

Report pooled_for_kernel(std::vector<Report> cases, KernelCases kernel, std::optional<Finding> fault) {
  Report all = cases.empty() ? Report{.reference = "reference"} : pooled(std::move(cases));
  const std::set<std::string> tested = names_that_pass(all.stages);
  std::set<std::string> informative;
  for (const Stage& stage : all.stages) {
    if (!is_vanishing_gradient(stage)) informative.insert(stage.name);
  }
  std::erase_if(all.stages, [&](const Stage& stage) {
    return stage.verdict() == Verdict::undecided &&
           (tested.contains(stage.name) || (!informative.contains(stage.name) && !tested.empty()));
  });
  // The stages' advice assumes a port that can dump more tensors, which a kernel cannot.
  for (Stage& stage : all.stages) stage.next_step.clear();
  all.port = "kernel";
  all.kernel = std::move(kernel);
  all.fault = std::move(fault);
  return all;
}

std::vector<std::string> all_notes(const Report& report) {
  std::vector<std::string> notes = report.notes;
  const Coverage& coverage = report.coverage;
  int64_t count = 0;
  std::string example;
  for (const auto& [name, slices] : coverage.unreached) {
    count += std::ssize(slices.indices) * slices.size;
    if (example.empty() && count > 0) example = name;
  }
  if (count > 0) {
    notes.push_back(
        fmt::format("these inputs never reach {} of the weights' values, such as unused experts in {}, so a fault "
                    "there cannot show",
                    count, quote(example)));
  }
  if (report.case_count > 1 && coverage.longest_sequence > 0) {
    notes.push_back(fmt::format("no case has more than {} tokens, so a fault at a later position cannot show",
                                coverage.longest_sequence));
  }
  return notes;
}

}  // namespace ulpscope
