#include <fmt/core.h>

#include <algorithm>

#include "api/commands.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/range_report.h"
#include "cli/written.h"
#include "io/file.h"
#include "io/image.h"
#include "io/save.h"

namespace ulpscope::cli {
namespace {

void print_json(const RunResult& result, const Precision& precision, const std::string& path) {
  JsonWriter json;
  json.begin_object().member("schema", kJsonSchema).member("precision", precision_text(precision));
  add_written(json, result.trace, path);
  add_range_events(json, result.range_events);
  fmt::print("{}\n", json.end_object().text());
}

void turn_into_pixels(Trace& trace) {
  if (trace.entries.size() != 1 || !is_float(trace.entries[0].tensor.format())) return;
  Tensor& colours = trace.entries[0].tensor;
  const auto outside =
      std::ranges::count_if(colours.values(), [](double value) { return !(value >= 0 && value <= 1); });
  if (outside > 0) trace.notes.push_back(fmt::format("clamped {} values that are not from 0 to 1", outside));
  colours = samples_from_colours(colours);
}

int run_and_write(const Arguments& arguments) {
  const RunRequest request = run_request(arguments);
  RunResult result = run_model(request);
  const std::string path = arguments.text("--output");
  if (extension_of(path) == "png") turn_into_pixels(result.trace);
  save_trace(result.trace, path);
  if (arguments.json()) {
    print_json(result, request.precision, path);
  } else {
    if (!request.precision.is_declared()) fmt::print("precision {}\n", printable(precision_text(request.precision)));
    print_written(result.trace, path);
    print_range_events(result.range_events);
  }
  return kExitSuccess;
}

}  // namespace

Command run_command() {
  std::vector<Option> options = run_options();
  options.insert(options.begin() + 1,
                 {"-o,--output", "OUT", "A .safetensors, .npz, .npy or .png file, or else raw bytes.", true});
  return {
      .name = "run",
      .summary = "Evaluate a model, and write its outputs or stages.",
      .examples = {"ulpscope run model.onnx --inputs inputs.npz --precision f64 --stages all -o reference.safetensors"},
      .options = options,
      .run = run_and_write};
}

}  // namespace ulpscope::cli
