#pragma once

#include <optional>
#include <vector>

#include "explain/causes/fit.h"
#include "explain/causes/scope.h"
#include "graph/context.h"
#include "noise/history.h"
#include "noise/measured_stage.h"
#include "verdict/decide.h"

namespace ulpscope {

// A judged stage, and the ways of testing another account of it against the port.
class Trial {
 public:
  // `region` is the way from the anchors to the stage. Like `measured`, it must outlive the trial.
  Trial(History& history, const Subgraph& region, const MeasuredStage& measured, const Grid& grid);

  // Returns this trial in a form in which a rewrite changes only this part of the stage. The scope must outlive it.
  Trial within(const Scope& scope) const;
  const Scope* scope() const { return scope_; }

  History& history() const { return history_; }
  ValueId stage() const { return stage_; }
  const MeasuredStage& measured() const { return measured_; }
  const Grid& grid() const { return grid_; }
  const Array& exact() const { return exact_; }
  // The way from the anchors to the stage, as the model has it.
  const Subgraph& region() const { return region_; }
  Subgraph region(const Rewrite& rewrite) const { return history_.region(stage_, rewrite); }

  // Each gives the stage's values as f64, or nothing if the region does not compute a stage of that shape.
  Array evaluate(const Subgraph& region) const;
  // With every rounding of `precision` really made. Notes the first value that overflows.
  Array emulate(const Precision& precision, ValueId* first_overflow = nullptr) const;

  // With each node, and each step of a composite one, evaluated by `context`.
  Array run_in(Context& context, ValueId* first_overflow = nullptr) const;

  Fit fit(const Array& from, const Array& to) const {
    return ulpscope::fit(measured_.spread, measured_.port, from, to);
  }
  // Whether the port has gone from one candidate to the other, by far more than rounding could take it.
  bool supports(const Fit& fit, const Array& from, const Array& to) const;
  // Whether values that were computed in another arithmetic, if there are any, share most of the port's error.
  bool is_reproduced_by(const Array& values) const;
  // Whether rounding to nearest goes that way by itself, as when it swallows a small addend.
  bool is_vetoed(const Fit& fit, const Array& to) const;

  // The port's values, moved by the distance from these to the exact ones.
  Array port_less(const Array& values) const;
  // The size test of the port against other values, with the noise that the model's own have.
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
  const Scope* scope_ = nullptr;
};

}  // namespace ulpscope
