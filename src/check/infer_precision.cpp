#include "check/infer_precision.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <utility>
#include <vector>

#include "base/text.h"
#include "check/walk_check.h"
#include "measure/printed.h"
#include "measure/reconcile.h"
#include "measure/sampling.h"
#include "numeric/convert.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

// These are ordered from the least noise to the most.
constexpr auto kWiderPrecisions = std::to_array<std::string_view>({"tf32", "f16", "bf16"});
constexpr std::string_view kNarrowSums = "accumulate=f16";
constexpr const char* kGuessed = "in a precision that is a guess";

// Returns an entry's floating-point values, if they can be read without a partner.
std::optional<Tensor> floats_of(const NamedTensor& entry) {
  const std::vector<Tensor> readings = possible_readings(entry);
  if (readings.empty() || !is_float(readings[0].format())) return std::nullopt;
  return before_printing(readings[0], {entry.printed_digits, entry.printed_step}, Format::f32);
}

std::vector<Tensor> computed_values(const GraphModel& model, const Port& port) {
  std::vector<Tensor> values;
  for (const Pair& pair : port.pairing().pairs) {
    if (!model.stages()[pair.reference].is_computed()) continue;
    if (const auto floats = floats_of(port.trace().entries[pair.port])) values.push_back(*floats);
  }
  return values;
}

bool holds(Format format, const Tensor& tensor) {
  constexpr int64_t kChunk = 1 << 14;
  std::vector<double> chunk;
  for (int64_t first = 0; tensor.format() != format && first < tensor.size(); first += kChunk) {
    chunk.resize(std::min(kChunk, tensor.size() - first));
    tensor.read(first, chunk);
    if (!holds_all(format, chunk)) return false;
  }
  return true;
}

// Whole numbers such as pixels, multiples of 1/4 and constants lie on a narrow grid without ever having been rounded to
// it. Rounded values are many, have fractions, and use the grid's last bit in their small binades as well.
bool shows_rounding(Format format, std::span<const Tensor> tensors) {
  constexpr int64_t kSampled = 256;
  std::set<double> different;
  std::set<int> binades;
  std::set<int> binades_with_last_bit;
  bool has_fractions = false;
  for (const Tensor& tensor : tensors) {
    for (const int64_t index : spread_indices(tensor.size(), kSampled)) {
      double value = 0;
      tensor.read(index, std::span(&value, 1));
      if (value == 0 || !std::isfinite(value)) continue;
      different.insert(value);
      binades.insert(std::ilogb(value));
      if (std::fmod(value / ulp(value, format), 2) != 0) binades_with_last_bit.insert(std::ilogb(value));
      // Where the grid's steps are wider than 1, whole numbers are all that it has.
      has_fractions |= value != std::floor(value) || ulp(value, format) > 1;
    }
  }
  return std::ssize(different) >= policy::kFewestOnGrid && has_fractions &&
         binades_with_last_bit.size() >= std::min<size_t>(binades.size(), 2);
}

Format narrowest_format(std::span<const Tensor> values) {
  for (const Format format : {Format::bf16, Format::f16}) {
    const auto is_stored_so = [&](const Tensor& tensor) { return tensor.format() == format; };
    const auto fits = [&](const Tensor& tensor) { return holds(format, tensor); };
    if (values.empty() || !std::ranges::all_of(values, fits)) continue;
    if (std::ranges::all_of(values, is_stored_so) || shows_rounding(format, values)) return format;
  }
  return Format::f32;
}

// How many stages come before the first that differs.
size_t clean_stages(const Report& report) {
  return std::ranges::find_if(report.stages, &Stage::differs) - report.stages.begin();
}

// A rewrite of the graph that reproduces the port is a fault in any precision.
bool has_definite_cause(const Report& report) {
  const Stage* failure = first_failure(report.stages);
  return failure != nullptr && std::ranges::any_of(failure->causes, [](const Finding& cause) {
           return cause.kind != "lower_precision" && cause.kind != "tf32_operands" && cause.kind != "f16_accumulation";
         });
}

