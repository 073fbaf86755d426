#include "import/onnx/probe.h"

#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/interrupt.h"
#include "graph/schedule.h"

namespace ulpscope::onnx {
namespace {

constexpr size_t kMostProbedBytes = size_t{512} << 20;
// Sizes, counters and conditions are never dropped.
constexpr size_t kLargestLastingBytes = 256;

size_t bytes_held_by(const Array& array) { return array.size() * bytes_of(array.element()); }

}  // namespace

void Probe::catch_up() {
  emulation_.extend();
  slots_.resize(graph_.values.size());
  for (; known_nodes_ < graph_.nodes.size(); ++known_nodes_) {
    for (const ValueId id : graph_.nodes[known_nodes_].outputs) {
      if (id != kNoValue) slots_[id].writer = known_nodes_;
    }
  }
}

void Probe::bind(ValueId id, Array value) {
  catch_up();
  slots_[id].given = std::move(value);
}

Array Probe::value(ValueId id) {
  struct Task {
    ValueId id;
    bool holds_operands = false;
  };
  catch_up();
  // Depth first, without recursion: an unrolled loop can be a hundred thousand nodes deep.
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

bool Probe::is_taken(const Guard& guard) {
  value(guard.condition);
  return passes(guard);
}

bool Probe::passes(const Guard& guard) const {
  if (guard.condition == kNoValue) return true;
  const Array& condition = *slots_[guard.condition].value;
  if (!condition) return false;
  if (condition.size() != 1) fail("a branch needs one condition, not {}.", shape_text(condition.shape()));
  return (condition.at(0) != 0) == guard.when;
}

Array Probe::source(ValueId id) {
  const Value& value = graph_.values[id];
  const Array array = value.constant ? Array::from(*value.constant) : slots_[id].given;
  return array ? emulation_.admit(value, array) : array;
}

void Probe::run(const Node& node) {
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

void Probe::settle(ValueId id, Array value) {
  kept_bytes_ += bytes_held_by(value);
  slots_[id].value = std::move(value);
  offer_to_drop(id);
}

void Probe::hold(std::span<const ValueId> values) {
  catch_up();
  for (const ValueId id : values) {
    if (id != kNoValue) ++slots_[id].holders;
  }
}

void Probe::release(std::span<const ValueId> values) {
  for (const ValueId id : values) {
    if (id == kNoValue) continue;
    --slots_[id].holders;
    offer_to_drop(id);
  }
}

void Probe::offer_to_drop(ValueId id) {
  Slot& slot = slots_[id];
  if (slot.holders > 0 || !slot.value || bytes_held_by(*slot.value) <= kLargestLastingBytes) return;
  ++slot.mentions;
  unheld_.push_back(id);
}

void Probe::drop_oldest() {
  for (; kept_bytes_ > kMostProbedBytes && !unheld_.empty(); unheld_.pop_front()) {
    Slot& slot = slots_[unheld_.front()];
    if (--slot.mentions > 0 || slot.holders > 0 || !slot.value) continue;
    kept_bytes_ -= bytes_held_by(*slot.value);
    slot.value.reset();
  }
}

}  // namespace ulpscope::onnx
