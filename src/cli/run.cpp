#include "api/run.h"

#include <fmt/core.h>

#include "base/json_writer.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/model_options.h"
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
  RunRequest request{.model = model_request(arguments), .stages = arguments.all("--stages")};
  if (arguments.has("--precision")) request.precision = parse_precision(arguments.text("--precision"));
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
  std::vector<Option> options = {
      kModelArgument,
      {"-o,--output", "OUT", "A .safetensors, .npz or .npy file, or else raw bytes.", true},
      {"--precision", "P",
       "declared (the default), f64, f32, tf32, f16, bf16, settings such as f16,unit=hopper, or a .toml file."},
      {.names = "--stages", .value = "all|GLOB", .help = "Write these stages instead of the outputs.", .repeats = true},
  };
  add_input_options(options);
  return {
      .name = "run",
      .summary = "Evaluate a model, and write its outputs or stages.",
      .examples = "ulpscope run model.onnx --inputs inputs.npz --precision f64 --stages all -o reference.safetensors",
      .options = options,
      .run = run_and_write};
}

}  // namespace ulpscope::cli
