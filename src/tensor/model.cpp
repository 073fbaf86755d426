#include "tensor/model.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace ulpscope {

std::string InputInfo::type_text() const {
  if (!shape) return fmt::format("{} of any shape", name_of(format));
  std::vector<std::string> extents;
  for (const Dimension& dimension : *shape) {
    const std::string label = dimension.name.empty() ? "?" : dimension.name;
    extents.push_back(dimension.extent ? std::to_string(*dimension.extent) : label);
  }
  return fmt::format("{} [{}]", name_of(format), join(extents, ", "));
}

const std::string& StageInfo::name_like(std::string_view other) const {
  const auto likeness = [other](std::string_view own) {
    const auto shared_end = std::mismatch(own.rbegin(), own.rend(), other.rbegin(), other.rend()).first - own.rbegin();
    return std::pair(own == other, shared_end);
  };
  // An exporter's name for an inner value means little to anyone.
  const std::string* best = aliases.empty() || kind == StageKind::output ? &name : aliases.data();
  if (likeness(name) > likeness(*best)) best = &name;
  for (const std::string& alias : aliases) {
    if (likeness(alias) > likeness(*best)) best = &alias;
  }
  return *best;
}

std::vector<const InputInfo*> main_inputs(const Model& model) {
  const auto is_optional = [](const InputInfo& input) { return input.fallback.has_value(); };
  const bool all_are_optional = std::ranges::all_of(model.inputs(), is_optional);
  std::vector<const InputInfo*> inputs;
  for (const InputInfo& input : model.inputs()) {
    if (all_are_optional || !is_optional(input)) inputs.push_back(&input);
  }
  return inputs;
}

void run_stages(const Model& model, std::span<const Tensor> inputs, const Precision& precision,
                FunctionRef<bool(size_t)> wants, FunctionRef<void(size_t, const Tensor&)> take) {
  class Sink : public StageSink {
   public:
    Sink(FunctionRef<bool(size_t)> filter, FunctionRef<void(size_t, const Tensor&)> receiver)
        : filter_(filter), receiver_(receiver) {}

    bool wants(size_t stage) const override { return filter_(stage); }
    std::optional<Tensor> take(size_t stage, const Tensor& value) override {
      receiver_(stage, value);
      return std::nullopt;
    }

   private:
    FunctionRef<bool(size_t)> filter_;
    FunctionRef<void(size_t, const Tensor&)> receiver_;
  } sink(wants, take);
  model.run(inputs, precision, sink);
}

}  // namespace ulpscope
