#include "api/export.h"

#include <fmt/core.h>

#include "api/commands.h"
#include "base/error.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/present.h"

namespace ulpscope::cli {
namespace {

void print_exported(const Exported& exported, bool as_json) {
  if (as_json) {
    JsonWriter json;
    json.begin_object().member("schema", kJsonSchema).member("files", exported.files).member("notes", exported.notes);
    return fmt::print("{}\n", json.end_object().text());
  }
  for (const std::string& note : exported.notes) fmt::print("{}\n", printable(note));
  for (const std::string& file : exported.files) fmt::print("wrote {}\n", printable(file));
}

int run_export_wgsl(const Arguments& arguments) {
  const bool verifies = arguments.has("--verify");
  for (const char* option : {"--input", "--inputs", "--device"}) {
    require(verifies || !arguments.has(option), "{} is for --verify.", option);
  }
  const ExportRequest request{
      .model = {arguments.text("MODEL"), arguments.all("--set"), arguments.source("--inputs"),
                arguments.all("--input")},
      .folder = arguments.has("--output-dir") ? arguments.text("--output-dir") : "workspaces/main/shaders",
      .uses_storage_buffer = arguments.has("--storage-buffer"),
      .is_compatible = arguments.has("--compat")};
  const Exported exported = export_wgsl(request);
  if (!verifies || !arguments.json()) print_exported(exported, arguments.json());
  if (!verifies) return kExitSuccess;
  return present(verify_export(request, exported, {.device = arguments.text("--device")}), arguments.json());
}

}  // namespace

Command export_command() {
  return {
      .name = "export",
      .summary = "Write a model as source code.",
      .subcommands = {
          {.name = "wgsl",
           .summary = "Write CNN v2 as WGSL shaders, with a launch file that runs them.",
           .examples = {"ulpscope export wgsl cnn-v2:checkpoint.pth --output-dir shaders --verify"},
           .options = {{"MODEL", "", "cnn-v2:CHECKPOINT, or just the checkpoint.", true},
                       {"--output-dir", "DIR", "Where to write. Default: workspaces/main/shaders."},
                       {"--storage-buffer", "", "Write the binary weight file, and shaders that read it at binding 3."},
                       {"--compat", "", "Use upstream's six decimals and order of summation."},
                       kSetOption,
                       {"--verify", "", "Run the shaders and check them against the model."},
                       {"--inputs", "SOURCE", "The inputs to verify on. Default: a small picture of noise."},
                       {.names = "--input", .value = "NAME=SOURCE", .help = "One such input.", .repeats = true},
                       {"--device", "NAME", "The adapter to verify on: gpu, cpu, or a part of its name."}},
           .run = run_export_wgsl},
      }};
}

}  // namespace ulpscope::cli
