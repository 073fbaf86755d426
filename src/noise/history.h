#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <vector>

#include "graph/lift.h"
#include "graph/rewrite.h"
#include "noise/choice.h"
#include "noise/ensemble.h"
#include "noise/value_traits.h"
#include "numeric/precision.h"

namespace ulpscope {

// A record of what the walk has computed so far, from which the subgraph that leads to a stage can be evaluated again.
class History : public GraphFacts {
 public:
  // `inputs` is indexed by ValueId, and has an entry for every value of the graph.
  History(const Graph& graph, std::vector<Array> inputs, const Precision& precision);

  const Precision& precision() const { return precision_; }
  const std::vector<ValueTraits>& traits() const { return traits_; }

  // Records the exact value of a node's result. Its shape is always kept, and its contents while there is room.
  void remember(ValueId id, const Array& value);
  // Re-anchors a value: the walk continues from the port's `values`, which were rounded to `grid`.
  void anchor(ValueId id, const Tensor& values, const Grid& grid, bool has_masks);
  bool is_anchor(ValueId id) const { return records_[id].anchor.has_value(); }
  // The outcomes of the choices so far.
  Branch& branch() { return branch_; }
  // Returns the outcomes of a region's choices, by that region's own nodes.
  Branch branch_in(const Subgraph& region) const;
  // The node of the whole graph that a region's node stands for, or null if a rewrite made it.
  const Node* original(const Subgraph& region, const Node& node) const;
  // Drops every computed value, since the branch has changed.
  void forget_results();
  // Lets go of values that the walk has freed, once no stage is likely to need them again.
  void release(std::span<const ValueId> values);

  // Whether the value is an input or a constant, or has been computed.
  bool has(ValueId id) const;
  const Shape& shape(ValueId id) const;
  bool is_float(ValueId id) const;
  bool is_data(ValueId id) const override { return id != kNoValue && traits_[id].is_data; }
  std::optional<double> scalar(ValueId id) override;
  // The exact value, computed again if need be.
  Array value(ValueId id);
  // The port's values and how they were rounded, or nothing if the value is no anchor.
  std::optional<Ensemble> anchored(ValueId id) const;

  // Returns the subgraph that computes `result` from the anchors and inputs before it.
  Subgraph region(ValueId result, const Rewrite& rewrite) const;
  // Returns the inputs of a region, indexed by the region's own ValueIds.
  std::vector<Array> inputs_of(const Subgraph& region);
  // Returns a region's result in plain arithmetic. Only the values that a rewrite changed, or that were not kept, are
  // computed.
  Array evaluate(const Subgraph& region, Element working);
  // Returns roughly how many terms are summed into each result of a node that has run, or 0 if the node sums nothing.
  int64_t terms_of(const Node& node) const;
  // What one run of a region costs, in element operations of about a nanosecond. Budgets count operations and not time,
  // so that they are deterministic.
  double work_of(const Subgraph& region, bool changed_only) const;

 private:
  struct Anchor {
    Tensor values;
    Grid grid;
    bool has_masks = false;
  };
  struct Record {
    std::optional<Shape> shape;
    Format declared = Format::f32;
    Array kept;
    std::optional<Anchor> anchor;
  };

  void keep(ValueId id, const Array& value);
  void drop(ValueId id);

  const Precision& precision_;
  std::vector<ValueTraits> traits_;
  std::vector<Array> inputs_;
  std::vector<Record> records_;
  Branch branch_;
  // The kept values, ordered by their size in bytes.
  std::set<std::pair<size_t, ValueId>> kept_;
  size_t kept_bytes_ = 0;
};

}  // namespace ulpscope
