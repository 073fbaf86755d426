#include "api/inputs.h"

#include <algorithm>
#include <optional>

#include "base/containers.h"
#include "base/error.h"
#include "base/text.h"
#include "import/coreml/package.h"
#include "import/onnx/model.h"
#include "numeric/rounding.h"

namespace ulpscope {
namespace {

std::string signature_text(const Model& model) {
  std::vector<std::string> inputs;
  for (const InputInfo* input : main_inputs(model)) {
    inputs.push_back(fmt::format("{} ({})", quote(input->name), input->type_text()));
  }
  return inputs.empty() ? "no inputs" : join(inputs, ", ");
}

bool accepts(const InputInfo& input, const Shape& shape) {
  return !input.shape || std::ranges::equal(*input.shape, shape, [](const Dimension& dimension, int64_t extent) {
    return dimension.extent.value_or(extent) == extent;
  });
}

// The declared shape that holds `count` values, if at most one extent is free.
std::optional<Shape> only_shape(const InputInfo& input, int64_t count) {
  const auto is_free = [](const Dimension& dimension) { return !dimension.extent; };
  if (!input.shape || std::ranges::count_if(*input.shape, is_free) > 1) return std::nullopt;
  Shape shape;
  for (const Dimension& dimension : *input.shape) shape.push_back(dimension.extent.value_or(1));
  const int64_t fixed = std::max<int64_t>(element_count(shape), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!(*input.shape)[axis].extent) shape[axis] = count / fixed;
  }
  return element_count(shape) == count ? std::optional(shape) : std::nullopt;
}

Tensor described_by(const InputInfo& input, const NamedTensor& file) {
  const Format format = file.stated_format.value_or(input.format);
  const int64_t bytes = file.tensor.size();
  const auto shape = only_shape(input, bytes / bytes_of(format));
  if (shape && bytes % bytes_of(format) == 0) return {format, *shape, file.tensor.codes()};
  fail("the file has no header, and its {} bytes do not settle a shape of {}. Describe it, as in FILE:f32:1x128.",
       bytes, input.type_text());
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Tensor in_declared_shape(const InputInfo& input, const Tensor& tensor) {
  if (accepts(input, tensor.shape())) return tensor;
  const auto shape = only_shape(input, tensor.size());
  if (shape && without_ones(*shape) == without_ones(tensor.shape())) return tensor.reshaped(*shape);
  fail("it has shape {}, but the model takes {}. Reshape it, or export the model with dynamic shapes.",
       shape_text(tensor.shape()), input.type_text());
}

void check_values(const InputInfo& input, const Tensor& tensor) {
  if (is_float(input.format) || tensor.format() == input.format) return;
  for (const double value : tensor.values()) {
    if (round_to(value, input.format) == value) continue;
    fail("it holds {}, but the model takes {}. Is it the right tensor?", value, name_of(input.format));
  }
}

class InputBinder {
 public:
  InputBinder(const Model& model, const ModelRequest& request)
      : model_(model), request_(request), chosen_(model.inputs().size()) {}

  BoundInputs bind() {
    for (const std::string& assignment : request_.named_inputs) take_named(assignment);
    if (!request_.inputs.empty()) take_all(request_.inputs);
    std::vector<std::string> missing;
    for (size_t i = 0; i < chosen_.size(); ++i) {
      const InputInfo& input = model_.inputs()[i];
      if (is_missing(i)) missing.push_back(quote(input.name));
      bound_.tensors.push_back(chosen_[i].value_or(input.fallback.value_or(Tensor())));
    }
    require(missing.empty(), "{}: no value for input {}{}. It takes {}; give them with --inputs or --input NAME=FILE.",
            request_.model, join(missing, ", "), request_.inputs.empty() ? "" : " in " + request_.inputs.name,
            signature_text(model_));
    if (!request_.inputs.empty()) report_defaults();
    return bound_;
  }

  // The tensors that may be random results: those that --input names so, and then all of --inputs.
  Trace& further_inputs() { return further_; }

 private:
  bool is_missing(size_t index) const { return !chosen_[index] && !model_.inputs()[index].fallback; }

  // A misspelled name must not go unnoticed where the model has a default.
  void report_defaults() {
    const std::vector<const InputInfo*> inputs = main_inputs(model_);
    std::vector<std::string> names;
    for (const InputInfo* input : inputs) {
      if (!chosen_[input - model_.inputs().data()]) names.push_back(quote(input->name));
    }
    if (names.empty()) return;
    require(names.size() < inputs.size(), "{} holds none of the inputs of {}, which takes {}. Use --input NAME=FILE.",
            request_.inputs.name, request_.model, signature_text(model_));
    bound_.notes.push_back(
        fmt::format("took the model's default for {}, which {} lacks", join(names, " and "), request_.inputs.name));
  }

  Trace load(const Source& source) {
    Trace trace = source.load();
    bound_.files.insert(bound_.files.end(), trace.files.begin(), trace.files.end());
    bound_.notes.insert(bound_.notes.end(), trace.notes.begin(), trace.notes.end());
    return trace;
  }

  // Returns null unless the model is a Core ML package.
  const coreml::Feature* feature_of(size_t index) const {
    const auto* package = dynamic_cast<const coreml::Package*>(&model_);
    return package == nullptr ? nullptr : &package->outline().inputs[index];
  }

  // Core ML orders the colours before the program sees them, so a package that asks for the wrong order still agrees
  // with its model on an array.
  void report_untested_colours(size_t index) {
    const coreml::Feature* feature = feature_of(index);
    if (feature == nullptr || feature->order_of_planes().empty()) return;
    bound_.notes.push_back(
        fmt::format("input {} is {}, and the array was taken as the program's own {} planes. A picture, as a PNG file "
                    "or [height, width, 3], would test the order of the colours",
                    quote(model_.inputs()[index].name), feature->role(), feature->order_of_planes()));
  }

  bool choose_as_picture(size_t index, const NamedTensor& entry) {
    const coreml::Feature* feature = feature_of(index);
    if (feature == nullptr || entry.headerless) return false;
    const std::optional<Tensor> planes = feature->planes_of(entry.tensor);
    if (!planes) return false;
    bound_.notes.push_back(fmt::format("read input {} as {} of shape {}", quote(model_.inputs()[index].name),
                                       feature->role(), shape_text(planes->shape())));
    chosen_[index] = planes;
    return true;
  }

  void choose(size_t index, const NamedTensor& entry, const std::string& source) {
    const InputInfo& input = model_.inputs()[index];
    with_context(fmt::format("{}: input {}", source, quote(input.name)), [&] {
      if (choose_as_picture(index, entry)) return;
      const Tensor tensor = entry.headerless ? described_by(input, entry) : in_declared_shape(input, entry.tensor);
      check_values(input, tensor);
      report_untested_colours(index);
      if (entry.headerless || tensor.shape() != entry.tensor.shape()) {
        bound_.notes.push_back(fmt::format("read input {} as {} {}, which the model declares", quote(input.name),
                                           name_of(tensor.format()), shape_text(tensor.shape())));
      }
      chosen_[index] = tensor;
    });
  }

  NamedTensor load_one(const std::string& source, const std::string& name) {
    const Trace trace = load({source});
    const NamedTensor* entry = trace.meant_for(name);
    if (entry == nullptr) fail("{} holds {} tensors. Pick one with FILE:NAME.", source, trace.entries.size());
    return *entry;
  }

  // The later iterations of a loop add #2, #3 and so on to the name.
  bool take_random_result(const std::string& assignment) {
    const auto* onnx = dynamic_cast<const OnnxModel*>(&model_);
    if (onnx == nullptr) return false;
    for (const RandomResult& result : onnx->random_results()) {
      if (!assignment.starts_with(result.name + "=") && !assignment.starts_with(result.name + "#")) continue;
      const size_t end = assignment.find('=', result.name.size());
      if (end == std::string::npos) continue;
      const std::string name = assignment.substr(0, end);
      require(further_.find(name) == nullptr, "--input gives {} twice.", quote(name));
      further_.entries.push_back(load_one(assignment.substr(end + 1), name));
      further_.entries.back().name = name;
      return true;
    }
    return false;
  }

  void take_named(const std::string& assignment) {
    for (size_t i = 0; i < chosen_.size(); ++i) {
      const std::string& name = model_.inputs()[i].name;
      if (!assignment.starts_with(name + "=")) continue;
      require(!chosen_[i], "--input gives {} twice.", quote(name));
      const std::string source = assignment.substr(name.size() + 1);
      return choose(i, load_one(source, name), source);
    }
    if (take_random_result(assignment)) return;
    fail("--input {} is not NAME=SOURCE for an input of {}, which takes {}.", quote(assignment), request_.model,
         signature_text(model_));
  }

  void take_all(const Source& source) {
    const Trace trace = load(source);
    append(further_.entries, trace.entries);
    std::vector<size_t> missing;
    bool any_by_name = false;
    for (size_t i = 0; i < chosen_.size(); ++i) {
      const NamedTensor* entry = trace.find(model_.inputs()[i].name);
      any_by_name |= entry != nullptr;
      if (entry != nullptr && !chosen_[i]) choose(i, *entry, source.name);
      if (is_missing(i)) missing.push_back(i);
    }
    if (any_by_name) return;
    // The order of a tuple is meant, so matching it by position is not reported as a guess.
    const bool is_tuple = source.in_memory && trace.find("input_0") != nullptr;
    require(!is_tuple || trace.entries.size() <= missing.size(),
            "{} holds {} tensors, but {} takes {}. Give them by name.", source.name, trace.entries.size(),
            request_.model, signature_text(model_));
    // A lone tensor fits a lone input whatever its name, and ONNX's test folders number their inputs.
    for (size_t position = 0; position < missing.size(); ++position) {
      const std::string numbered = fmt::format("input_{}", position);
      const NamedTensor* entry = missing.size() == 1 ? trace.meant_for(numbered) : trace.find(numbered);
      if (entry == nullptr) continue;
      choose(missing[position], *entry, source.name);
      if (is_tuple) continue;
      bound_.notes.push_back(
          fmt::format("took {} as input {}", quote(entry->name), quote(model_.inputs()[missing[position]].name)));
    }
  }

  const Model& model_;
  const ModelRequest& request_;
  std::vector<std::optional<Tensor>> chosen_;
  Trace further_;
  BoundInputs bound_;
};

std::unique_ptr<Model> fit_onnx(const OnnxModel& model, Trace given, const BindOptions& options, BoundInputs& bound) {
  const bool reads_dump = options.read_dump && !model.random_results().empty();
  auto fitted = model.fitted_to_run(
      {bound.tensors, options.precision, std::move(given), reads_dump ? options.read_dump() : Trace()});
  if (!fitted) return nullptr;
  std::vector<std::string> dumped;
  for (const RandomResult& result : fitted->random_results()) {
    if (result.values) bound.tensors.push_back(*result.values);
    if (result.is_dumped) dumped.push_back(quote(result.name));
  }
  if (dumped.size() > 2) dumped = {dumped.front(), fmt::format("{} more", dumped.size() - 1)};
  if (!dumped.empty())
    bound.notes.push_back(fmt::format("took the random numbers of {} from the port", join(dumped, " and ")));
  return fitted;
}

}  // namespace

BoundInputs bind_inputs(std::shared_ptr<const Model>& model, const ModelRequest& request, const BindOptions& options) {
  InputBinder binder(*model, request);
  BoundInputs bound;
  try {
    bound = binder.bind();
  } catch (const Error& error) {
    if (options.advice.empty()) throw;
    fail("{} {}", error.what(), options.advice);
  }
  const auto* onnx = dynamic_cast<const OnnxModel*>(model.get());
  auto fitted = onnx != nullptr
                    ? fit_onnx(*onnx, std::move(binder.further_inputs()), options, bound)
                    : with_context(request.model, [&] { return model->fitted_to(bound.tensors, bound.notes); });
  if (fitted) model = std::move(fitted);
  return bound;
}

}  // namespace ulpscope
