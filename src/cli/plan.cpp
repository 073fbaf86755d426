#include "api/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/json_writer.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/progress.h"

namespace ulpscope::cli {
namespace {

constexpr size_t kMostRows = 12;

std::string error_text(double error) { return std::isfinite(error) ? fmt::format("{:.1e}", error) : "not finite"; }

// A JSON string is a Python one too.
void print_for_converters(const Plan& plan) {
  std::vector<std::string> names;
  names.reserve(plan.wide.size());
  for (const WideOperation& one : plan.wide) names.push_back(JsonWriter().value(one.node).text());
  fmt::print("\nfor a converter:\n  in_f32 = [{}]\n", printable(join(names, ", ")));
  fmt::print(
      "  # onnxruntime.transformers.onnx_model\n"
      "  model = OnnxModel(onnx.load(path))\n"
      "  for node in model.nodes(): node.name = node.name or node.output[0]\n"
      "  model.convert_float_to_float16(use_symbolic_shape_infer=False, op_block_list=[], node_block_list=in_f32)\n"
      "  # coremltools, where the model was a package\n"
      "  compute_precision = ct.transform.FP16ComputePrecision(op_selector=lambda op: op.name not in in_f32)\n");
}

void print_plan(const PlanResult& result, const std::string& path) {
  const Plan& plan = result.plan;
  for (const std::string& note : result.notes) fmt::print("note: {}\n", printable(note));
  fmt::print("{} of {} operations stay in f32, with {:.2g}% of the work\n", plan.wide.size(), plan.operation_count,
             100 * plan.wide_fraction);
  for (const WideOperation& one : std::span(plan.wide).first(std::min(plan.wide.size(), kMostRows))) {
    fmt::print("  {} ({}): {}\n", printable(one.stage), printable(one.operation),
               one.largest ? fmt::format("for range; largest {:.2g}", *one.largest) : "for accuracy");
  }
  if (plan.wide.size() > kMostRows) fmt::print("  {} more\n", plan.wide.size() - kMostRows);
  fmt::print("error {} without them and {} with them; the limit is {}\n", error_text(plan.error_before),
             error_text(plan.error), error_text(plan.max_error));
  if (!path.empty()) fmt::print("wrote {}\n", printable(path));
  if (!plan.wide.empty()) print_for_converters(plan);
}

PlanResult plan_with_progress(const Arguments& arguments) {
  ProgressBar bar("reading");
  return plan_as_asked(arguments, bar.as_progress());
}

int plan_and_print(const Arguments& arguments) {
  const PlanResult result = plan_with_progress(arguments);
  if (arguments.json()) {
    fmt::print("{}", plan_json(result));
  } else {
    print_plan(result, arguments.text("--output"));
  }
  return kExitSuccess;
}

}  // namespace

Command plan_command() {
  return {.name = "plan",
          .summary = "Find the operations that must stay in f32, and write a precision file.",
          .examples = {"ulpscope plan model.onnx --inputs inputs.npz --precision f16 -o port.toml"},
          .options = plan_options(),
          .run = plan_and_print};
}

}  // namespace ulpscope::cli
