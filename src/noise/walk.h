#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/traversal.h"
#include "noise/choice.h"
#include "noise/ensemble.h"
#include "noise/node_rounding.h"
#include "noise/value_traits.h"
#include "numeric/precision.h"

namespace ulpscope {

// Evaluates a graph exactly and, beside that, as kCopies correct ports in some Precision might. Subclasses look at the
// values, and may replace them.
class Walk : public Traversal<Ensemble> {
 public:
  // `traits` has an entry for each value. The walk follows `branch`, and records its choices there. All four arguments
  // must outlive the walk.
  Walk(const Graph& graph, std::span<const ValueTraits> traits, const Precision& precision, Branch& branch);

  // An input or a weight as the ports hold it: exactly if their format can, and otherwise rounded.
  Ensemble stored(ValueId id, const Array& value) const;
  NodeRounding rounding_of(ValueId id) const;

 protected:
  Ensemble load(ValueId id, const Tensor& constant) override;
  std::vector<Ensemble> compute(const Node& node, std::span<Ensemble> operands) override;
  void planned(std::span<const ScheduledNode> steps, std::span<const ValueId> wanted) override;
  Array as_condition(const Ensemble& value) const override { return value.exact; }

 private:
  Ensemble rounded_source(ValueId id, const Array& value) const;
  // Twins share a seed, and so their noise.
  Seed seed_of(ValueId id) const { return Seed().then(traits_[id].twin); }

  std::span<const ValueTraits> traits_;
  const Precision& precision_;
  Branch& branch_;
  // Each value has the node that writes it here, or null if it is an input or a constant.
  std::vector<const Node*> writers_;
  // For each value, what deferrable_reads() gives.
  std::vector<int> deferrable_reads_;
  // For each value, what NodeRun::summed_axis is if the value is the node's result.
  std::vector<std::optional<int>> summed_axes_;
};

}  // namespace ulpscope
