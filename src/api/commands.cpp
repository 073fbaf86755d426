#include "api/commands.h"

#include "api/check.h"
#include "api/comparison.h"
#include "api/diff.h"
#include "base/error.h"
#include "verdict/cases.h"

namespace ulpscope {
namespace {

// Adds the options for a launch file, which `run` and `check` share.
void add_launch_file_options(std::vector<Option>& options) {
  options.insert(options.end(),
                 {{"--device", "NAME",
                   "Where a launch file runs. CUDA: cpu (the default) or cuda. WGSL: gpu, cpu, or an adapter's name."},
                  {"--capture-mma", "", "Add A, B, C and D of each mma.sync to a launch file's outputs."}});
}

LaunchOptions launch_options(const Arguments& arguments) {
  return {arguments.text("--device"), arguments.has("--capture-mma")};
}

ModelRequest model_request(const Arguments& arguments) {
  return {arguments.text("MODEL"), arguments.all("--set"), arguments.source("--inputs"), arguments.all("--input"),
          arguments.source("MODEL").graph};
}

CheckRequest case_request(const Arguments& arguments, const Source& port, const Source& inputs) {
  // With bare inner braces, g++ 12 destroys `.port` twice if a later initialiser throws.
  CheckRequest request{.reference = model_request(arguments),
                       .port = ModelRequest{port.name, arguments.all("--port-set"), arguments.source("--port-inputs")},
                       .port_in_memory = port.in_memory};
  request.reference.inputs = inputs;
  const bool port_is_launch = !port.in_memory && names_launch(port.name);
  add_launch_options(launch_options(arguments), port_is_launch ? request.port : request.reference);
  if (arguments.has("--weights")) request.weights = arguments.source("--weights");
  if (arguments.has("--reproducer")) request.reproducer = arguments.text("--reproducer");
  return request;
}

void require_pooled_outputs(const Arguments& arguments) {
  for (const std::string_view option : {"--reproducer", "--save-limits", "--save-map", "--port-inputs"})
    require(!arguments.has(option), "{} is for one case. Check that case by itself.", option);
}

}  // namespace

void add_model_options(std::vector<Option>& options, bool takes_cases) {
  options.insert(options.end(), {{.names = "--inputs",
                                  .value = "SOURCE",
                                  .help = "The model's inputs, under their own names.",
                                  .repeats = takes_cases},
                                 {.names = "--input", .value = "NAME=SOURCE", .help = "One input.", .repeats = true},
                                 kSetOption,
                                 kMemoryOption});
}

std::vector<Option> check_options() {
  std::vector<Option> options = {
      kModelArgument,
      {.names = "PORT",
       .help = "The port's dump: a file or a folder of tensors. Or a second model, which is run. For several cases, "
               "give a dump and --inputs for each.",
       .required = true,
       .repeats = true},
      {"--precision", "P",
       "What the port computes in, such as f16 or storage=f32,operands=f16. The limits follow from it."},
      {"--weights", "SOURCE", "The port's own weights, such as a GGUF file. Each is judged, and used in the model."},
      {"--reproducer", "DIR", "Write the first failing stage as an ONNX model, with its inputs and expected output."},
      {"--no-causes", "", "Judge by the size of the errors alone. It is quicker, and misses faults below the noise."},
  };
  add_model_options(options, /*takes_cases=*/true);
  add_launch_file_options(options);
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
      {"--as-weights", "",
       "Rule: each tensor is a rounding or a quantisation. The default for a GGUF, GPTQ or AWQ model"},
  });
}

std::vector<Option> run_options() {
  std::vector<Option> options = {
      kModelArgument,
      {"--precision", "P",
       "declared (the default), f64, f32, tf32, f16, bf16, settings such as f16,unit=hopper, or a .toml file."},
      {.names = "--stages", .value = "all|GLOB", .help = "Write these stages instead of the outputs.", .repeats = true},
  };
  add_model_options(options, /*takes_cases=*/false);
  add_launch_file_options(options);
  return options;
}

Report check_as_asked(const Arguments& arguments, const ReportOptions& options) {
  const std::vector<Source> ports = arguments.sources("PORT");
  const std::vector<Source> inputs = arguments.sources("--inputs");
  const size_t count = std::max(ports.size(), inputs.size());
  const bool runs_port = ports.size() == 1 && !ports[0].in_memory && names_model(ports[0].name);
  require(count == 1 || runs_port || ports.size() == inputs.size(),
          "there are {} ports and {} --inputs. Give each dump its own --inputs, in the same order.", ports.size(),
          inputs.size());
  if (count > 1) require_pooled_outputs(arguments);
  CheckOptions how{.compare = read_comparison_options(arguments),
                   .finds_causes = !arguments.has("--no-causes"),
                   .measures_inherited_errors = arguments.has("--save-limits")};
  how.compare.pictures |= options.pictures;
  if (arguments.has("--precision")) how.precision = parse_precision(arguments.text("--precision"));
  std::vector<CheckRequest> cases;
  for (size_t i = 0; i < count; ++i) {
    CheckRequest& request =
        cases.emplace_back(case_request(arguments, ports[runs_port ? 0 : i], inputs.empty() ? Source() : inputs[i]));
    request.options = how;
    if (!options.progress) continue;
    request.options.progress = [&options, i, count](double fraction, std::string_view task) {
      options.progress((static_cast<double>(i) + fraction) / static_cast<double>(count), task);
    };
  }
  Report report = pooled(check_cases(cases));
  write_reports(report, arguments);
  return report;
}

Report pool_as_asked(std::vector<Report> cases, const Arguments& arguments) {
  require_pooled_outputs(arguments);
  Report report = pooled(std::move(cases));
  write_reports(report, arguments);
  return report;
}

Report pool_for_kernel_as_asked(std::vector<Report> cases, KernelCases kernel, std::optional<Finding> fault,
                                const Arguments& arguments) {
  Report report = pooled_for_kernel(std::move(cases), std::move(kernel), std::move(fault));
  write_reports(report, arguments);
  return report;
}

Report diff_as_asked(const Arguments& arguments, const ReportOptions& options) {
  CompareOptions compare = read_comparison_options(arguments);
  compare.pictures |= options.pictures;
  Report report =
      diff_sources(arguments.source("REFERENCE"), arguments.source("PORT"), compare, arguments.has("--as-weights"));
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
