#include "import/onnx/incremental_evaluator.h"

#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/interrupt.h"
#include "graph/schedule.h"

namespace ulpscope::onnx {
namespace {

constexpr size_t kMostKeptBytes = size_t{512} << 20;
// Values up to this size, such as extents, counters and conditions, are never dropped.
constexpr size_t kLargestLastingBytes = 256;

size_t bytes_held_by(const Array& array) { return array.size() * bytes_of(array.element()); }

}  // namespace

void IncrementalEvaluator::catch_up() {
  emulation_.extend();
  slots_.resize(graph_.values.size());
  for (; known_nodes_ < graph_.nodes.size(); ++known_nodes_) {
    for (const ValueId id : graph_.nodes[known_nodes_].outputs) {
      if (id != kNoValue) slots_[id].writer = known_nodes_;
    }
  }
}

void IncrementalEvaluator::bind(ValueId id, Array value) {
  catch_up();
  slots_[id].given = std::move(value);
}

Array IncrementalEvaluator::value(ValueId id) {
  struct Task {
    ValueId id;
    bool holds_operands = false;
  };
  catch_up();
  // The search is depth first, without recursion: an unrolled loop can be a hundred thousand nodes deep.
  for (std::vector<Task> stack = {{id}}; !stack.empty();) {
    const auto [wanted, holds_operands] = stack.back();
    if (is_settled(wanted) && !holds_operands) {
      stack.pop_back();
    } else if (!slots_[wanted].writer) {
      settle(wanted, source(wanted));
    } else if (const Node& node = graph_.nodes[*slots_[wanted].writer]; holds_operands) {
      drop_oldest();
      run(node);
      release(node.inputs);
      stack.pop_back();
    } else if (!is_settled(node.guard.condition)) {
      stack.push_back({node.guard.condition});
    } else if (!passes(node.guard)) {
      settle(wanted, {});
    } else {
      stack.back().holds_operands = true;
      hold(node.inputs);
      for (const ValueId operand : std::views::reverse(node.inputs)) stack.push_back({operand});
    }
  }
  return id == kNoValue ? Array() : *slots_[id].value;
}

bool IncrementalEvaluator::is_taken(const Guard& guard) {
  value(guard.condition);
  return passes(guard);
}

bool IncrementalEvaluator::passes(const Guard& guard) const {
  if (guard.condition == kNoValue) return true;
  const Array& condition = *slots_[guard.condition].value;
  if (!condition) return false;
  if (condition.size() != 1) fail("a branch needs one condition, not {}.", shape_text(condition.shape()));
  return (condition.at(0) != 0) == guard.when;
}

Array IncrementalEvaluator::source(ValueId id) {
  const Value& value = graph_.values[id];
  const Array array = value.constant ? Array::from(*value.constant) : slots_[id].given;
  return array ? emulation_.admit(value, array) : array;
}

void IncrementalEvaluator::run(const Node& node) {
  stop_if_interrupted();
  std::vector<Array> operands;
  operands.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) operands.push_back(id == kNoValue ? Array() : *slots_[id].value);
  std::vector<Array> results;
  try {
    results = emulation_.evaluate(node, operands);
  } catch (const Error& error) {
    fail("{}: {}", describe(graph_, node), error.what());
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (!is_settled(node.outputs[i])) settle(node.outputs[i], std::move(results[i]));
  }
}

void IncrementalEvaluator::settle(ValueId id, Array value) {
  kept_bytes_ += bytes_held_by(value);
  slots_[id].value = std::move(value);
  offer_to_drop(id);
}

void IncrementalEvaluator::hold(std::span<const ValueId> values) {
  catch_up();
  for (const ValueId id : values) {
    if (id != kNoValue) ++slots_[id].holders;
  }
}

void IncrementalEvaluator::release(std::span<const ValueId> values) {
  for (const ValueId id : values) {
    if (id == kNoValue) continue;
    --slots_[id].holders;
    offer_to_drop(id);
  }
}

void IncrementalEvaluator::offer_to_drop(ValueId id) {
  Slot& slot = slots_[id];
  if (slot.holders > 0 || !slot.value || bytes_held_by(*slot.value) <= kLargestLastingBytes) return;
  ++slot.mentions;
  unheld_.push_back(id);
}

void IncrementalEvaluator::drop_oldest() {
  for (; kept_bytes_ > kMostKeptBytes && !unheld_.empty(); unheld_.pop_front()) {
    Slot& slot = slots_[unheld_.front()];
    if (--slot.mentions > 0 || slot.holders > 0 || !slot.value) continue;
    kept_bytes_ -= bytes_held_by(*slot.value);
    slot.value.reset();
  }
}

}  // namespace ulpscope::onnx
