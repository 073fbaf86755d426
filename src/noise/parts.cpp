#include "noise/parts.h"

#include <algorithm>
#include <set>
#include <utility>

#include "graph/cut.h"

namespace ulpscope {
namespace {

// The copies of a smaller value are cheap to hold.
constexpr int64_t kSmallestDeferred = 1 << 19;
// A part's width is a multiple of this, which is one block of columns of the f32 GEMM. The parts decide which noise is
// drawn, so this must not follow the GEMM's tuning. If the other factor is converted, each part repeats the conversion,
// so the parts are wider.
constexpr int64_t kPanelColumns = 384;
constexpr int64_t kPanelColumnsWithConversion = 8 * kPanelColumns;

// Each node of a chain holds on to its operands. The tanh form of GELU has 8, and casts may come between them.
constexpr int kLongestDeferredChain = 24;

using Readers = std::vector<std::vector<const Node*>>;

bool readers_meet_again(ValueId id, const Readers& readers) {
  // Nodes lie in one array, so their addresses give their order.
  std::set<const Node*> waiting(readers[id].begin(), readers[id].end());
  for (int taken = 0; waiting.size() > 1; ++taken) {
    const Node* node = waiting.extract(waiting.begin()).value();
    if (taken == kLongestDeferredChain || !node->op->is_elementwise) return false;
    waiting.insert(readers[node->outputs[0]].begin(), readers[node->outputs[0]].end());
  }
  return readers[id].size() <= 1 || (*waiting.begin())->op->is_elementwise;
}

std::vector<Ensemble> run_at_once(const NodeRun& run) {
  const Role role = run.role();
  if (!run.node.is(Family::extent)) run.with_all_copies();
  return role == Role::arithmetic || role == Role::composite ? run_rounded(run) : run_unrounded(run, role);
}

std::optional<Cut> cut_of(const NodeRun& run, std::span<const Array> exact) {
  if (run.role() == Role::decision || run.rounding.arithmetic().has_wide_scales()) return std::nullopt;
  // A part's shape could depend on an integer that differs between ports.
  if (std::ranges::any_of(run.operands, [](const Ensemble& x) { return x.is_noisy() && !x.exact.is_float(); }))
    return std::nullopt;
  for (size_t i = 0; i < exact.size(); ++i) {
    const auto& deferred = run.operands[i].deferred;
    if (auto cut = deferred ? continued_cut(run.node, exact, i, deferred->division()) : std::nullopt) return cut;
  }
  const auto cut = product_cut(run.node, exact, kPanelColumns);
  if (!cut) return attention_cut(run.node, exact);
  const bool converts = !run.rounding.for_step(run.node).factor_conversions(run.node, 0, exact[0]).empty();
  return converts ? product_cut(run.node, exact, kPanelColumnsWithConversion) : cut;
}

// The operands in the form that the parts are cut from.
std::vector<Ensemble> operands_for_parts(const NodeRun& run, const Cut& cut) {
  std::vector<Ensemble> operands(run.operands.begin(), run.operands.end());
  for (size_t i = 0; i < operands.size(); ++i) {
    Ensemble& operand = operands[i];
    const bool is_divided = cut.axes[i] != 0;
    const bool comes_in_parts = operand.deferred && operand.deferred->division() == cut.division.along(cut.axes[i]);
    // Jitter that depends on an element's index must be applied before the element moves.
    const bool may_stay_pending = operand.pending && is_divided && !operand.pending->grid.may_hide_differences;
    if (comes_in_parts) {
      operand = {.deferred = operand.deferred};
    } else if (!may_stay_pending) {
      operand = operand.settled();
    }
  }
  return operands;
}

// Returns the function that computes one part. `exact` is the whole exact result, if the parts should not compute it.
std::function<Ensemble(int64_t)> parts_of(const NodeRun& run, const std::vector<Ensemble>& operands, const Cut& cut,
                                          const Array& exact) {
  return [&node = run.node, rounding = run.rounding, seed = run.seed, summed_axis = run.summed_axis,
          has_computed_settings = run.has_computed_settings, number = run.part, operands, cut, exact](int64_t index) {
    std::vector<Ensemble> parts = operands;
    for (size_t i = 0; i < parts.size(); ++i) {
      if (cut.axes[i] == 0) continue;
      parts[i] = operands[i].deferred ? operands[i].deferred->take_part(index)
                                      : part_of(operands[i], cut.division.along(cut.axes[i]), index);
    }
    const Node own = cut.node_for(node, index);
    const NodeRun part{own,
                       parts,
                       rounding,
                       seed,
                       summed_axis,
                       has_computed_settings,
                       number * cut.division.parts() + index,
                       exact ? cut.division.part_of(exact, index) : Array()};
    // One group of heads may still be too large.
    return (node.is("Attention") ? run_in_parts(part, 0) : run_at_once(part)).front();
  };
}

// A change of shape that leaves the divided axis and those after it alone keeps the copies deferred.
std::optional<Ensemble> reshaped_parts(const NodeRun& run, int reads) {
  if (!run.node.is_any_of({"Reshape", "Identity", "Squeeze", "Unsqueeze", "Flatten"})) return std::nullopt;
  const Ensemble& source = run.operands[0];
  if (!source.deferred || std::ranges::any_of(run.operands.subspan(1), &Ensemble::is_noisy)) return std::nullopt;
  const Array exact = Context().evaluate(run.node, run.exact_operands()).front();
  const Division& division = source.deferred->division();
  const Shape& from = source.exact.shape();
  if (exact.rank() < -division.axis ||
      !std::equal(from.end() + division.axis, from.end(), exact.shape().end() + division.axis))
    return std::nullopt;
  const auto reshape = [parts = source.deferred, whole = exact.shape(), axis = division.axis](int64_t index) {
    Ensemble part = parts->take_part(index);
    Shape shape = whole;
    shape.end()[axis] = part.exact.shape().end()[axis];
    part.exact = part.exact.reshaped(shape);
    for (Array& copy : part.copies) copy = copy.reshaped(shape);
    return part;
  };
  return Ensemble{
      .exact = exact,
      .deferred = std::make_shared<DeferredCopies>(division, reshape, reads, source.deferred->length() + 1)};
}

}  // namespace

std::vector<int> deferrable_reads(const Graph& graph, std::span<const ScheduledNode> steps) {
  Readers readers(graph.values.size());
  std::vector<int> reads(readers.size());
  for (const ScheduledNode& step : steps) {
    for (const ValueId id : step.node->inputs) {
      if (id == kNoValue || step.node->is(Family::extent)) continue;
      ++reads[id];
      if (readers[id].empty() || readers[id].back() != step.node) readers[id].push_back(step.node);
    }
  }
  // A value that no node reads is a stage, which is read once to be measured.
  for (ValueId id = 0; id < std::ssize(readers); ++id)
    reads[id] = readers_meet_again(id, readers) ? std::max(reads[id], 1) : 0;
  return reads;
}

std::vector<Ensemble> run_in_parts(const NodeRun& run, int deferrable_reads) {
  if (auto reshaped = deferrable_reads > 0 ? reshaped_parts(run, deferrable_reads) : std::nullopt)
    return {std::move(*reshaped)};
  const std::vector<Array> operands = run.exact_operands();
  const auto cut = cut_of(run, operands);
  if (!cut) return run_at_once(run);
  const std::vector<Ensemble> held = operands_for_parts(run, *cut);
  if (run.node.is("Attention")) return {DeferredCopies(cut->division, parts_of(run, held, *cut, {})).whole({})};

  int length = 1;
  int64_t copied = 0;
  for (const Ensemble& operand : held) {
    if (operand.deferred) length = std::max(length, operand.deferred->length() + 1);
    if (!operand.copies.empty()) copied += operand.exact.size();
  }
  const Array exact = Context().evaluate(run.node, operands).front();
  const auto copies = std::make_shared<DeferredCopies>(
      cut->division, parts_of(run, held, *cut, run.node.is(Family::product) ? exact : Array()), deferrable_reads,
      length);
  const bool saves_memory = exact.size() >= std::max(kSmallestDeferred, 2 * copied) && length <= kLongestDeferredChain;
  // If the first part is exact in every port, all of the result may be.
  if (deferrable_reads == 0 || !saves_memory || !exact.is_float() || !copies->part(0).is_noisy())
    return {copies->whole(exact)};
  return {{.exact = exact, .deferred = copies, .lineage = copies->part(0).lineage}};
}

}  // namespace ulpscope
