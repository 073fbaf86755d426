#include "api/commands.h"
#include "cli/commands.h"
#include "cli/present.h"

namespace ulpscope::cli {
namespace {

int run_diff(const Arguments& arguments) { return present(diff_as_asked(arguments), arguments.json()); }

}  // namespace

Command diff_command() {
  return {.name = "diff",
          .summary = "Compare two dumps, and say where and how they differ.",
          .examples = {"ulpscope diff reference.npz dump/", "ulpscope diff logits.npy logits.bin --logits",
                       "ulpscope diff f32.safetensors port.gguf --baseline bf16.safetensors --html report.html"},
          .options = diff_options(),
          .run = run_diff};
}

}  // namespace ulpscope::cli
