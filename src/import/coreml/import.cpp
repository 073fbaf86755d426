#include "import/coreml/import.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "import/coreml/blocks.h"
#include "import/coreml/fields.h"

namespace ulpscope::coreml {
namespace {

constexpr int kOldestCoreml = 5;
// CoreML9 has the same operations as CoreML8.
constexpr int kNewestCoreml = 9;

void require_program(const Message& model) {
  if (model.has(ModelField::ml_program)) return;
  const auto has_any = [&](std::initializer_list<int> fields) {
    return std::ranges::any_of(fields, [&](int field) { return model.has(field); });
  };
  require(!has_any({303, 403, 500}),
          "this is a NeuralNetwork model, the older kind, and only ML Programs are supported. Convert it again with "
          "convert_to=\"mlprogram\".");
  require(!has_any({200, 201, 202}),
          "this is a Pipeline, and only ML Programs are supported. Save and run each of its models by itself.");
  fail("it holds no ML Program. Was the copy cut short, or is it another kind of Core ML model?");
}

std::optional<Message> find_entry(const std::vector<Message>& map, std::string_view key) {
  const auto found = std::ranges::find(map, key, [](const Message& entry) { return entry.text(EntryField::key); });
  return found == map.end() ? std::nullopt : std::optional(found->message(EntryField::value));
}

int opset_number(std::string_view opset) {
  constexpr std::string_view kPrefix = "CoreML";
  int number = 0;
  if (opset.starts_with(kPrefix)) std::from_chars(opset.data() + kPrefix.size(), opset.data() + opset.size(), number);
  require(number >= kOldestCoreml && number <= kNewestCoreml, "opset {} is not supported, only CoreML{} to CoreML{}.",
          quote(opset), kOldestCoreml, kNewestCoreml);
  return number;
}

Message choose_function(const Message& model, const std::string& wanted, Outline& outline) {
  const std::vector<Message> functions = model.message(ModelField::ml_program).messages(ProgramField::functions);
  for (const Message& entry : functions) outline.functions.emplace_back(entry.text(EntryField::key));
  std::ranges::sort(outline.functions);
  outline.function = wanted;
  if (wanted.empty())
    outline.function = model.message(ModelField::description).text(DescriptionField::default_function);
  if (outline.function.empty()) outline.function = "main";
  const std::optional<Message> function = find_entry(functions, outline.function);
  if (!function) {
    fail("it has no function {}. Choose one with --set function=NAME: {}.", quote(outline.function),
         printable(join(outline.functions, ", ")));
  }
  return *function;
}

// Returns the FeatureType of each input. A package with several functions describes each function separately.
std::map<std::string_view, Message> input_descriptions(const Message& model, std::string_view function) {
  const Message description = model.message(ModelField::description);
  std::vector<Message> inputs = description.messages(DescriptionField::input);
  for (const Message& own : description.messages(DescriptionField::functions)) {
    if (own.text(FunctionDescriptionField::name) == function) inputs = own.messages(FunctionDescriptionField::input);
  }
  std::map<std::string_view, Message> types;
  for (const Message& input : inputs) types[input.text(FeatureField::name)] = input.message(FeatureField::type);
  return types;
}

Program import_files(const std::string& path, const std::string& wanted,
                     std::optional<std::span<const Tensor>> inputs) {
  PackageFiles files(path);
  const Message model(files.model());
  require_program(model);
  Outline outline{.path = path};
  const Message function = choose_function(model, wanted, outline);
  const std::string_view opset = function.text(FunctionField::opset);
  outline.opset = opset_number(opset);
  const std::optional<Message> block = find_entry(function.messages(FunctionField::blocks), opset);
  if (!block) fail("function {} has no body for its opset.", quote(outline.function));
  outline.operations = count_operations(*block);

  Emitter emitter;
  BlockReader reader(files, emitter, outline.opset, inputs);
  std::map<std::string_view, Message> described = input_descriptions(model, outline.function);
  for (const Message& input : function.messages(FunctionField::inputs)) {
    const std::string name(input.text(NamedTypeField::name));
    with_context("input " + quote(name), [&] {
      const bool is_state = input.message(NamedTypeField::type).has(TypeField::state);
      const Type type = read_type(input.message(NamedTypeField::type));
      outline.inputs.push_back(is_state ? Feature::state(name, type) : Feature(name, type, described[name]));
      reader.define(name, {emitter.input(outline.inputs.back().info(), type)});
    });
  }
  emitter.graph().outputs = reader.read_function(*block);
  require(!emitter.graph().outputs.empty(), "function {} has no outputs.", quote(outline.function));
  outline.types = emitter.types();
  outline.notes = reader.notes();
  outline.needs_inputs = reader.needs_inputs();
  emitter.graph().files = files.paths();
  return {std::move(emitter).finish(), std::move(outline)};
}

}  // namespace

Program import_package(const std::string& path, const std::string& function,
                       std::optional<std::span<const Tensor>> inputs) {
  // With inputs, the caller has already opened the package, and adds its path to any error.
  if (inputs) return import_files(path, function, inputs);
  return with_context(path, [&] { return import_files(path, function, inputs); });
}

}  // namespace ulpscope::coreml
