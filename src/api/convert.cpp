#include "api/convert.h"

#include <algorithm>
#include <cmath>

#include "api/checkpoint.h"
#include "base/error.h"
#include "base/input_guard.h"
#include "base/text.h"
#include "io/encodings.h"
#include "io/names.h"
#include "io/source.h"
#include "numeric/rounding.h"
#include "numeric/special_values.h"

namespace ulpscope {
namespace {

// Counts the values that are beyond the format's largest or smallest, or are a NaN or an infinity that it lacks.
int64_t count_out_of_range(const Tensor& tensor, Format format, ProgressCounter& scanned) {
  constexpr int64_t kChunk = 1 << 15;
  const double high = max_finite(format);
  const double low =
      info(format).is_bare_exponent() ? min_normal(format) : round_to(-kInfinity, format, {.saturate = true});
  const bool has_infinity = info(format).non_finite == NonFinite::ieee;
  const bool has_nan = info(format).non_finite != NonFinite::none;
  std::vector<double> values;
  int64_t count = 0;
  for (int64_t first = 0; first < tensor.size(); first += kChunk) {
    values.resize(std::min(kChunk, tensor.size() - first));
    tensor.read(first, values);
    for (const double value : values) {
      if (value >= low && value <= high) continue;
      if (!(has_nan && std::isnan(value)) && !(has_infinity && std::isinf(value))) ++count;
    }
    scanned.add(std::ssize(values));
  }
  return count;
}

}  // namespace

void change_format(Trace& trace, Format format, Rounding rounding, const Progress& progress) {
  const auto holds_floats = [](const NamedTensor& entry) { return is_float(entry.tensor.format()); };
  const bool any_floats = std::ranges::any_of(trace.entries, holds_floats);
  std::vector<std::string> kept;
  std::vector<std::string> too_wide;
  int64_t out_of_range = 0;
  ProgressCounter scanned(progress, "checking the range", total_size(trace));
  for (NamedTensor& entry : trace.entries) {
    if (any_floats && !holds_floats(entry)) {
      kept.push_back(entry.name);
      scanned.add(entry.tensor.size());
      continue;
    }
    const int64_t count = format == Format::boolean ? 0 : count_out_of_range(entry.tensor, format, scanned);
    if (count > 0) too_wide.push_back(entry.name);
    out_of_range += count;
    entry.tensor = converted(entry.tensor, format, rounding);
  }
  if (!kept.empty()) trace.notes.push_back("integer tensors keep their format: " + some_names(kept));
  if (out_of_range > 0) {
    trace.notes.push_back(fmt::format("{} {} outside the range of {}, in {}", out_of_range,
                                      out_of_range == 1 ? "value was" : "values were", name_of(format),
                                      some_names(too_wide)));
  }
}

RoundingMode parse_rounding_mode(std::string name) {
  std::ranges::replace(name, '-', '_');
  const auto* found = std::ranges::find(kRoundingModeNames, name);
  require(found != kRoundingModeNames.end(), "--rounding takes one of {}, not {}.", join(kRoundingModeNames, ", "),
          quote(name));
  return static_cast<RoundingMode>(found - kRoundingModeNames.begin());
}

Trace load_described(const Source& source) {
  Trace trace = source.load();
  flatten_headerless(trace);
  for (const NamedTensor& entry : trace.entries) {
    require(!entry.headerless,
            "{}: nothing says what the bytes of {} are. Add a format and a shape, as in FILE:f32:2x33x1024.",
            source.name, quote(entry.name));
  }
  return trace;
}

Trace convert_source(const ConvertRequest& request) {
  Trace trace = load_described(request.source);
  if (!holds_several_tensors(request.output)) drop_plain_numbers(trace);
  if (trace.is_whole_file) allow_replacing(trace.files[0]);
  if (request.format) change_format(trace, *request.format, request.rounding, request.save.progress);
  save_trace(trace, request.output, request.save);
  return trace;
}

}  // namespace ulpscope
