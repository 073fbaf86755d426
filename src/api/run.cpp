#include "api/run.h"

#include <algorithm>
#include <utility>

#include "api/inputs.h"
#include "base/error.h"
#include "base/text.h"

namespace ulpscope {
namespace {

class StageRecorder : public StageSink {
 public:
  StageRecorder(const Model& model, FunctionRef<bool(size_t)> wants) : model_(model), wants_(wants) {}

  bool wants(size_t stage) const override { return wants_(stage); }
  std::optional<Tensor> take(size_t stage, const Tensor& value) override {
    result.trace.entries.push_back({model_.stages()[stage].name, value});
    return std::nullopt;
  }

  bool wants_losses() const override { return true; }
  void take_losses(size_t stage, const StageLosses& losses) override {
    for (const auto& [part, loss] :
         {std::pair{"operands", losses.operands}, {"sums", losses.sums}, {"values", losses.stored}}) {
      if (loss.is_notable()) result.range_events.push_back({model_.stages()[stage], part, loss});
    }
  }
  void note(const std::string& text) override { result.trace.notes.push_back(text); }

  RunResult result{.trace = {.ordered = true}};

 private:
  const Model& model_;
  FunctionRef<bool(size_t)> wants_;
};

bool selects(const std::string& pattern, const StageInfo& stage) {
  if (pattern == stage.name) return true;
  const auto matches = [&](const std::string& name) { return glob_matches(pattern, name); };
  return stage.is_computed() &&
         (pattern == "all" || matches(stage.name) || std::ranges::any_of(stage.aliases, matches));
}

}  // namespace

RunResult run_model(const RunRequest& request) {
  std::shared_ptr<const Model> model = load_model(request.model);
  BoundInputs inputs = bind_inputs(model, request.model, {.precision = request.precision});
  const std::vector<StageInfo>& stages = model->stages();
  for (const std::string& pattern : request.stages) {
    require(std::ranges::any_of(stages, [&](const StageInfo& stage) { return selects(pattern, stage); }),
            "{}: no stage matches {}. `ulpscope inspect` lists them.", request.model.model, quote(pattern));
  }
  const auto wants = [&](size_t index) {
    if (request.stages.empty()) return stages[index].kind == StageKind::output;
    return std::ranges::any_of(request.stages, [&](const auto& pattern) { return selects(pattern, stages[index]); });
  };
  StageRecorder recorder(*model, wants);
  recorder.result.trace.notes = std::move(inputs.notes);
  with_context(request.model.model, [&] { model->run(inputs.tensors, request.precision, recorder); });
  return std::move(recorder.result);
}

}  // namespace ulpscope
