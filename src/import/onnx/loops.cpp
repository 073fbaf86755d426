// Loop, Scan and SequenceMap are unrolled: each iteration has nodes of its own, and so stages of its own.

#include <algorithm>

#include "base/error.h"
#include "import/onnx/lowering.h"

namespace ulpscope::onnx {
namespace {

using ValueIds = std::vector<ValueId>;

// This limits a loop that only its condition ends. Each iteration has to be evaluated to learn whether there is
// another.
constexpr int64_t kMostOpenIterations = 10'000;

void require_body(const Lowering& loop, size_t inputs, size_t fewest_outputs) {
  require(loop.body->input_count == inputs, "its body must have {} inputs, but has {}.", inputs,
          loop.body->input_count);
  require(loop.body->outputs.size() >= fewest_outputs, "its body must have at least {} outputs, but has {}.",
          fewest_outputs, loop.body->outputs.size());
}

// Without any iterations, only the body's declared type tells what the other axes are.
ValueId stacked_iterations(Lowering& loop, const ValueIds& slices, int64_t axis, const InputInfo& declared) {
  if (!slices.empty()) return loop.stack(slices, axis);
  Shape shape;
  for (const Dimension& dimension : declared.shape.value_or(std::vector<Dimension>()))
    shape.push_back(dimension.extent.value_or(0));
  const int64_t rank = std::ssize(shape) + 1;
  shape.insert(shape.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank - 1), 0);
  return loop.literal(declared.format, shape, {});
}

// The operands are the maximum number of iterations, the first condition, and the states. The body turns (count,
// condition, states...) into (condition, states..., values to stack...).
void unroll_loop(Lowering& loop) {
  const Node& node = loop.node;
  const size_t states = std::max<size_t>(node.inputs.size(), 2) - 2;
  require_body(loop, 2 + states, 1 + std::max(states, node.outputs.size()));
  require(loop.has_input(0) || loop.has_input(1), "it has neither a count nor a condition, so it never ends.");
  const int64_t count = loop.has_input(0) ? loop.decide(loop.tensor(0), "the count") : INT64_MAX;
  require(loop.has_input(1) || count <= kMaxNodes, "it takes {} turns, and the limit is {}. Use shorter inputs.", count,
          kMaxNodes);

  ValueIds carried = {kNoValue, loop.has_input(1) ? loop.tensor(1) : loop.truth(true)};
  for (size_t i = 2; i < node.inputs.size(); ++i) {
    require(loop.has_input(i), "operand {} is missing.", i);
    carried.push_back(node.inputs[i]);
  }
  std::vector<ValueIds> stacks(loop.body->outputs.size() - 1 - states);
  // The next condition is computed from the states of this iteration and the previous one, so the evaluator must keep
  // both.
  IncrementalEvaluator& evaluator = *loop.draft.evaluator;
  ValueIds held;
  for (int64_t iteration = 0; iteration < count; ++iteration) {
    evaluator.hold(carried);
    // If the loop has no condition operand, ONNX says that the body's condition is ignored.
    const bool goes_on = !loop.has_input(1) || loop.decide(carried[1], "the condition") != 0;
    evaluator.release(std::exchange(held, carried));
    if (!goes_on) break;
    require(iteration < kMostOpenIterations || count <= kMaxNodes,
            "it has not ended after {} turns, which is the limit for a loop without a count. Does its condition ever "
            "become false on these inputs?",
            kMostOpenIterations);
    carried[0] = loop.integer(iteration);
    const ValueIds results = loop.body->import(carried);
    std::copy_n(results.begin(), 1 + states, carried.begin() + 1);
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(results[1 + states + i]);
  }
  evaluator.release(held);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    loop.give(i,
              i < states ? carried[2 + i] : stacked_iterations(loop, stacks[i - states], 0, loop.body->outputs[1 + i]));
  }
}

// Returns an attribute that has an entry for each scanned operand or result. The entries are 0 by default.
std::vector<int64_t> scan_setting(const Lowering& scan, std::string_view name, size_t count) {
  std::vector<int64_t> values = scan.node.attributes.integers(name);
  require(values.empty() || values.size() == count, "{} must have {} entries, but has {}.", name, count, values.size());
  values.resize(count);
  return values;
}

