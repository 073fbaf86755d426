#include "api/plan.h"

#include "api/commands.h"
#include "api/inputs.h"
#include "base/error.h"
#include "base/json_writer.h"
#include "io/file.h"

namespace ulpscope {

std::vector<Option> plan_options() {
  std::vector<Option> options = {
      kModelArgument,
      {"--precision", "P", "What the port should compute in wherever it can, such as f16.", true},
      {"--max-error", "E",
       "The relative RMS error that an output may have (default: 3 times that of P's digits alone)"}};
  add_model_options(options, /*takes_cases=*/false);
  options.push_back({"-o,--output", "FILE", "The precision file to write, which ends in .toml."});
  return options;
}

PlanResult plan_as_asked(const Arguments& arguments, const Progress& progress) {
  const RunRequest request = run_request(arguments);
  const std::string path = arguments.text("--output");
  const std::optional<double> max_error = arguments.number("--max-error");
  require(path.empty() || extension_of(path) == "toml", "{}: the name of a precision file ends in .toml.", path);
  require(!max_error || *max_error > 0, "--max-error takes a number above 0, such as 0.01 for 1%.");
  require(request.precision.base.storage.has_value(), "plan needs a precision with a storage format, such as f16.");
  std::shared_ptr<const Model> model = load_model(request.model);
  BoundInputs inputs = bind_inputs(model, request.model);
  const auto* graph = dynamic_cast<const GraphModel*>(model.get());
  require(graph != nullptr, "{}: plan needs a model that is a graph of operations, such as an .onnx file.",
          request.model.model);
  PlanResult result{
      with_context(request.model.model,
                   [&] { return make_plan(*graph, inputs.tensors, request.precision, max_error, progress); }),
      std::move(inputs.notes)};
  if (!path.empty()) write_file(path, precision_file_text(result.plan.precision));
  return result;
}

std::string plan_json(const PlanResult& result) {
  const Plan& plan = result.plan;
  JsonWriter json;
  json.begin_object().member("schema", kJsonSchema).member("precision", precision_text(plan.precision));
  json.member("max_error", plan.max_error).member("error_before", plan.error_before).member("error", plan.error);
  json.member("operations", plan.operation_count).member("work_in_f32", plan.wide_fraction).key("in_f32").begin_array();
  for (const WideOperation& one : plan.wide) {
    json.begin_object().member("stage", one.stage).member("node", one.node).member("operator", one.operation);
    json.member("reason", one.largest ? "range" : "accuracy").end_object();
  }
  return json.end_array().member("notes", result.notes).end_object().text() + '\n';
}

}  // namespace ulpscope
