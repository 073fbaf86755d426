#include "launch/launch_model.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "launch/contents.h"
#include "launch/expression.h"
#include "launch/launch_file.h"

namespace ulpscope {
namespace {

Bytes repeated_code(uint64_t code, const LaunchBuffer& buffer) {
  const size_t width = bytes_of(buffer.format);
  std::vector<std::byte> bytes(buffer.size_in_bytes());
  for (size_t at = 0; code != 0 && at < bytes.size(); at += width) std::memcpy(&bytes[at], &code, width);
  return Bytes::adopt(std::move(bytes));
}

// The buffer behind a stage, and after how many passes it is read.
struct Reading {
  size_t buffer = 0;
  size_t after = 0;
};

class LaunchModel : public Model {
 public:
  // The model is ready to run only if `extents` is given.
  LaunchModel(LaunchFile file, RunnerFactory make_runner, const FreeExtents* extents)
      : file_(std::move(file)),
        make_runner_(make_runner),
        launch_(file_.launch(extents == nullptr ? FreeExtents() : *extents)),
        files_{launch_.path} {
    list_buffers();
    list_results();
    if (extents == nullptr) return;
    runner_ = make_runner_(launch_);
    for (std::string& name : runner_->capture_names()) stages_.push_back({std::move(name), StageKind::output});
  }

  std::vector<std::string> parameters() const override { return file_.parameters(); }
  const std::vector<InputInfo>& inputs() const override { return inputs_; }
  const std::vector<StageInfo>& stages() const override { return stages_; }
  const std::vector<std::string>& files() const override { return files_; }

  std::unique_ptr<Model> fitted_to(std::span<Tensor> inputs, std::vector<std::string>& notes) const override {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (input_buffer(i).is_image) inputs[i] = read_as_image(input_buffer(i), inputs[i], notes);
    }
    const FreeExtents extents = free_extents(inputs);
    auto fitted = std::make_unique<LaunchModel>(file_, make_runner_, &extents);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (is_left_out(i, inputs)) {
        fitted->compute_input(i);
      } else {
        inputs[i] = fitted_to_buffer(fitted->input_buffer(i), inputs[i], notes);
      }
    }
    for (auto& [index, tensor] : fitted->constants_) {
      const LaunchBuffer& buffer = fitted->launch_.buffers[index];
      tensor = fitted_to_buffer(buffer, buffer.is_image ? read_as_image(buffer, tensor, notes) : tensor, notes);
    }
    notes.push_back("ran the kernels on " + fitted->runner_->description());
    return fitted;
  }

  void run(std::span<const Tensor> inputs, const Precision& precision, StageSink& sink) const override {
    require(runner_ != nullptr, "a launch must be fitted to its inputs before it runs.");
    require(
        precision.is_declared(),
        "kernels fix every rounding themselves, so they take no --precision. Choose a matrix unit with --set unit=.");
    const std::vector<std::optional<Bytes>> contents = first_contents(inputs);
    runner_->start(contents);
    std::vector<std::optional<Tensor>> values(inputs.begin(), inputs.end());
    values.resize(stages_.size());
    for (size_t pass = 0; pass < launch_.passes.size(); ++pass) {
      const std::optional<size_t> default_of = launch_.passes[pass].default_of;
      if (!default_of || !contents[*default_of]) runner_->run_pass(pass);
      for (size_t stage = 0; stage < readings_.size(); ++stage) {
        // Outputs are read even if unwanted: one that was never written is a fault.
        const bool is_due = sink.wants(stage) || stages_[stage].kind == StageKind::output;
        if (readings_[stage].after != pass + 1 || !is_due) continue;
        const LaunchBuffer& buffer = launch_.buffers[readings_[stage].buffer];
        values[stage] = Tensor(buffer.format, buffer.shape, runner_->read(readings_[stage].buffer));
      }
    }
    for (size_t stage = 0; stage < stages_.size(); ++stage) {
      if (!sink.wants(stage)) continue;
      const auto value = stage < readings_.size() ? values[stage] : runner_->capture(stage - readings_.size());
      if (value) sink.take(stage, *value);
    }
    for (const std::string& doubt : runner_->doubts()) sink.note(doubt);
  }

  Runner* runner() const { return runner_.get(); }

 private:
  const LaunchBuffer& input_buffer(size_t input) const { return launch_.buffers[readings_[input].buffer]; }

  // How many passes it takes to compute the buffer's default, or 0 if none does.
  size_t passes_to_default(size_t buffer) const {
    const auto computes = [buffer](const Pass& pass) { return pass.default_of == buffer; };
    return launch_.passes.rend() - std::find_if(launch_.passes.rbegin(), launch_.passes.rend(), computes);
  }

  // An empty tensor stands in for an input that a pass will compute.
  bool is_left_out(size_t input, std::span<const Tensor> inputs) const {
    return passes_to_default(readings_[input].buffer) > 0 && inputs[input].shape() == Tensor().shape();
  }

  void compute_input(size_t input) {
    readings_[input].after = passes_to_default(readings_[input].buffer);
    stages_[input].kind = StageKind::inner;
  }

