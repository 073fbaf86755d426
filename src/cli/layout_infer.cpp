#include "api/layout_evidence.h"
#include "base/error.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "cli/layout_commands.h"
#include "cli/written.h"
#include "io/file.h"
#include "layout/description.h"

namespace ulpscope::cli {
namespace {

constexpr int64_t kLargestProbeValue = 1000;

int write_inference_probes(const Arguments& arguments) {
  require(!arguments.has("PLAIN") && !arguments.has("--output"),
          "--write-probes reads no file and finds no layout. Write the probes first, pack them, then infer from both.");
  const std::optional<Shape> shape = shape_option(arguments);
  require(shape.has_value(), "--write-probes needs a shape that the packer takes, as in --shape 48x96.");
  const int64_t low = arguments.integer("--low").value_or(0);
  require(low >= -kLargestProbeValue && low <= kLargestProbeValue, "--low takes a number from -{0} to {0}.",
          kLargestProbeValue);
  const std::string path = arguments.text("--write-probes");
  const Format format = arguments.has("--dtype") ? parse_format(arguments.text("--dtype")) : Format::i8;
  report_written(write_layout_probes(path, *shape, static_cast<int>(low), format), path, arguments.json());
  if (!arguments.json()) {
    fmt::print("Pack each, save the results under the same names, and run `ulpscope layout infer {} PACKED`.\n",
               printable(path));
  }
  return kExitSuccess;
}

std::vector<std::string> inference_notes(const LayoutInference& inference) {
  const std::string probes = "Try probes: --write-probes FILE --shape SHAPE.";
  if (!inference.found) {
    return {"Found no layout that turns the plain values into the packed data.",
            "The packer may change or drop values, or leave gaps, which one example shows only if no value repeats.",
            "A swizzle is found only if the shape holds its whole pattern.", probes};
  }
  const InferredLayout& found = *inference.found;
  std::vector<std::string> notes = {
      fmt::format("This reproduces {} of the shape {}.",
                  inference.examples == 1 ? "the example" : fmt::format("all {} examples", inference.examples),
                  shape_text(inference.shape))};
  if (found.ambiguous) notes.push_back("So do other layouts: the values have too little variety. " + probes);
  if (!inference.builtins.empty())
    notes.push_back(fmt::format("It is the built-in {}.", join(inference.builtins, ", and also ")));
  if (found.layout.name.empty() && !found.layout.order.empty()) {
    notes.emplace_back("Which digit of an axis is * is a guess: check it on a larger shape with `layout verify`.");
  }
  if (found.extra_bytes > 0) notes.push_back(fmt::format("{} more bytes follow the last slot.", found.extra_bytes));
  return notes;
}

}  // namespace

int run_layout_infer(const Arguments& arguments) {
  if (arguments.has("--write-probes")) return write_inference_probes(arguments);
  require(arguments.has("PACKED"), "name PLAIN and PACKED, or write inputs for the packer with --write-probes FILE.");
  require(!arguments.has("--shape") && !arguments.has("--dtype") && !arguments.has("--low"),
          "--shape, --dtype and --low are for --write-probes. Describe a headerless file as in FILE:i8:48x96.");
  const LayoutInference inference = infer_from_files(arguments.text("PLAIN"), arguments.text("PACKED"));
  const std::optional<InferredLayout>& found = inference.found;
  const std::vector<std::string> notes = inference_notes(inference);
  const std::string text =
      found ? "# " + join(notes, "\n# ") + "\n" + layout_toml(found->layout) : join(notes, "\n") + "\n";
  if (found && arguments.has("--output")) write_file(arguments.text("--output"), text);
  if (arguments.json()) {
    JsonWriter json;
    json.begin_object().member("schema", kJsonSchema).member("found", found.has_value());
    json.member("ambiguous", found && found->ambiguous).member("builtins", inference.builtins);
    json.member("description", found ? std::optional(layout_toml(found->layout)) : std::nullopt);
    fmt::print("{}\n", json.member("notes", notes).end_object().text());
  } else {
    fmt::print("{}", text);
  }
  if (!found) return kExitDiffers;
  return found->ambiguous ? kExitUndecided : kExitSuccess;
}

}  // namespace ulpscope::cli
