#include "api/run.h"

#include <fmt/core.h>

#include "base/json_writer.h"
#include "cli/commands.h"
#include "cli/model_options.h"
#include "cli/written.h"
#include "io/save.h"

namespace ulpscope::cli {
namespace {

void print_json(const Trace& trace, const Precision& precision, const std::string& path) {
  JsonWriter json;
  json.begin_object().member("schema", kJsonSchema).member("precision", precision_text(precision));
  add_written(json, trace, path);
  fmt::print("{}\n", json.end_object().text());
}

int run(const Arguments& arguments) {
  RunRequest request{.model = model_request(arguments), .stages = arguments.all("--stages")};
  if (arguments.has("--precision")) request.precision = parse_precision(arguments.text("--precision"));
  const Trace trace = run_model(request);
  const std::string path = arguments.text("--output");
  save_trace(trace, path);
  if (arguments.json()) {
    print_json(trace, request.precision, path);
  } else {
    print_written(trace, path);
  }
  return kExitSuccess;
}

}  // namespace

Command run_command() {
  std::vector<Option> options = {
      kModelArgument,
      {"-o,--output", "OUT", "A .safetensors, .npz or .npy file, or else raw bytes.", true},
      {"--precision", "P", "The arithmetic to run in. The default, declared, rounds each result to its own type."},
      {.names = "--stages", .value = "all|GLOB", .help = "Write these stages instead of the outputs.", .repeats = true},
  };
  add_input_options(options);
  return {
      .name = "run",
      .summary = "Evaluate a model, and write its outputs or stages.",
      .examples = "ulpscope run model.onnx --inputs inputs.npz --precision f64 --stages all -o reference.safetensors",
      .options = options,
      .run = run};
}

}  // namespace ulpscope::cli
