#pragma once

// Which way the port went at the open choices on the way to a stage, and what to allow where that stays unknown.

#include <span>
#include <vector>

#include "noise/history.h"

namespace ulpscope {

// The open choices on the way to a stage.
struct OpenChoices {
  int64_t count = 0;
  // Whether the stage does not show all of them directly, so that the search may have missed the port's.
  bool are_hidden = false;
  // Whether some of the hidden ones are those of a comparison or a step function, and of the latter.
  bool hide_thresholds = false;
  bool hide_steps = false;
  // Whether the history's branch has been changed.
  bool have_moved = false;
};

// Moves the history's branch towards the port's values of the region's result. `sigma` is empty for whole numbers. With
// no `port` it only counts.
OpenChoices follow_port(History& history, const Subgraph& region, std::span<const double> port, const Array& sigma);

// Takes back the moves of each hidden step function that has many, and returns whether there was one. Such moves have
// only fitted the port's error, which would then be allowed for again as noise.
bool forget_fitted_steps(History& history, const Subgraph& region);

enum class Draw : uint8_t {
  // Thresholds are crossed as often as the expected error would make them, and rankings keep to the branch.
  typical,
  // Every open choice goes either way.
  widest,
};

// The region's exact result on kCopies random branches. One is empty if its branch gives no result.
std::vector<Array> results_on_random_branches(History& history, const Subgraph& region, Draw draw);

struct BranchAudit {
  int64_t open = 0;
  Flips flips;
  // Whether the choices of some node go against the exact result further and more often than rounding makes them.
  bool is_biased = false;
  // Whether rounding as the model has it would seldom give them, although a port that rounds more often might.
  bool is_unlikely = false;
};

// Audits the nodes in the region whose outcomes are not all exact.
BranchAudit audit_branch(History& history, const Subgraph& region);

}  // namespace ulpscope