  void list_buffers() {
    for (size_t index = 0; index < launch_.buffers.size(); ++index) {
      const LaunchBuffer& buffer = launch_.buffers[index];
      std::optional<Tensor> stored;
      if (!buffer.file.empty()) stored = load_buffer_file(buffer, files_);
      if (buffer.role == BufferRole::input) {
        inputs_.push_back({buffer.name, buffer.format, buffer.declared_shape, stored});
        // A picture may come with fewer channels.
        if (buffer.is_image) inputs_.back().shape.reset();
        if (passes_to_default(index) > 0) inputs_.back().fallback = Tensor();
        stages_.push_back({.name = buffer.name, .kind = stored ? StageKind::weight : StageKind::input});
        readings_.push_back({index, 0});
      } else if (stored) {
        constants_.emplace(index, *stored);
      }
    }
  }

  // Lists the stages and outputs in the order in which the passes first touch them.
  void list_results() {
    std::vector<bool> is_listed(launch_.buffers.size());
    const auto list = [&](size_t index, const Pass& pass) {
      const LaunchBuffer& buffer = launch_.buffers[index];
      const bool is_result = buffer.role == BufferRole::output || buffer.role == BufferRole::stage;
      if (!is_result || is_listed[index]) return;
      is_listed[index] = true;
      const StageKind kind = buffer.role == BufferRole::output ? StageKind::output : StageKind::inner;
      stages_.push_back({.name = buffer.name, .kind = kind, .operation = pass.entry});
      readings_.push_back({index, launch_.passes.size()});
    };
    for (size_t number = 0; number < launch_.passes.size(); ++number) {
      const Pass& pass = launch_.passes[number];
      if (std::ranges::count(files_, pass.source) == 0) files_.push_back(pass.source);
      for (const NamedBuffer& snapshot : pass.snapshots) {
        stages_.push_back({.name = snapshot.name, .operation = pass.entry});
        readings_.push_back({snapshot.buffer, number + 1});
      }
      for (const PassArgument& argument : pass.arguments) {
        for (const ArgumentField& field : argument.fields) {
          if (field.buffer) list(*field.buffer, pass);
        }
      }
    }
    for (size_t index = 0; index < launch_.buffers.size(); ++index) {
      const LaunchBuffer& buffer = launch_.buffers[index];
      require(is_listed[index] || buffer.role == BufferRole::input || buffer.role == BufferRole::scratch,
              "line {}: no pass has {} among its args, so nothing can write it.", buffer.line, quote(buffer.name));
    }
  }

  FreeExtents free_extents(std::span<const Tensor> inputs) const {
    FreeExtents extents;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::vector<Dimension>& declared = input_buffer(i).declared_shape;
      const Shape& shape = inputs[i].shape();
      for (size_t axis = 0; axis < declared.size() && shape.size() == declared.size(); ++axis) {
        if (is_size_name(declared[axis].name)) extents.emplace(declared[axis].name, shape[axis]);
      }
    }
    // Equal counts of elements must not hide that two inputs disagree about an extent.
    const Launch launch = file_.launch(extents);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (is_left_out(i, inputs)) continue;
      const LaunchBuffer& buffer = launch.buffers[readings_[i].buffer];
      const bool is_settled =
          std::ranges::all_of(buffer.declared_shape, [](const Dimension& each) { return each.extent.has_value(); });
      require(is_settled && (inputs[i].shape() == buffer.shape || inputs[i].shape().size() != buffer.shape.size()),
              "line {}: {} is given the shape {}, but is declared as {}{}.", buffer.line, quote(buffer.name),
              shape_text(inputs[i].shape()),
              InputInfo{.format = buffer.format, .shape = input_buffer(i).declared_shape}.type_text(),
              is_settled ? ", which is " + shape_text(buffer.shape) + " here" : "");
    }
    return extents;
  }

  std::vector<std::optional<Bytes>> first_contents(std::span<const Tensor> inputs) const {
    std::vector<std::optional<Bytes>> contents(launch_.buffers.size());
    std::map<size_t, Tensor> given = constants_;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!is_left_out(i, inputs)) given.emplace(readings_[i].buffer, inputs[i]);
    }
    for (size_t index = 0; index < contents.size(); ++index) {
      const LaunchBuffer& buffer = launch_.buffers[index];
      std::vector<std::string> ignored;
      const auto found = given.find(buffer.copy_of.value_or(index));
      if (found != given.end()) contents[index] = fitted_to_buffer(buffer, found->second, ignored).codes();
      if (buffer.fill) contents[index] = repeated_code(*buffer.fill, buffer);
    }
    return contents;
  }

  LaunchFile file_;
  RunnerFactory make_runner_;
  Launch launch_;
  std::vector<std::string> files_;
  std::vector<InputInfo> inputs_;
  std::vector<StageInfo> stages_;
  // There is a reading for each stage except the runner's captures. The inputs come first.
  std::vector<Reading> readings_;
  // The files of the buffers that are no inputs.
  std::map<size_t, Tensor> constants_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace

std::unique_ptr<Model> load_launch(const std::string& path, std::span<const std::string> settings,
                                   RunnerFactory make_runner) {
  return with_context(path, [&]() -> std::unique_ptr<Model> {
    return std::make_unique<LaunchModel>(LaunchFile(path, settings), make_runner, nullptr);
  });
}

Runner* runner_of(const Model& model) {
  const auto* launch = dynamic_cast<const LaunchModel*>(&model);
  return launch == nullptr ? nullptr : launch->runner();
}

}  // namespace ulpscope
