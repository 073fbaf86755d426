#include "api/run.h"

#include <algorithm>
#include <utility>

#include "api/inputs.h"
#include "base/error.h"
#include "base/text.h"

namespace ulpscope {
namespace {

class Recorder : public StageSink {
 public:
  Recorder(const Model& model, FunctionRef<bool(size_t)> wants) : model_(model), wants_(wants) {}

  bool wants(size_t stage) const override { return wants_(stage); }
  std::optional<Tensor> take(size_t stage, const Tensor& value) override {
    trace.entries.push_back({model_.stages()[stage].name, value});
    return std::nullopt;
  }

  bool wants_losses() const override { return events != nullptr; }
  void take_losses(size_t stage, const StageLosses& losses) override {
    for (const auto& [part, loss] :
         {std::pair{"operands", losses.operands}, {"sums", losses.sums}, {"values", losses.stored}}) {
      if (loss.is_notable()) events->push_back({model_.stages()[stage], part, loss});
    }
  }
  void note(const std::string& text) override { trace.notes.push_back(text); }

  Trace trace{.ordered = true};
  std::vector<RangeEvent>* events = nullptr;

 private:
  const Model& model_;
  FunctionRef<bool(size_t)> wants_;
};

bool selects(const std::string& pattern, const StageInfo& stage) {
  const bool computed = stage.kind == StageKind::inner || stage.kind == StageKind::output;
  if (pattern == stage.name) return true;
  const auto matches = [&](const std::string& name) { return glob_matches(pattern, name); };
  return computed && (pattern == "all" || matches(stage.name) || std::ranges::any_of(stage.aliases, matches));
}

}  // namespace

Trace record_stages(const Model& model, std::span<const Tensor> inputs, const Precision& precision,
                    FunctionRef<bool(size_t)> wants) {
  Recorder recorder(model, wants);
  model.run(inputs, precision, recorder);
  return std::move(recorder.trace);
}

RunResult run_model(const RunRequest& request) {
  const auto model = load_model(request.model.model, request.model.settings);
  const std::vector<StageInfo>& stages = model->stages();
  for (const std::string& pattern : request.stages) {
    require(std::ranges::any_of(stages, [&](const StageInfo& stage) { return selects(pattern, stage); }),
            "{}: no stage matches {}. `ulpscope inspect` lists them.", request.model.model, quote(pattern));
  }
  const auto wants = [&](size_t index) {
    if (request.stages.empty()) return stages[index].kind == StageKind::output;
    return std::ranges::any_of(request.stages, [&](const auto& pattern) { return selects(pattern, stages[index]); });
  };
  BoundInputs inputs = bind_inputs(*model, request.model);
  RunResult result;
  Recorder recorder(*model, wants);
  recorder.trace.notes = std::move(inputs.notes);
  recorder.events = &result.range_events;
  with_context(request.model.model, [&] { model->run(inputs.tensors, request.precision, recorder); });
  result.trace = std::move(recorder.trace);
  return result;
}

}  // namespace ulpscope
