#include "api/commands.h"
#include "cli/commands.h"
#include "cli/present.h"
#include "cli/progress.h"

namespace ulpscope::cli {
namespace {

Report check_with_progress(const Arguments& arguments) {
  ProgressBar bar("reading");
  return check_as_asked(arguments, {.progress = bar.as_progress()});
}

int check(const Arguments& arguments) { return present(check_with_progress(arguments), arguments.json()); }

}  // namespace

Command check_command() {
  return {.name = "check",
          .summary = "Say for each stage of a port whether rounding explains its difference from a model.",
          .examples = {"ulpscope check model.onnx dump/ --inputs inputs.npz --precision f16",
                       "ulpscope check model.onnx out.f32 --input image=photo.npy --html report.html"},
          .options = check_options(),
          .run = check};
}

}  // namespace ulpscope::cli
