#pragma once

#include <optional>
#include <vector>

#include "explain/causes/error_scope.h"
#include "explain/causes/fit.h"
#include "graph/context.h"
#include "noise/history.h"
#include "noise/measured_stage.h"
#include "verdict/decide.h"

namespace ulpscope {

// A measured stage, with the tests that compare other explanations of it against the port.
class Trial {
 public:
  // `region` is the subgraph from the anchors to the stage. Like `measured`, it must outlive the trial.
  Trial(History& history, const Subgraph& region, const MeasuredStage& measured, const Grid& grid);

  // Returns a trial in which a rewrite changes only the elements within `scope`. The scope must outlive the result.
  Trial within(const ErrorScope& scope) const;
  const ErrorScope* scope() const { return scope_; }

  History& history() const { return history_; }
  ValueId stage() const { return stage_; }
  const MeasuredStage& measured() const { return measured_; }
  const Grid& grid() const { return grid_; }
  const Array& exact() const { return exact_; }
  // Returns the subgraph from the anchors to the stage, as the model has it or after a rewrite.
  const Subgraph& region() const { return region_; }
  Subgraph region(const Rewrite& rewrite) const { return history_.region(stage_, rewrite); }

  // The next three return the stage's values as f64, or nothing if the region does not compute a stage of that shape.
  Array evaluate(const Subgraph& region) const;
  // Really makes every rounding of `precision`. `first_overflow` receives the first value that overflows.
  Array emulate(const Precision& precision, ValueId* first_overflow = nullptr) const;

  // Has `context` evaluate each node, and each step of a composite node.
  Array run_in(Context& context, ValueId* first_overflow = nullptr) const;

  Fit fit(const Array& from, const Array& to) const {
    return ulpscope::fit(measured_.spread, measured_.port, from, to);
  }
  // Whether the port has moved from `from` toward `to` by far more than rounding could move it.
  bool supports(const Fit& fit, const Array& from, const Array& to) const;
  // Whether `values`, which were computed in another arithmetic, have most of the port's error. An empty array does
  // not.
  bool is_reproduced_by(const Array& values) const;
  // Whether correct rounding moves the values toward `to` by itself, as when it swallows a small addend.
  bool is_vetoed(const Fit& fit, const Array& to) const;

  // Returns exact + (port - values), whose error against the model is the port's error against `values`.
  Array port_less(const Array& values) const;
  // Runs the size test of the port against other values, with the expected error of the model's own.
  SizeTest test_against(const Array& values) const;
  // Tests the port's size against a region, with the noise that it has in this precision, which costs a walk.
  std::optional<SizeTest> test_by_walking(const Subgraph& region, const Precision& precision,
                                          Format positions = Format::f32) const;

 private:
  History& history_;
  ValueId stage_;
  const MeasuredStage& measured_;
  Grid grid_;
  Array exact_;
  const Subgraph& region_;
  const ErrorScope* scope_ = nullptr;
};

}  // namespace ulpscope
