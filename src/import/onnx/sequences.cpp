// The operators on sequences only rearrange lists of values, so most of them add no nodes.

#include <algorithm>

#include "base/error.h"
#include "import/onnx/lowering.h"

namespace ulpscope::onnx {
namespace {

// Copying this many elements of a list costs about as much memory as a node.
constexpr int64_t kElementsPerNode = 64;

Sequence sequence_of(Lowering& lowering, std::span<const ValueId> elements) {
  lowering.draft.spend(std::ssize(elements) / kElementsPerNode);
  return {std::make_shared<std::vector<ValueId>>(elements.begin(), elements.end()), std::ssize(elements)};
}

Sequence first_sequence(Lowering& lowering) {
  Sequence sequence = lowering.sequence(0);
  lowering.rely_on(std::exchange(sequence.premise, kNoValue));
  return sequence;
}

// A position counts from the end if it is negative. `last` is the highest, and the default.
int64_t position_in(Lowering& lowering, const Sequence& sequence, size_t operand, int64_t last) {
  const int64_t position =
      lowering.has_input(operand) ? lowering.decide(lowering.tensor(operand), "the position") : last;
  require(position >= -sequence.length && position <= last && last >= 0,
          "position {} is outside a sequence of {} tensors.", position, sequence.length);
  return position < 0 ? position + sequence.length : position;
}

void construct_sequence(Lowering& lowering) {
  for (size_t i = 0; i < lowering.node.inputs.size(); ++i) lowering.tensor(i);
  lowering.give(0, sequence_of(lowering, lowering.node.inputs));
}

void insert_element(Lowering& lowering) {
  Sequence sequence = first_sequence(lowering);
  const int64_t position = position_in(lowering, sequence, 2, sequence.length);
  // A loop that appends in each iteration keeps using one list.
  if (position != std::ssize(*sequence.shared)) sequence = sequence_of(lowering, sequence.elements());
  sequence.shared->insert(sequence.shared->begin() + position, lowering.tensor(1));
  ++sequence.length;
  lowering.give(0, std::move(sequence));
}

void erase_element(Lowering& lowering) {
  Sequence sequence = sequence_of(lowering, first_sequence(lowering).elements());
  sequence.shared->erase(sequence.shared->begin() + position_in(lowering, sequence, 1, sequence.length - 1));
  --sequence.length;
  lowering.give(0, std::move(sequence));
}

void take_element(Lowering& lowering) {
  const Sequence sequence = first_sequence(lowering);
  lowering.give(0, sequence.elements()[position_in(lowering, sequence, 1, sequence.length - 1)]);
}

void count_elements(Lowering& lowering) { lowering.give(0, lowering.integer(first_sequence(lowering).length)); }

void join_elements(Lowering& lowering) {
  const Sequence sequence = first_sequence(lowering);
  const std::span<const ValueId> parts = sequence.elements();
  require(!parts.empty(), "the sequence is empty.");
  lowering.draft.spend(sequence.length / kElementsPerNode);
  const int64_t axis = lowering.node.attributes.integer("axis");
  const bool stacks = lowering.node.attributes.integer("new_axis", 0) != 0;
  lowering.give(0, stacks ? lowering.stack(parts, axis) : lowering.concat({parts.begin(), parts.end()}, axis));
}

// Operand 1 is one length for all the parts, of which the last may be shorter, or else a list of lengths.
void split_into_elements(Lowering& lowering) {
  const ValueId x = lowering.tensor(0);
  const int64_t axis = lowering.node.attributes.integer("axis", 0);
  const int64_t extent = lowering.decide(lowering.extent(x, axis), "the extent");
  const bool drops_axis = !lowering.has_input(1) && lowering.node.attributes.integer("keepdims", 1) == 0;
  const bool is_listed = lowering.has_input(1) && lowering.draft.evaluator->value(lowering.tensor(1)).rank() > 0;
  const int64_t listed = is_listed ? lowering.decide(lowering.op("Size", {lowering.tensor(1)}), "the count") : 0;
  const int64_t usual = lowering.has_input(1) && !is_listed ? lowering.decide(lowering.tensor(1), "the length") : 1;
  require(usual > 0, "the length of a part must be positive, but is {}.", usual);
  std::vector<ValueId> parts;
  int64_t first = 0;
  for (int64_t i = 0; is_listed ? i < listed : first < extent; ++i) {
    const int64_t length =
        is_listed ? lowering.decide(lowering.gather(lowering.tensor(1), 0, lowering.integer(i)), "a length")
                  : std::min(usual, extent - first);
    require(length >= 0 && length <= extent - first, "a part of length {} from {} does not fit an extent of {}.",
            length, first, extent);
    parts.push_back(drops_axis ? lowering.gather(x, axis, lowering.integer(first))
                               : lowering.slice(x, axis, first, first + length));
    first += length;
  }
  require(first == extent, "the lengths add up to {}, but the extent is {}.", first, extent);
  lowering.give(0, sequence_of(lowering, parts));
}

constexpr LoweredOperator sequence_row(std::string_view name, void (*lower)(Lowering&), int min_inputs, int max_inputs,
                                       std::string_view attributes = "") {
  return {signature_of(name, min_inputs, max_inputs, 1, attributes), lower, LoweredOperator::Kind::sequence};
}

constexpr LoweredOperator kSequenceRows[] = {
    sequence_row("ConcatFromSequence", join_elements, 1, 1, "axis new_axis"),
    sequence_row("SequenceAt", take_element, 2, 2),
    sequence_row("SequenceConstruct", construct_sequence, 1, kAnyCount),
    sequence_row("SequenceEmpty", construct_sequence, 0, 0, "dtype"),
    sequence_row("SequenceErase", erase_element, 1, 2),
    sequence_row("SequenceInsert", insert_element, 2, 3),
    sequence_row("SequenceLength", count_elements, 1, 1),
    sequence_row("SplitToSequence", split_into_elements, 1, 2, "axis keepdims"),
};

}  // namespace

std::span<const LoweredOperator> sequence_operators() { return kSequenceRows; }

}  // namespace ulpscope::onnx
