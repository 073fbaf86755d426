#include "api/run.h"

#include <fmt/core.h>

#include "base/json_writer.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/model_options.h"
#include "io/save.h"

namespace ulpscope::cli {
namespace {

void print_json(const Trace& trace, const Precision& precision, const std::string& path) {
  JsonWriter json;
  json.begin_object().member("schema", kJsonSchema).member("output", path);
  json.member("precision", precision_text(precision)).key("tensors").begin_array();
  for (const NamedTensor& entry : trace.entries) {
    json.begin_object().member("name", entry.name).member("format", name_of(entry.tensor.format()));
    json.member("shape", entry.tensor.shape()).end_object();
  }
  fmt::print("{}\n", json.end_array().member("notes", trace.notes).end_object().text());
}

void print_summary(const Trace& trace, const std::string& path) {
  constexpr size_t kMostListed = 8;
  for (const std::string& note : trace.notes) fmt::print("{}\n", printable(note));
  const size_t count = trace.entries.size();
  fmt::print("wrote {} tensor{} to {}\n", count, count == 1 ? "" : "s", printable(path));
  for (size_t i = 0; count <= kMostListed && i < count; ++i) {
    const NamedTensor& entry = trace.entries[i];
    fmt::print("  {}  {} {}\n", printable(entry.name), name_of(entry.tensor.format()),
               shape_text(entry.tensor.shape()));
  }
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
    print_summary(trace, path);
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
