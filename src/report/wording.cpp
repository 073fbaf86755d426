#include "report/wording.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope::wording {
namespace {

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string fraction_text(double fraction) {
  return fraction >= 1e-3 && fraction < 1 ? fmt::format("{:.2g}%", 100 * fraction) : fmt::format("{:.1e}", fraction);
}

std::string passing_conclusion(const Report& report) {
  const int64_t count = std::ssize(report.stages);
  const std::string all = count == 1 ? "the stage is" : fmt::format("all {} stages are", count);
  if (report.kernel) {
    const double bound = report.kernel->typical_bound;
    return fmt::format(
        "{}: no case differs{}", name_of(report.verdict()),
        bound > 0 ? fmt::format("; half of them rule out errors above {} of the signal", fraction_text(bound)) : "");
  }
  if (report.verdict() == Verdict::identical) return fmt::format("identical: {} equal in every element", all);
  if (report.verdict() == Verdict::within_tolerance) return fmt::format("within_tolerance: {} within the rule", all);
  double bound = 0;
  int64_t bypassed = 0;
  for (const Stage& stage : report.stages) {
    if (stage.size() == nullptr) continue;
    bypassed += stage.size()->is_bypassed ? 1 : 0;
    if (!stage.size()->is_bypassed) bound = std::max(bound, ruled_out(*stage.size()));
  }
  std::string text = fmt::format("rounding: {} within rounding", all);
  if (bound > 0) {
    text += fmt::format("; errors above {} of the signal, spread over a tensor, are ruled out", fraction_text(bound));
  }
  if (bypassed > 0) text += fmt::format(", except in {} that later ones vouch for", counted(bypassed, "noisy stage"));
  return text;
}

void add_statistics(const Stage& stage, const Statistics& statistics, std::vector<std::string>& lines) {
  if (statistics.worst_index >= 0) {
    lines.push_back(fmt::format("largest error {:.3g} at {}: reference {:.9g}, port {:.9g}", statistics.max_error,
                                shape_text(unravel(statistics.worst_index, stage.shape)), statistics.worst_reference,
                                statistics.worst_port));
    lines.push_back(fmt::format("mean error {:.3g}, relative RMS {:.3g}, cosine {:.8g}, PSNR {:.1f} dB{}",
                                statistics.mean_error, statistics.relative_rms, statistics.cosine, statistics.psnr,
                                statistics.finite < statistics.count ? " (finite elements only)" : ""));
  }
  if (statistics.nan_in_both > 0) {
    lines.push_back(fmt::format("NaN on both sides in {}", counted(statistics.nan_in_both, "element")));
  }
}

void add_noise(const Stage& stage, const SizeTest& noise, std::vector<std::string>& lines) {
  lines.push_back(fmt::format("against expected {}rounding: RMS {}x (limit {}x), largest {}x (limit {}x)",
                              stage.precision.empty() ? "" : stage.precision + ' ', ratio_text(noise.rms_z),
                              ratio_text(noise.rms_z_limit), ratio_text(noise.max_z), ratio_text(noise.max_z_limit)));
}

std::string choices_text(const ChoiceCounts& choices) {
  std::string text = fmt::format("{} could go either way", counted(choices.open, "near tie"));
  if (choices.flipped == 0) return text;
  return fmt::format("{}; in the port {} went the other way, by margins of up to {:.2g} times their expected error",
                     text, choices.flipped, choices.widest_margin);
}

}  // namespace

std::string label(const Stage& stage) {
  return stage.case_number == 0 ? stage.name : fmt::format("{} (case {})", stage.name, stage.case_number);
}

std::string conclusion(const Report& report) {
  if (passes(report.verdict())) return passing_conclusion(report);
  if (report.fault) return fmt::format("differs: a kernel has a fault ({})", report.fault->kind);
  const Stage* const failure = first_failure(report.stages);
  if (failure == nullptr) {
    if (!report.unpaired.stands_in_the_way() && !report.reservations.empty()) {
      return "undecided: every stage passes, but " + report.reservations.front().text;
    }
    const size_t count = report.unpaired.reference.size() + report.unpaired.port.size();
    return fmt::format("undecided: every pair passes, but {} found no partner",
                       counted(static_cast<int64_t>(count), "tensor"));
  }
  const int64_t token = failure->first_token.value_or(0);
  const std::string place = label(*failure) + (token > 0 ? fmt::format(", from token {}", token) : "");
  if (report.stages.size() == 1) return fmt::format("{}: {}", name_of(report.verdict()), place);
  return fmt::format("{}: {} of {} stages, first {}", name_of(report.verdict()),
                     std::ranges::count(report.stages, report.verdict(), &Stage::verdict), report.stages.size(), place);
}

