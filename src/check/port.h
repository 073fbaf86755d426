#pragma once

#include <string>
#include <utility>
#include <vector>

#include "check/bound_model.h"
#include "check/options.h"
#include "graph/graph_model.h"
#include "pairing/pairing.h"
#include "tensor/trace.h"
#include "verdict/report.h"

namespace ulpscope {

class Reference;
class Trial;
struct MeasuredStage;

// What a port computed. The base class is a dump. A port that can be run again overrides the methods to which further
// runs can add evidence.
class Port {
 public:
  explicit Port(Trace trace) : trace_(std::move(trace)) {}
  virtual ~Port() = default;

  // The trace is complete only once the port is paired.
  const Trace& trace() const { return trace_; }
  const Pairing& pairing() const { return pairing_; }
  void replace_pairing(Pairing pairing) { pairing_ = std::move(pairing); }
  // A dump may hold a stage of the reference several times, in parts, or under a name that misleads.
  virtual bool is_dump() const { return true; }
  // Returns the entries of the trace as candidates for pairing.
  virtual Side side() const { return side_of(trace_); }
  virtual void pair_with(Reference& reference, const CheckOptions& options);

  // Measures each stage against the rounding of a graph, in the stated precision or else in the one that the port
  // shows.
  virtual Report measure_rounding(const Bound<GraphModel>& reference, const CheckOptions& options);
  // Adds the doubts that hold under any rule.
  virtual void add_doubts(Report& /*report*/) const {}

  // Returns `precision` with the further errors that the port is known to have, such as those of inexact functions.
  virtual Precision amended(Precision precision) const { return precision; }

  // The walk calls the methods below for one stage at a time.

  // A port that we run ourselves leaves no doubt about how it rounds and sums.
  virtual bool has_known_arithmetic() const { return false; }
  // Measures a stage that differs again, if the port has slight roundings that the model's graph does not show.
  virtual void allow_for_own_rounding(const Pair& /*pair*/, MeasuredStage& /*measured*/, Stage& /*stage*/) {}
  // Looks for the causes of a stage that still differs. Returns, as `search_model` does, whether the causes leave
  // nothing but rounding.
  virtual bool explain(const Trial& /*trial*/, const Pair& /*pair*/, Stage& /*stage*/,
                       FunctionRef<bool()> search_model) {
    return search_model();
  }
  // Computes a stage from the port's own earlier stages with no rounding. The result is empty if that is impossible or
  // costly.
  virtual Array without_rounding(const Pair& /*pair*/) const { return {}; }
  // Tightens the weak bound of a stage that does not differ, by measuring the error that is left without the port's
  // rounding.
  virtual void tighten(const Trial& /*trial*/, const Pair& /*pair*/, Stage& /*stage*/) {}
  // Returns advice on a stage that has neither passed nor been explained. It is empty if the usual advice for a dump
  // applies.
  virtual std::string next_step(const Pair& /*pair*/, const Stage& /*stage*/) const { return {}; }

 protected:
  Trace trace_;
  Pairing pairing_;
};

struct DeviceFindings {
  // Why another device might give other values.
  std::vector<std::string> doubts;
  // The operators that the kernels may compute with WGSL's inexact built-in functions.
  std::vector<std::string> inexact_operators;
};

// The stages of a model that has been run at its declared types: on a device, or by ourselves.
class DevicePort : public Port {
 public:
  // `provenance` holds files and notes, but no entries. `findings` is called after the run.
  DevicePort(const Bound<Model>& port, Trace provenance, FunctionRef<DeviceFindings()> findings);

  bool is_dump() const override { return false; }
  Side side() const override;
  void add_doubts(Report& report) const override;
  Precision amended(Precision precision) const override;

 private:
  // One candidate for each entry of the trace. They record that inner values need no partners.
  std::vector<Candidate> candidates_;
  DeviceFindings findings_;
};

}  // namespace ulpscope
