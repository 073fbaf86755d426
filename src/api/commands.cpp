#include "api/commands.h"

#include "api/check.h"
#include "api/comparison.h"
#include "api/diff.h"

namespace ulpscope {
namespace {

constexpr Option kModelArgument{
    "MODEL", "", "An .onnx file, an .mlpackage, a .toml launch file, or a built-in model as PREFIX:FILE.", true};

// INPUTS and a model's settings, which `run` and `check` share.
void add_input_options(std::vector<Option>& options) {
  options.insert(options.end(),
                 {{"--inputs", "SOURCE", "The model's inputs, under their own names."},
                  {.names = "--input", .value = "NAME=SOURCE", .help = "One input.", .repeats = true},
                  kSetOption,
                  {"--device", "NAME",
                   "Where a launch file runs. CUDA: cpu (the default) or cuda. WGSL: gpu, cpu, or an adapter's name."},
                  {"--capture-mma", "", "Add A, B, C and D of each mma.sync to a launch file's outputs."}});
}

LaunchOptions launch_options(const Arguments& arguments) {
  return {arguments.text("--device"), arguments.has("--capture-mma")};
}

ModelRequest model_request(const Arguments& arguments) {
  return {arguments.text("MODEL"), arguments.all("--set"), arguments.source("--inputs"), arguments.all("--input"), arguments.source("MODEL").graph};
}

}  // namespace

std::vector<Option> check_options() {
  std::vector<Option> options = {
      kModelArgument,
      {"PORT", "", "The port's dump: a file or a folder of tensors. Or a second model, which is run.", true},
      {"--precision", "P",
       "What the port computes in, such as f16 or storage=f32,operands=f16. The limits follow from it."},
      {"--weights", "SOURCE", "The port's own weights, such as a GGUF file. Each is judged, and used in the model."},
      {"--reproducer", "DIR", "Write the first failing stage as an ONNX model, with its inputs and expected output."},
      {"--no-causes", "", "Judge by the size of the errors alone. It is quicker, and misses faults below the noise."},
  };
  add_input_options(options);
  options.insert(
      options.end(),
      {{"--port-inputs", "SOURCE", "The inputs of a port that is a model, if they differ."},
       {.names = "--port-set", .value = "KEY=VALUE", .help = "A parameter of such a port.", .repeats = true}});
  return with_comparison_options(options);
}

std::vector<Option> diff_options() {
  return with_comparison_options({
      {.names = "REFERENCE", .help = "A file or a folder of tensors; FILE:NAME picks one", .required = true},
      {.names = "PORT", .help = "The same, from the port", .required = true},
  });
}

std::vector<Option> run_options() {
  std::vector<Option> options = {
      kModelArgument,
      {"--precision", "P",
       "declared (the default), f64, f32, tf32, f16, bf16, settings such as f16,unit=hopper, or a .toml file."},
      {.names = "--stages", .value = "all|GLOB", .help = "Write these stages instead of the outputs.", .repeats = true},
  };
  add_input_options(options);
  return options;
}

Report check_as_asked(const Arguments& arguments, const ReportOptions& options) {
  const Source port = arguments.source("PORT");
  // With bare inner braces, g++ 12 destroys `.port` twice if a later initialiser throws.
  CheckRequest request{.reference = model_request(arguments),
                       .port = ModelRequest{port.name, arguments.all("--port-set"), arguments.source("--port-inputs")},
                       .port_in_memory = port.in_memory,
                       .options = CheckOptions{.compare = read_comparison_options(arguments),
                                               .finds_causes = !arguments.has("--no-causes"),
                                               .measures_inherited_errors = arguments.has("--save-limits"),
                                               .progress = options.progress}};
  const bool port_is_launch = !port.in_memory && names_launch(port.name);
  add_launch_options(launch_options(arguments), port_is_launch ? request.port : request.reference);
  request.options.compare.pictures |= options.pictures;
  if (arguments.has("--precision")) request.options.precision = parse_precision(arguments.text("--precision"));
  if (arguments.has("--weights")) request.weights = arguments.source("--weights");
  if (arguments.has("--reproducer")) request.reproducer = arguments.text("--reproducer");
  Report report = check_port(request);
  write_reports(report, arguments);
  return report;
}

Report diff_as_asked(const Arguments& arguments, const ReportOptions& options) {
  CompareOptions compare = read_comparison_options(arguments);
  compare.pictures |= options.pictures;
  Report report = diff_sources(arguments.source("REFERENCE"), arguments.source("PORT"), compare);
  write_reports(report, arguments);
  return report;
}

RunRequest run_request(const Arguments& arguments) {
  RunRequest request{.model = model_request(arguments), .stages = arguments.all("--stages")};
  add_launch_options(launch_options(arguments), request.model);
  if (arguments.has("--precision")) request.precision = parse_precision(arguments.text("--precision"));
  return request;
}

}  // namespace ulpscope
