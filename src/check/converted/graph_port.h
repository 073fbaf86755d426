#pragma once

// A port that is itself a graph, such as a Core ML package or an ONNX model in f16. docs/verdict.md has the method.

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "check/converted/audit.h"
#include "check/converted/constants.h"
#include "check/converted/segment.h"
#include "check/port.h"
#include "graph/context.h"
#include "pairing/graphs/pair_graphs.h"

namespace ulpscope {

// Runs a graph with no rounding, and reports its progress as `task`. An error names the graph's file.
GraphRun graph_run_of(const Bound<GraphModel>& bound, const Progress& progress, std::string_view task);

// Unlike a dump, a graph can be run again: with no rounding, or with a constant put back. That tells a defect of the
// conversion from a loss in the arithmetic.
class GraphPort : public Port {
 public:
  // Runs both graphs with no rounding. `provenance` holds files and notes, but no entries.
  GraphPort(const Bound<GraphModel>& reference, const Bound<GraphModel>& port, Trace provenance,
            const Progress& progress);

  bool is_dump() const override { return false; }
  void pair_with(Reference& reference, const CheckOptions& options) override;
  // Without a stated precision, each stage is held to the precision that the port declares in its segment.
  Report measure_rounding(const Bound<GraphModel>& reference, const CheckOptions& options) override;
  // Outputs that have the right values in another order are no pass.
  void add_doubts(Report& report) const override;

  bool has_known_arithmetic() const override { return true; }
  void allow_for_own_rounding(const Pair& pair, MeasuredStage& measured, Stage& stage) override;
  bool explain(const Trial& trial, const Pair& pair, Stage& stage, FunctionRef<bool()> search_model) override;
  Array without_rounding(const Pair& pair) const override;
  void tighten(const Trial& trial, const Pair& pair, Stage& stage) override;
  std::string next_step(const Pair& pair, const Stage& stage) const override;

 protected:
  const GraphRun& reference_graph_run() const { return reference_; }
  const GraphRun& port_graph_run() const { return port_; }
  const PairedRun& paired_run() const { return run_; }
  // There is one segment for each entry of the trace, once the port has been measured.
  const std::vector<Segment>& segments() const { return segments_; }

 private:
  void name_formats(const Precision& declared, Report& report) const;
  // Returns the subgraph of the port that computes an entry of the trace from the entries before it.
  PartialGraph part_for(size_t entry) const;
  // Runs the subgraph of an entry, and returns the entry as f64.
  Array rerun(size_t entry, const PartialGraph& subgraph, Context& context) const;
  Array unrounded(size_t entry, std::span<const ChangedConstant> restored = {}) const;
  std::vector<double> noise_of_tiny_constants(size_t entry, const Array& converted) const;
  bool name_if_to_blame(const Trial& trial, size_t entry, std::span<const ChangedConstant> constants, Stage& stage);
  std::optional<Finding> find_loss_of_range(size_t entry) const;
  // The constants that met an end of their range, and are no stage's cause.
  std::vector<SuspectConstant> suspects() const;

  Bound<GraphModel> bound_;
  GraphRun reference_;
  GraphRun port_;
  PairedRun run_;
  // Maps a value of the port to the first entry of the trace that consists of that value alone.
  std::unordered_map<ValueId, size_t> entry_of_;
  std::vector<Segment> segments_;
  // False if the user holds the port to a wider precision.
  bool allows_16_bits_ = true;
  // For each entry of the trace, the constants of its segment that met an end of their format's range.
  std::vector<std::vector<ChangedConstant>> clamped_;
  // The constants that are a stage's cause.
  std::vector<ChangedConstant> named_;
};

}  // namespace ulpscope
