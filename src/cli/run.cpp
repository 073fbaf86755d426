#include <fmt/core.h>

#include "api/commands.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/range_report.h"
#include "cli/written.h"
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

int run_and_write(const Arguments& arguments) {
  const RunRequest request = run_request(arguments);
  const RunResult result = run_model(request);
  const std::string path = arguments.text("--output");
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
                 {"-o,--output", "OUT", "A .safetensors, .npz or .npy file, or else raw bytes.", true});
  return {
      .name = "run",
      .summary = "Evaluate a model, and write its outputs or stages.",
      .examples = {"ulpscope run model.onnx --inputs inputs.npz --precision f64 --stages all -o reference.safetensors"},
      .options = options,
      .run = run_and_write};
}

}  // namespace ulpscope::cli
