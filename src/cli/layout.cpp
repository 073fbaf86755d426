#include "api/layout.h"

#include "base/error.h"
#include "cli/commands.h"
#include "cli/layout_commands.h"
#include "cli/written.h"
#include "layout/builtin.h"
#include "layout/digits.h"

namespace ulpscope::cli {
namespace {

int run_layout_list(const Arguments& arguments) {
  if (arguments.json()) {
    JsonWriter json;
    json.begin_object().member("schema", kJsonSchema).key("layouts").begin_array();
    for (const Layout& layout : builtin_layouts()) {
      json.begin_object().member("name", layout.name).member("summary", layout.summary);
      json.member("bits", layout.bits > 0 ? std::optional(layout.bits) : std::nullopt);
      json.member("tile", tile_shape(layout)).end_object();
    }
    fmt::print("{}\n", json.end_array().end_object().text());
    return kExitSuccess;
  }
  constexpr auto kRow = "{:<16} {:>4}  {:<9} {}\n";
  fmt::print(kRow, "name", "bits", "tile", "what it is");
  for (const Layout& layout : builtin_layouts()) {
    fmt::print(kRow, layout.name, layout.bits > 0 ? std::to_string(layout.bits) : "any", shape_text(tile_shape(layout)),
               layout.summary);
  }
  return kExitSuccess;
}

RepackRequest repack_request(const Arguments& arguments) {
  return {arguments.text("NAME"), arguments.text("SOURCE"), arguments.text("--output"), arguments.all("--only")};
}

int run_layout_pack(const Arguments& arguments) {
  const RepackRequest request = repack_request(arguments);
  const auto word = arguments.has("--dtype") ? std::optional(parse_format(arguments.text("--dtype"))) : std::nullopt;
  report_written(pack_source(request, {arguments.has("--pad"), arguments.number("--scale"), word}), request.output,
                 arguments.json());
  return kExitSuccess;
}

int run_layout_unpack(const Arguments& arguments) {
  const RepackRequest request = repack_request(arguments);
  report_written(unpack_source(request, shape_option(arguments)), request.output, arguments.json());
  return kExitSuccess;
}

}  // namespace

std::optional<Shape> shape_option(const Arguments& arguments) {
  if (!arguments.has("--shape")) return std::nullopt;
  return with_context("--shape", [&] {
    Shape shape = parse_shape(arguments.text("--shape"));
    require(element_count(shape) > 0, "{} has no elements.", shape_text(shape));
    return shape;
  });
}

Command layout_command() {
  const Option name = {"NAME", "", "From `layout list`, or a .toml file. Also inverse:NAME, and FIRST+SECOND.", true};
  const Option source = {"SOURCE", "", "A tensor file or folder, FILE:NAME, or FILE:i8:48x96.", true};
  const Option output = {"-o,--output", "OUT", "A .safetensors, .npz or .npy file, or else raw bytes.", true};
  const Option only = {"--only", "GLOB", "Change only these tensors and copy the rest; may repeat.", false, true};
  const Option sample = {"--shape", "SHAPE", "Of the plain tensor, as in 48x96. Default: one tile."};
  return {
      .name = "layout",
      .summary = "Pack, unpack, check and discover the layouts of weights.",
      .subcommands = {
          {.name = "list",
           .summary = "Show the built-in layouts.",
           .examples = {"ulpscope layout list"},
           .run = run_layout_list},
          {.name = "show",
           .summary = "Print a layout's description, and draw where each element of a tile goes.",
           .examples = {"ulpscope layout show bitnet-w2a8"},
           .options = {name, sample},
           .run = run_layout_show},
          {.name = "pack",
           .summary = "Store tensors in a layout. Refuses a shape or a value that it cannot hold.",
           .examples = {"ulpscope layout pack bitnet-w2a8 w.npy -o packed.npy",
                        "ulpscope layout pack gptq model.safetensors --only '*proj.weight' -o packed.safetensors"},
           .options = {name,
                       source,
                       output,
                       only,
                       {"--pad", "", "Extend the tensor with zeros to whole tiles."},
                       {"--scale", "S", "For a layout that stores scales: the values are to be multiplied by S."},
                       {"--dtype", "FORMAT", "Label the packed bytes with this integer format, such as i8."}},
           .run = run_layout_pack},
          {.name = "unpack",
           .summary = "Read tensors back from a layout.",
           .examples = {"ulpscope layout unpack bitnet-w2a8 packed.bin --shape 48x96 -o w.npy"},
           .options = {name,
                       source,
                       output,
                       only,
                       {"--shape", "SHAPE", "Of the plain tensor, as in 48x96. Default: from the packed shape."}},
           .run = run_layout_unpack},
          {.name = "verify",
           .summary = "Prove that a layout loses nothing, or check someone else's packer against it.",
           .examples = {"ulpscope layout verify mine.toml --shape 64x128",
                        "ulpscope layout verify bitnet-w2a8 --plain w.npy --packed theirs.bin"},
           .options = {name,
                       sample,
                       {"--plain", "SOURCE", "What the packer was given."},
                       {"--packed", "SOURCE", "What it wrote."},
                       {"--list", "N", "How many values to list for each kind of fault. Default: 8; 1000 in JSON."}},
           .run = run_layout_verify},
          {.name = "infer",
           .summary = "Recover an unknown layout from what a packer did, and print its description.",
           .examples = {"ulpscope layout infer w.npy packed.bin -o found.toml",
                        "ulpscope layout infer --write-probes probes.npz --shape 48x96",
                        "ulpscope layout infer probes.npz packed_probes.npz"},
           .options = {{"PLAIN", "", "What the packer was given: one tensor, or several of one shape."},
                       {"PACKED", "", "What it wrote, under the same names."},
                       {"-o,--output", "FILE", "Also write the description to this .toml file."},
                       {"--write-probes", "FILE",
                        "Write inputs that settle any layout, to a .npz or .safetensors file."},
                       {"--shape", "SHAPE", "Of the probes, as in 48x96."},
                       {"--dtype", "FORMAT", "Of the probes. Default: i8."},
                       {"--low", "V", "The probes hold V and V + 1. Default: 0."}},
           .run = run_layout_infer},
      }};
}

}  // namespace ulpscope::cli
