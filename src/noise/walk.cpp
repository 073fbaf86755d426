#include "noise/walk.h"

#include <algorithm>

#include "base/parallel.h"
#include "graph/emulation.h"
#include "graph/operator.h"
#include "noise/copies.h"
#include "noise/folded_tables.h"
#include "noise/masks.h"
#include "noise/parts.h"

namespace ulpscope {
namespace {

void quantise(Ensemble& value, const NodeRounding& rounding, Seed seed) {
  const auto conversion = rounding.stored_conversion(value.exact);
  if (!conversion) return;
  std::vector<Array> copies(kCopies);
  parallel_for_each(kCopies, [&](int64_t copy) {
    copies[copy] = conversion->of(value.take_copy(static_cast<int>(copy)), seed.then(kCopies + 1).then(copy));
  });
  value.copies = std::move(copies);
  value.pending.reset();
  value.lineage.add(conversion->lineage());
}

// Finds the values that only products read, apart from the addition of a skip connection, and that are not wanted.
std::vector<std::optional<int>> summed_axes(const Graph& graph, std::span<const ScheduledNode> steps,
                                            std::span<const ValueId> wanted) {
  std::vector<std::optional<int>> axes(graph.values.size());
  std::vector<ValueId> read_otherwise(wanted.begin(), wanted.end());
  for (const ScheduledNode& step : steps) {
    const Node& node = *step.node;
    if (node.is(Family::addition) || node.is(Family::extent)) continue;
    const bool sums_channels = node.is("Conv") && node.attributes.integer("group", 1) == 1;
    const bool sums_rows = node.is_any_of({"MatMul", "Gemm"}) && node.attributes.integer("transA", 0) == 0;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoValue) continue;
      if (i == 0 && (sums_channels || sums_rows)) {
        axes[node.inputs[i]] = sums_channels ? 1 : -1;
      } else {
        read_otherwise.push_back(node.inputs[i]);
      }
    }
  }
  for (const ValueId id : read_otherwise) axes[id].reset();
  return axes;
}

// The settings of other operators decide the result's shape, which must be the same in every copy.
bool has_computed_settings(const Node& node, std::span<const ValueTraits> traits) {
  for (size_t i = 0; node.op->is_elementwise && i < node.inputs.size(); ++i) {
    if (node.op->is_setting(i) && node.inputs[i] != kNoValue && traits[node.inputs[i]].reads_inputs) return true;
  }
  return false;
}

}  // namespace

Walk::Walk(const Graph& graph, std::span<const ValueTraits> traits, const Precision& precision, Branch& branch)
    : Traversal(graph), traits_(traits), precision_(precision), branch_(branch), writers_(writers(graph)) {}

NodeRounding Walk::rounding_of(ValueId id) const {
  const Node* writer = writers_[id];
  return {writer == nullptr ? precision_.at("", graph().values[id].name) : arithmetic_of(graph(), *writer, precision_),
          traits_[id]};
}

Ensemble Walk::stored(ValueId id, const Array& value) const {
  if (!value.is_float()) return {.exact = value};
  Ensemble source = rounded_source(id, value);
  quantise(source, rounding_of(id), seed_of(id));
  if (traits_[id].may_be_masked) source.mask = mask_in_source(value);
  return source;
}

Ensemble Walk::rounded_source(ValueId id, const Array& value) const {
  const NodeRounding rounding = rounding_of(id);
  Grid grid = rounding.stored_grid(value.declared());
  // The frequency and the angle are each rounded twice: for the table, and by the port.
  const double angle_error = 2 * kRoundingSigma * Grid::of(traits_[id].position_format).roundoff();
  if (const Array sigma = folded_table_sigma(value, angle_error)) {
    Ensemble table = Ensemble::rounded(value, grid, seed_of(id));
    table.pending->sigma = sigma;
    return table;
  }
  // The exporter computed a frequency in f32, and a port may well compute its own. Whole numbers and halves are
  // literals.
  const bool is_exact = traits_[id].is_position
                            ? holds_exactly(Format::i32, value) || holds_exactly(Format::bf16, value)
                            : holds_exactly(rounding.stored_format(value.declared()), value);
  if (is_exact && !grid.flushes_subnormals) return {.exact = value};
  grid.is_exact_on_grid = !traits_[id].is_position;
  return Ensemble::rounded(value, grid, seed_of(id));
}

Ensemble Walk::load(ValueId id, const Tensor& constant) { return stored(id, Array::encoded(constant)); }

void Walk::planned(std::span<const ScheduledNode> steps, std::span<const ValueId> wanted) {
  deferrable_reads_ = deferrable_reads(graph(), steps);
  summed_axes_ = summed_axes(graph(), steps, wanted);
}

std::vector<Ensemble> Walk::compute(const Node& node, std::span<Ensemble> operands) {
  // A node is scheduled only for the sake of a result, so it has one.
  const ValueId result = *std::ranges::find_if(node.outputs, [](ValueId id) { return id != kNoValue; });
  const NodeRun run{
      node, operands, rounding_of(result), seed_of(result), summed_axes_[result], has_computed_settings(node, traits_)};
  const Role role = run.role();
  // The operands are used up by the run.
  Lineage lineage;
  for (const Ensemble& operand : operands) lineage.add(operand.lineage);
  const bool may_be_masked = traits_[result].may_be_masked;
  const std::vector<Array> masks = may_be_masked ? masks_after(node, operands) : std::vector<Array>();

  const bool rounds = role == Role::arithmetic || role == Role::composite;
  std::vector<Ensemble> results = makes_choices(run, role) ? run_choices(run.with_all_copies(), branch_[&node])
                                                           : run_in_parts(run, deferrable_reads_[result]);
  for (size_t i = 0; i < results.size(); ++i) {
    Ensemble& own = results[i];
    if (!own || node.is(Family::extent)) continue;
    if (!rounds) own.lineage = {};
    own.lineage.add(lineage);
    if (!own.exact.is_float()) continue;
    if (rounds) own.lineage.add(run.rounding.lineage(node, own.exact.declared()));
    if (role != Role::movement) quantise(own, run.rounding, run.seed);
    if (!masks.empty()) own.mask = masks[i];
    if (masks.empty() && may_be_masked && !own.is_noisy()) own.mask = mask_in_source(own.exact);
  }
  return results;
}

}  // namespace ulpscope