// The operands are the states, and then the tensors that each iteration takes a slice of.
void unroll_scan(Lowering& scan) {
  const Node& node = scan.node;
  const int64_t scanned = node.attributes.integer("num_scan_inputs");
  require(scanned > 0 && scanned <= std::ssize(node.inputs), "it cannot scan {} of its {} operands.", scanned,
          node.inputs.size());
  const size_t states = node.inputs.size() - scanned;
  require_body(scan, node.inputs.size(), std::max(states, node.outputs.size()));
  std::vector<ValueIds> stacks(scan.body->outputs.size() - states);
  const auto input_axes = scan_setting(scan, "scan_input_axes", scanned);
  const auto reads_backwards = scan_setting(scan, "scan_input_directions", scanned);
  const auto output_axes = scan_setting(scan, "scan_output_axes", stacks.size());
  const auto writes_backwards = scan_setting(scan, "scan_output_directions", stacks.size());
  int64_t count = 0;
  for (int64_t i = 0; i < scanned; ++i) {
    const int64_t length = scan.decide(scan.extent(scan.tensor(states + i), input_axes[i]), "a length");
    require(i == 0 || length == count, "the scanned operands have lengths {} and {}.", count, length);
    count = length;
  }
  require(count <= kMaxNodes, "it takes {} turns, and the limit is {}. Use shorter inputs.", count, kMaxNodes);

  ValueIds operands(node.inputs.size());
  for (size_t i = 0; i < states; ++i) operands[i] = scan.tensor(i);
  for (int64_t iteration = 0; iteration < count; ++iteration) {
    for (int64_t i = 0; i < scanned; ++i) {
      const ValueId position = scan.integer(reads_backwards[i] != 0 ? count - 1 - iteration : iteration);
      operands[states + i] = scan.gather(node.inputs[states + i], input_axes[i], position);
    }
    const ValueIds results = scan.body->import(operands);
    std::copy_n(results.begin(), states, operands.begin());
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(results[states + i]);
  }
  for (size_t i = 0; i < states; ++i) scan.give(i, operands[i]);
  for (size_t i = 0; states + i < node.outputs.size(); ++i) {
    if (writes_backwards[i] != 0) std::ranges::reverse(stacks[i]);
    scan.give(states + i, stacked_iterations(scan, stacks[i], output_axes[i], scan.body->outputs[states + i]));
  }
}

// Each iteration takes one element of each sequence, and the whole of each tensor.
void unroll_sequence_map(Lowering& map) {
  const Node& node = map.node;
  require_body(map, node.inputs.size(), node.outputs.size());
  const int64_t count = map.sequence(0).length;
  for (const ValueId id : node.inputs) {
    const Sequence* sequence = map.draft.sequence(id);
    if (sequence == nullptr) continue;
    require(sequence->length == count, "the sequences have lengths {} and {}.", count, sequence->length);
    map.rely_on(sequence->premise);
  }
  std::vector<Sequence> mapped(node.outputs.size());
  for (int64_t iteration = 0; iteration < count; ++iteration) {
    ValueIds operands = node.inputs;
    for (ValueId& id : operands) {
      if (const Sequence* sequence = map.draft.sequence(id)) id = sequence->elements()[iteration];
    }
    const ValueIds results = map.body->import(operands);
    for (size_t i = 0; i < mapped.size(); ++i) {
      require(map.draft.sequence(results[i]) == nullptr, "a sequence cannot hold sequences.");
      mapped[i].shared->push_back(results[i]);
      ++mapped[i].length;
    }
  }
  for (size_t i = 0; i < mapped.size(); ++i) map.give(i, mapped[i]);
}

constexpr LoweredOperator kLoopRows[] = {
    {signature_of("Loop", 0, kAnyCount, kAnyCount, ""), unroll_loop, LoweredOperator::Kind::loop},
    {signature_of("Scan", 1, kAnyCount, kAnyCount,
                  "num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions"),
     unroll_scan, LoweredOperator::Kind::loop},
    {signature_of("SequenceMap", 1, kAnyCount, kAnyCount, ""), unroll_sequence_map, LoweredOperator::Kind::loop},
};

}  // namespace

std::span<const LoweredOperator> loop_operators() { return kLoopRows; }

}  // namespace ulpscope::onnx
