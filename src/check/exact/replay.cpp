#include "check/exact/replay.h"

#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "measure/reconcile.h"

namespace ulpscope {

Replay::Replay(const ExactModel& model, const Trace& port, std::span<const Pair> pairs, bool anchors)
    : model_(model), port_(port), pair_of_(model.stages().size()), anchors_(anchors) {
  for (const Pair& pair : pairs) pair_of_[pair.reference] = pair;
}

std::optional<Tensor> Replay::take(size_t stage, const Tensor& value) {
  const Pair pair = *pair_of_[stage];
  const std::string& name = model_.stages()[stage].name;
  NamedTensor dumped = port_.entries[pair.port];
  if (model_.is_selection(stage)) {
    // The port's selection may be longer or shorter than the model's, so it cannot borrow the model's shape.
    const Format format = dumped.stated_format.value_or(value.format());
    const Shape flat = {dumped.tensor.size() / bytes_of(format)};
    Tensor chosen = dumped.headerless ? Tensor(format, flat, dumped.tensor.codes()) : dumped.tensor;
    if (chosen.values() != value.values()) {
      guesses.push_back(fmt::format("took {} from the port, since nothing set it", name));
      return chosen;
    }
  }
  if (!dumped.headerless) dumped.tensor = as_codes_of(value.format(), dumped.tensor);
  const Reconciled tensors = with_context("stage " + quote(name), [&] { return reconcile({name, value}, dumped); });
  const std::optional<Tensor> actual = tensors.shapes_agree() ? std::optional(tensors.port) : std::nullopt;
  stages.push_back({pair, value, std::move(dumped), actual});
  return anchors_ && !model_.is_selection(stage) ? actual : std::nullopt;
}

}  // namespace ulpscope