std::string growth(const Report& report) {
  constexpr size_t kShown = 3;
  constexpr int64_t kTrend = 4;  // A trend takes at least this many undecided stages.
  if (report.jumps.empty()) {
    const bool is_gradual = report.verdict() == Verdict::undecided && !report.reanchored &&
                            std::ranges::count(report.stages, Verdict::undecided, &Stage::verdict) >= kTrend;
    return is_gradual ? "The error does not jump at any stage. It grows by degrees, as rounding does." : "";
  }
  if (report.jumps.size() == 1 && &report.stages[report.jumps[0].stage] == first_failure(report.stages)) return "";
  std::vector<Jump> largest = report.jumps;
  std::ranges::stable_sort(largest, std::greater(), &Jump::factor);
  largest.resize(std::min(largest.size(), kShown));
  std::ranges::sort(largest, {}, &Jump::stage);
  std::vector<std::string> places;
  for (const auto& [stage, factor] : largest) {
    const std::string size = std::isfinite(factor) ? ratio_text(factor) + 'x' : "from 0";
    places.push_back(fmt::format("{} ({})", report.stages[stage].name, size));
  }
  return fmt::format("The error jumps above that of every earlier stage at {}.", join(places, ", "));
}

std::string overview(const Report& report) {
  if (report.fault) return report.fault->detail;
  if (report.kernel) return fmt::format("judged {}; rule: {}", counted(report.kernel->judged, "case"), report.rule);
  const int64_t paired = std::ssize(report.stages);
  return fmt::format("paired {} of {}{}; rule: {}", paired,
                     counted(paired + std::ssize(report.unpaired.reference), "stage"),
                     report.case_count > 1 ? " in " + counted(report.case_count, "case") : "", report.rule);
}

std::vector<std::string> failing_case(const KernelCases& kernel) {
  std::vector<std::string> lines;
  if (!kernel.condition.empty()) lines.push_back(fmt::format("It fails {}.", kernel.condition));
  if (!kernel.smallest.empty()) lines.push_back(fmt::format("Smallest case: {}.", kernel.smallest));
  return lines;
}

std::string heading(const Stage& stage) {
  std::vector<std::string> facts;
  if (!stage.origin.empty()) facts.push_back(stage.origin);
  if (stage.port_name != stage.name) facts.push_back("port: " + stage.port_name);
  const std::string title = label(stage) + ' ' + shape_text(stage.shape);
  return facts.empty() ? title : fmt::format("{} ({})", title, join(facts, "; "));
}

double headline_error(const Statistics& statistics) {
  return std::isfinite(statistics.max_error) ? statistics.relative_rms : statistics.max_error;
}

std::vector<std::string> details(const Stage& stage) {
  std::vector<std::string> lines;
  if (stage.statistics) add_statistics(stage, *stage.statistics, lines);
  if (stage.size()) add_noise(stage, *stage.size(), lines);
  if (stage.choices.open > 0) lines.push_back(choices_text(stage.choices));
  lines.insert(lines.end(), stage.notes.begin(), stage.notes.end());
  for (const Finding& pattern : stage.patterns) lines.push_back("Pattern: " + pattern.detail);
  for (const Finding& cause : stage.causes) lines.push_back("Cause: " + cause.detail);
  return lines;
}

std::vector<std::string> unpaired(const Unpaired& tensors, size_t limit) {
  // A name that both sides have, and that still made no pair, was skipped on at least one of them.
  const auto split = [](std::vector<std::string> names, const std::vector<std::string>& others) {
    const std::unordered_set<std::string_view> shared(others.begin(), others.end());
    const auto rest = std::ranges::stable_partition(names, [&](const auto& name) { return shared.contains(name); });
    return std::pair(std::vector(names.begin(), rest.begin()), std::vector(rest.begin(), rest.end()));
  };
  const auto [in_both, in_reference] = split(tensors.reference, tensors.port);
  std::vector<std::string> lines;
  const auto add = [&](std::string_view where, const std::vector<std::string>& names) {
    if (names.empty()) return;
    const size_t shown = std::min(names.size(), limit);
    lines.push_back(fmt::format("{}{}: {}{}", where, tensors.allowed ? " (allowed)" : "",
                                join(std::span(names).first(shown), ", "),
                                shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : ""));
  };
  add("only in the reference", in_reference);
  add("only in the port", split(tensors.port, tensors.reference).second);
  add("on both sides, but not compared", in_both);
  return lines;
}

std::string mark(Verdict verdict) {
  if (passes(verdict)) return "";
  return verdict == Verdict::differs ? "&#10005; " : "&#9651; ";
}

std::string markup(std::string_view text) {
  std::string result;
  for (const char c : printable(text)) {
    switch (c) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      case '"': result += "&quot;"; break;
      default: result += c;
    }
  }
  return result;
}

}  // namespace ulpscope::wording
