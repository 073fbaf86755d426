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

// What the walk has seen so far, for going over the way to a stage again.
class History : public GraphFacts {
 public:
  // `inputs` has a place for each value.
  History(const Graph& graph, std::vector<Array> inputs, const Precision& precision);

  const Precision& precision() const { return precision_; }
  const std::vector<ValueTraits>& traits() const { return traits_; }

  // The exact value of a node's result. Its shape is kept for good, and its contents while there is room.
  void remember(ValueId id, const Array& value);
  // From here on the walk goes on from the port's values, which were rounded to `grid`.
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

  // Whether the value exists by now.
  bool has(ValueId id) const;
  const Shape& shape(ValueId id) const;
  bool is_float(ValueId id) const;
  bool is_data(ValueId id) const override { return id != kNoValue && traits_[id].is_data; }
  std::optional<double> scalar(ValueId id) override;
  // The exact value, computed again if need be.
  Array value(ValueId id);
  // The port's values and how they were rounded, or nothing if the value is no anchor.
  std::optional<Ensemble> anchored(ValueId id) const;

  // The way to `result` from the anchors and inputs before it.
  Subgraph region(ValueId result, const Rewrite& rewrite) const;
  // The inputs of a region, in a place for each of its values.
  std::vector<Array> inputs_of(const Subgraph& region);
  // Its result in plain arithmetic. Only what a rewrite changed, or what was not kept, is computed.
  Array evaluate(const Subgraph& region, Element working);
  // About how many terms each result of a node that has run is the sum of. 0 if it sums nothing.
  int64_t terms_of(const Node& node) const;
  // What one run of a region costs, in element operations of about a nanosecond. Counting those, and not time, makes
  // budgets repeat.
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
  // The kept values by size.
  std::set<std::pair<size_t, ValueId>> kept_;
  size_t kept_bytes_ = 0;
};

}  // namespace ulpscope