void say_consistent_with(std::string_view name, const Report& in_f32, Report& report) {
  const std::string failure = quote(in_f32.first_difference().value_or(""));
  report.notes.push_back(
      fmt::format("the port is consistent with {}, not with f32: in f32, {} differs", name, failure));
  report.reservations.push_back(
      {Doubt::guessed_precision, kGuessed,
       fmt::format("If the port computes in {0}, say so with --precision {0}. If it computes in f32, "
                   "--precision f32 shows where it differs.",
                   name)});
}

void say_sums_are_narrow(const Report& with_wide_sums, Report& report) {
  report.notes.push_back(
      fmt::format("the port is consistent with running sums in f16, not in f32: with those, {} differs",
                  quote(with_wide_sums.first_difference().value_or(""))));
  report.reservations.push_back(
      {Doubt::guessed_precision, kGuessed,
       fmt::format("Core ML does not promise wide sums. To accept narrow ones, say so with --precision {}. "
                   "Otherwise --precision declared shows where the port differs.",
                   kNarrowSums)});
}

// Whether a dump could be the work of a runtime that keeps to the model's types: where the model has f16 operations,
// the dump has f16 numbers.
bool keeps_to_declared_halves(const GraphModel& model, const Port& port) {
  const std::vector<bool> is_half = model.half_values();
  return std::ranges::count(is_half, true) > 0 && std::ranges::all_of(port.pairing().pairs, [&](const Pair& pair) {
           const auto values =
               is_half[model.value_of(pair.reference)] ? floats_of(port.trace().entries[pair.port]) : std::nullopt;
           return !values || holds(Format::f16, *values);
         });
}

// A runtime that keeps to the model's types may have running sums in f16, as Apple's does. A port that passes only with
// such sums is undecided at best.
Report check_at_declared_types(const Bound<GraphModel>& reference, Port& port, const CheckOptions& options) {
  Report report = walk_check(reference, port, Precision::declared(), options);
  report.guesses.emplace_back("the precision is taken to be the declared one, from the port's values");
  const bool differs = report.verdict() == Verdict::differs;
  if (first_failure(report.stages) == nullptr || (differs && has_definite_cause(report))) return report;

  Report narrow = walk_check(reference, port, parse_precision(kNarrowSums), options);
  const bool explains_more =
      differs ? clean_stages(narrow) > clean_stages(report) : first_failure(narrow.stages) == nullptr;
  if (!explains_more) return report;
  if (differs && narrow.verdict() != Verdict::differs) say_sums_are_narrow(report, narrow);
  narrow.guesses.push_back(fmt::format("the precision is taken to be {}, which explains the most stages", kNarrowSums));
  return narrow;
}

}  // namespace

Report walk_check_inferring_precision(const Bound<GraphModel>& reference, Port& port, const CheckOptions& options) {
  if (keeps_to_declared_halves(*reference.model, port)) return check_at_declared_types(reference, port, options);
  const Format format = narrowest_format(computed_values(*reference.model, port));
  Report report = walk_check(reference, port, parse_precision(name_of(format)), options);
  if (format != Format::f32 || report.verdict() != Verdict::differs || has_definite_cause(report)) {
    report.guesses.push_back(fmt::format("the precision is taken to be {}, from the port's values", name_of(format)));
    return report;
  }

  const Report in_f32 = report;
  std::string_view best = "f32";
  for (const std::string_view name : kWiderPrecisions) {
    Report other = walk_check(reference, port, parse_precision(name), options);
    // Without a precision that passes, the one that explains the most stages shows the fault best.
    if (clean_stages(other) <= clean_stages(report)) continue;
    report = std::move(other);
    best = name;
    if (report.verdict() != Verdict::differs) break;
  }
  if (report.verdict() != Verdict::differs) say_consistent_with(best, in_f32, report);
  report.guesses.push_back(fmt::format("the precision is taken to be {}, which explains the most stages", best));
  return report;
}

}  // namespace ulpscope
