#include "api/bitnet.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/written.h"

namespace ulpscope::cli {
namespace {

std::vector<int64_t> groups_option(const Arguments& arguments) {
  if (!arguments.has("--groups")) return {};
  try {
    return parse_shape(arguments.text("--groups"));
  } catch (const Error&) {
    fail("--groups takes counts of rows, as in 2560,640,640, not {}.", quote(arguments.text("--groups")));
  }
}

int run_bitnet_quantize(const Arguments& arguments) {
  const BitnetQuantizeRequest request = {arguments.text("SOURCE"), arguments.text("--output"), arguments.all("--only"),
                                         groups_option(arguments), arguments.has("--activations")};
  report_written(bitnet_quantize(request), request.output, arguments.json());
  return kExitSuccess;
}

int run_bitnet_multiply(const Arguments& arguments) {
  const BitnetMultiplyRequest request = {arguments.text("PACKED"),         arguments.text("INPUT"),
                                         arguments.text("--weight-scale"), arguments.text("--input-scale"),
                                         groups_option(arguments),         arguments.text("--output")};
  report_written(bitnet_multiply(request), request.output, arguments.json());
  return kExitSuccess;
}

}  // namespace

Command bitnet_command() {
  return {
      .name = "bitnet",
      .summary = "Quantise as BitNet does, and compute the very bits of its W2A8 kernel.",
      .subcommands = {
          {.name = "quantize",
           .summary = "Write weights as -1, 0 and 1, or activations as i8, each with its scales as NAME_scale.",
           .examples = {"ulpscope bitnet quantize qkv.npy --groups 2560,640,640 -o ternary.safetensors"},
           .options = {{"SOURCE", "", "Weights [N, K], or a checkpoint.", true},
                       {"-o,--output", "OUT", "A .safetensors or .npz file.", true},
                       {"--only", "GLOB", "Quantise only these tensors and copy the rest; may repeat.", false, true},
                       {"--groups", "ROWS,...", "The rows that share each scale. Default: all share one."},
                       {"--activations", "", "The tensors are activations [..., K], with a scale for each row."}},
           .run = run_bitnet_quantize},
          {.name = "multiply",
           .summary = "Write the kernel's bf16 result as out, and its integer sums as acc.",
           .examples = {"ulpscope bitnet multiply packed.npy x.npy --weight-scale 0.75 -o y.safetensors"},
           .options = {{"PACKED", "", "Weights in the layout bitnet-w2a8.", true},
                       {"INPUT", "", "Activations [..., K]: floating-point, or i8 with --input-scale.", true},
                       {"--weight-scale", "SCALES", "A SOURCE, or numbers with commas: one for each group.", true},
                       {"--input-scale", "SCALES", "The same, one for each row of a quantised INPUT."},
                       {"--groups", "ROWS,...", "The rows that share each weight scale. Default: equal shares."},
                       {"-o,--output", "OUT", "A .safetensors or .npz file; any other gets only out.", true}},
           .run = run_bitnet_multiply},
      }};
}

}  // namespace ulpscope::cli
