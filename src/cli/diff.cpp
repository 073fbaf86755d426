#include "api/diff.h"

#include "cli/commands.h"
#include "cli/comparison.h"

namespace ulpscope::cli {
namespace {

int run_diff(const Arguments& arguments) {
  const CompareOptions options = read_comparison_options(arguments);
  return present(diff_sources(arguments.text("REFERENCE"), arguments.text("PORT"), options), arguments);
}

}  // namespace

Command diff_command() {
  return {.name = "diff",
          .summary = "Compare two dumps, and say where and how they differ",
          .examples =
              "  ulpscope diff reference.npz dump/\n"
              "  ulpscope diff logits.npy logits.bin --logits\n"
              "  ulpscope diff f32.safetensors port.gguf --baseline bf16.safetensors --html report.html",
          .options = with_comparison_options({
              {.names = "REFERENCE", .help = "A file or a folder of tensors; FILE:NAME picks one", .required = true},
              {.names = "PORT", .help = "The same, from the port", .required = true},
          }),
          .run = run_diff};
}

}  // namespace ulpscope::cli
