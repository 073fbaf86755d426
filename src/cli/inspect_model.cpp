#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "api/model.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "cli/commands.h"

namespace ulpscope::cli {
namespace {

std::string_view name_of(StageKind kind) {
  constexpr auto kNames = std::to_array<std::string_view>({"input", "weight", "inner", "output"});
  return kNames[static_cast<size_t>(kind)];
}

void add_input(JsonWriter& json, const InputInfo& input) {
  json.begin_object().member("name", input.name).member("format", name_of(input.format));
  json.member("required", !input.fallback).key("shape");
  if (!input.shape) {
    json.null().end_object();
    return;
  }
  json.begin_array();
  for (const Dimension& dimension : *input.shape)
    dimension.extent ? json.value(*dimension.extent) : json.value(dimension.name);
  json.end_array().end_object();
}

void print_json(const Model& model) {
  JsonWriter json;
  json.begin_object().member("schema", kJsonSchema).key("inputs").begin_array();
  for (const InputInfo& input : model.inputs()) add_input(json, input);
  json.end_array().key("stages").begin_array();
  for (const StageInfo& stage : model.stages()) {
    json.begin_object().member("name", stage.name).member("kind", name_of(stage.kind));
    json.member("aliases", stage.aliases).member("origin", stage.origin).end_object();
  }
  json.end_array().member("parameters", model.parameters());
  fmt::print("{}\n", json.member("files", model.files()).end_object().text());
}

void print_stage(const StageInfo& stage) {
  std::string line = stage.name;
  for (const std::string& alias : stage.aliases) line += " = " + alias;
  fmt::print("  {}{}\n", printable(line), stage.origin.empty() ? "" : fmt::format("  ({})", printable(stage.origin)));
}

void print_text(const Model& model, bool lists_stages) {
  fmt::print("inputs\n");
  for (const InputInfo* input : main_inputs(model)) {
    fmt::print("  {}  {}{}\n", printable(input->name), printable(input->type_text()),
               input->fallback ? ", by default " + shape_text(input->fallback->shape()) : "");
  }
  fmt::print("outputs\n");
  for (const StageInfo& stage : model.stages()) {
    if (stage.kind == StageKind::output) print_stage(stage);
  }
  fmt::print("{} weights and constants, {} inner stages{}\n",
             std::ranges::count(model.stages(), StageKind::weight, &StageInfo::kind),
             std::ranges::count(model.stages(), StageKind::inner, &StageInfo::kind),
             lists_stages ? "" : " (--stages lists them)");
  for (const StageInfo& stage : model.stages()) {
    if (lists_stages && stage.kind == StageKind::inner) print_stage(stage);
  }
}

}  // namespace

int inspect_model(const Arguments& arguments) {
  const auto model = load_model(arguments.text("SOURCE"), arguments.all("--set"));
  if (arguments.json()) {
    print_json(*model);
  } else {
    for (const std::string& line : model_summary(*model)) fmt::print("{}\n", printable(line));
    if (!model->parameters().empty()) fmt::print("parameters\n  {}\n", join(model->parameters(), " "));
    print_text(*model, arguments.has("--stages"));
  }
  return kExitSuccess;
}

}  // namespace ulpscope::cli
