#pragma once

// Infers which outcomes the port took at the open choices before a stage, and what error to allow where that stays
// unknown.

#include <span>
#include <vector>

#include "noise/history.h"

namespace ulpscope {

// The choices before a stage that rounding could turn.
struct OpenChoices {
  int64_t count = 0;
  // Whether some of the choices cannot be read directly from the stage, so that the search may have missed the port's
  // outcomes.
  bool are_hidden = false;
  // `hide_thresholds` says that a comparison or a step function has hidden choices, and `hide_steps` that a step
  // function has.
  bool hide_thresholds = false;
  bool hide_steps = false;
  // Whether the history's branch has been changed.
  bool have_moved = false;
};

// Moves the history's branch towards the port's values of the region's result. `sigma` is empty for whole numbers. If
// `port` is empty, it only counts the open choices.
OpenChoices follow_port(History& history, const Subgraph& region, std::span<const double> port, const Array& sigma);

// Restores the exact outcomes of each hidden step function that has many changed ones, and returns whether there was
// such a node. So many changes have only overfitted the port's error, which would then be allowed for a second time as
// noise.
bool forget_fitted_steps(History& history, const Subgraph& region);

enum class Draw : uint8_t {
  // Thresholds are crossed as often as the expected error would make them, and rankings keep to the branch.
  typical,
  // Every open choice may take any of its admissible outcomes.
  widest,
};

// Returns the region's exact result on each of kCopies random branches. An entry is empty if its branch gives no
// result. If `port` is given, the ranking that the stage shows goes the port's way wherever the other draws allow it,
// and there are no entries unless the stage shows one.
std::vector<Array> results_on_random_branches(History& history, const Subgraph& region, Draw draw,
                                              std::span<const double> port = {});

struct BranchAudit {
  int64_t open = 0;
  Flips flips;
  // Whether the choices of some node go against the exact result further and more often than rounding makes them.
  bool is_biased = false;
  // Whether the noise model would seldom give these outcomes, although a port that rounds more often might.
  bool is_unlikely = false;
};

// Audits the nodes in the region whose outcomes are not all exact.
BranchAudit audit_branch(History& history, const Subgraph& region);

}  // namespace ulpscope
