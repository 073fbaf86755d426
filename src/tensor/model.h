#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "numeric/format.h"
#include "numeric/precision.h"
#include "numeric/range_loss.h"
#include "tensor/tensor.h"

namespace ulpscope {

// One axis of a declared shape.
struct Dimension {
  // The extent is unset if the model accepts any.
  std::optional<int64_t> extent;
  // The symbolic name of the axis, such as "batch". It may be empty.
  std::string name;
};

struct InputInfo {
  std::string name;
  Format format = Format::f32;
  // The shape is unset if even the rank is free.
  std::optional<std::vector<Dimension>> shape;
  // The value that is used when the caller gives none.
  std::optional<Tensor> fallback;

  // Returns text such as "i64 [batch, 128]".
  std::string type_text() const;
};

enum class StageKind : uint8_t { input, weight, inner, output };

// A named value that a port might dump.
struct StageInfo {
  std::string name;
  StageKind kind = StageKind::inner;
  // The paths of the modules that return this stage.
  std::vector<std::string> aliases;
  // The source line that computes the stage, such as "model.py:88".
  std::string origin;
  // The operation that computes the stage, such as "Softmax". Overrides of a Precision match this name.
  std::string operation;
  // If this stage stacks results that should also be reported singly, these are the names of its slices along the first
  // axis.
  std::vector<std::string> parts;

  bool is_computed() const { return kind == StageKind::inner || kind == StageKind::output; }
  // Returns the name or alias of the stage that is most familiar to a user whose own name for it is `other`.
  const std::string& name_like(std::string_view other) const;
};

// The overflow and underflow that a Precision's formats cause in one stage, in the order in which they arise.
struct StageLosses {
  RangeLoss operands;
  RangeLoss sums;
  RangeLoss stored;
};

// Receives stages, by their index in Model::stages(), as they are computed.
class StageSink {
 public:
  virtual ~StageSink() = default;

  // A model may skip whatever no wanted stage depends on.
  virtual bool wants(size_t stage) const = 0;
  // Receives the value of a stage. If it returns a tensor, that tensor replaces the value for the rest of the run.
  virtual std::optional<Tensor> take(size_t stage, const Tensor& value) = 0;

  // If this is true, a model that tracks range losses reports them after the run for every stage that it computed,
  // wanted or not.
  virtual bool wants_losses() const { return false; }
  virtual void take_losses(size_t /*stage*/, const StageLosses& /*losses*/) {}
  // Receives a remark about the run that the user should see.
  virtual void note(const std::string& /*text*/) {}
};

class Model {
 public:
  virtual ~Model() = default;

  // Returns the parameters of a built-in model as KEY=VALUE, whether they were set or not.
  virtual std::vector<std::string> parameters() const { return {}; }
  // Returns each KEY=VALUE that a port may have been written for in place of a current one. `check` tries them on a
  // port that differs.
  virtual std::vector<std::string> likely_other_settings() const { return {}; }
  virtual const std::vector<InputInfo>& inputs() const = 0;
  // The stages are listed in the order of execution.
  virtual const std::vector<StageInfo>& stages() const = 0;
  // Returns the files that the model was read from.
  virtual const std::vector<std::string>& files() const = 0;

  // If the model's structure depends on the sizes of its inputs, returns the model to run on these inputs, and
  // otherwise null. It may convert the inputs to another form, and adds to `notes` what it assumed.
  virtual std::unique_ptr<Model> fitted_to(std::span<Tensor> /*inputs*/, std::vector<std::string>& /*notes*/) const {
    return nullptr;
  }

  // `inputs` has a tensor for each of inputs(). A stage inside a branch that is not taken never reaches the sink.
  virtual void run(std::span<const Tensor> inputs, const Precision& precision, StageSink& sink) const = 0;
};

// Returns the inputs to show a user: those with no fallback, or all of them if each has one. Inputs with a fallback are
// usually weights.
std::vector<const InputInfo*> main_inputs(const Model& model);

// Runs a model, and hands each stage that `wants` picks to `take`.
void run_stages(const Model& model, std::span<const Tensor> inputs, const Precision& precision,
                FunctionRef<bool(size_t)> wants, FunctionRef<void(size_t, const Tensor&)> take);

}  // namespace ulpscope
