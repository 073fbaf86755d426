#include "api/check.h"

#include "cli/commands.h"
#include "cli/comparison.h"
#include "cli/model_options.h"
#include "cli/progress.h"

namespace ulpscope::cli {
namespace {

Report check_with_progress(const Arguments& arguments) {
  ProgressBar bar;
  CheckRequest request{.reference = model_request(arguments),
                       .port = {arguments.text("PORT"), arguments.all("--port-set"), arguments.text("--port-inputs")},
                       .finds_causes = !arguments.has("--no-causes"),
                       .measures_inherited_errors = arguments.has("--save-limits"),
                       .compare = read_comparison_options(arguments),
                       .progress = [&bar](double share_done) { bar.show(share_done); }};
  if (arguments.has("--precision")) request.precision = parse_precision(arguments.text("--precision"));
  if (arguments.has("--weights")) request.weights = arguments.text("--weights");
  if (arguments.has("--reproducer")) request.reproducer = arguments.text("--reproducer");
  return check_port(request);
}

int check(const Arguments& arguments) { return present(check_with_progress(arguments), arguments); }

}  // namespace

Command check_command() {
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
  return {.name = "check",
          .summary = "Say for each stage of a port whether rounding explains its difference from a model.",
          .examples =
              "ulpscope check model.onnx dump/ --inputs inputs.npz --precision f16\n"
              "ulpscope check model.onnx out.f32 --input image=photo.npy --html report.html",
          .options = with_comparison_options(options),
          .run = check};
}

}  // namespace ulpscope::cli
