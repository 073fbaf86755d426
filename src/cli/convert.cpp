#include "api/convert.h"

#include "base/error.h"
#include "cli/commands.h"
#include "cli/progress.h"
#include "cli/written.h"

namespace ulpscope::cli {
namespace {

Trace convert_with_progress(ConvertRequest request) {
  ProgressBar bar("reading");
  request.save.progress = bar.as_progress();
  return convert_source(request);
}

int run_convert(const Arguments& arguments) {
  ConvertRequest request{.source = arguments.source("SOURCE"),
                         .output = arguments.text("OUT"),
                         .rounding = {.saturate = arguments.has("--saturate")},
                         .save = {.compress = arguments.has("--compress")}};
  if (arguments.has("--dtype")) request.format = parse_format(arguments.text("--dtype"));
  if (arguments.has("--rounding")) request.rounding.mode = parse_rounding_mode(arguments.text("--rounding"));
  require(request.format || !(arguments.has("--rounding") || arguments.has("--saturate")),
          "--rounding and --saturate need --dtype, the format to round to.");
  report_written(convert_with_progress(request), request.output, arguments.json());
  return kExitSuccess;
}

}  // namespace

Command convert_command() {
  return {.name = "convert",
          .summary = "Write tensors in another kind of file, or round them to another number format.",
          .examples = {"ulpscope convert dump/ dump.safetensors",
                       "ulpscope convert x.bin:f32:2x33x1024 x.npy --dtype e4m3 --saturate"},
          .options =
              {
                  {"SOURCE", "", "A tensor file or folder, FILE:NAME, or FILE:f32:2x33x1024.", true},
                  {"OUT", "", "A .safetensors, .npz, .npy or .png file, or else raw bytes.", true},
                  {"--dtype", "FORMAT", "Round each value once to this format, such as f16, bf16 or e4m3."},
                  {"--rounding", "MODE", "nearest_even (the default), nearest_away or toward_zero."},
                  {"--saturate", "", "Turn a value that is too large, or infinite, into the largest finite one."},
                  {"--compress", "", "Deflate a .npz file."},
              },
          .run = run_convert};
}

}  // namespace ulpscope::cli
