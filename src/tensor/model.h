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
  // Unset if any extent will do.
  std::optional<int64_t> extent;
  // Such as "batch". May be empty.
  std::string name;
};

struct InputInfo {
  std::string name;
  Format format = Format::f32;
  // Unset if even the rank is free.
  std::optional<std::vector<Dimension>> shape;
  // Used when the caller gives none.
  std::optional<Tensor> fallback;

  // Such as "i64 [batch, 128]".
  std::string type_text() const;
};

enum class StageKind : uint8_t { input, weight, inner, output };

// A named value that a port might dump.
struct StageInfo {
  std::string name;
  StageKind kind = StageKind::inner;
  // The paths of the modules whose result it is.
  std::vector<std::string> aliases;
  // Such as "model.py:88".
  std::string origin;
  // What computes it, such as "Softmax". Overrides of a Precision go by this.
  std::string operation;
  // The stages that are its slices along the first axis, if it stacks results that should also be reported singly.
  std::vector<std::string> parts;

  bool is_computed() const { return kind == StageKind::inner || kind == StageKind::output; }
  // Returns the name or alias that a user who calls it `other` is likeliest to know.
  const std::string& name_like(std::string_view other) const;
};

// What the ranges of a Precision's formats cost one stage, in the order in which it meets them.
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
  // A tensor that is returned replaces the value for the rest of the run.
  virtual std::optional<Tensor> take(size_t stage, const Tensor& value) = 0;

  // If so, a model that can tell reports the losses of every stage that it computed, wanted or not, after the run.
  virtual bool wants_losses() const { return false; }
  virtual void take_losses(size_t /*stage*/, const StageLosses& /*losses*/) {}
  // Something that the user should hear about the run.
  virtual void note(const std::string& /*text*/) {}
};

class Model {
 public:
  virtual ~Model() = default;

  // The parameters of a built-in model, as KEY=VALUE, whether they were set or not.
  virtual std::vector<std::string> parameters() const { return {}; }
  virtual const std::vector<InputInfo>& inputs() const = 0;
  // In the order of execution.
  virtual const std::vector<StageInfo>& stages() const = 0;
  // The files that it was read from.
  virtual const std::vector<std::string>& files() const = 0;

  // A model whose structure depends on the sizes of its inputs returns the one to run on these. It may put them into
  // another form, and says in `notes` what it assumed.
  virtual std::unique_ptr<Model> fitted_to(std::span<Tensor> /*inputs*/, std::vector<std::string>& /*notes*/) const {
    return nullptr;
  }

  // `inputs` has a tensor for each of inputs(). A stage inside a branch that is not taken never reaches the sink.
  virtual void run(std::span<const Tensor> inputs, const Precision& precision, StageSink& sink) const = 0;
};

// The inputs to tell a user of: those with no fallback, or all if each has one. The others are weights, as a rule.
std::vector<const InputInfo*> main_inputs(const Model& model);

// Runs a model, and hands each stage that `wants` picks to `take`.
void run_stages(const Model& model, std::span<const Tensor> inputs, const Precision& precision,
                FunctionRef<bool(size_t)> wants, FunctionRef<void(size_t, const Tensor&)> take);

}  // namespace ulpscope
