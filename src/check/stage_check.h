#pragma once

#include <optional>
#include <unordered_set>

#include "check/measure_stage.h"
#include "check/port.h"
#include "explain/causes/search.h"
#include "noise/branch_search.h"
#include "noise/history.h"
#include "pairing/tokens.h"

namespace ulpscope {

// What the checks of all the stages of one walk share.
struct WalkState {
  const GraphModel& model;
  Port& port;
  const CheckOptions& options;
  History& history;
  CauseSearch search;
  std::optional<Tokens> tokens;
  // The stages that were undecided, and so were not re-anchored.
  std::unordered_set<ValueId> passed_over;
};

// Gathers the evidence on one dumped stage whose shape is right.
class StageCheck {
 public:
  // Measures the stage on the history's branch.
  StageCheck(WalkState& walk, const Pair& pair, const StageComparison& comparison, Stage& stage);

  // If the stage differs, moves the branch towards the port's values. Returns whether it moved, in which case the stage
  // must be walked and measured again.
  bool follow_choices();
  // If the stage still differs, takes back the moves that are better counted as noise. Returns whether there were any,
  // in which case the stage must be walked and measured again.
  bool give_up_steps();
  // Allows for what a correct port may do beyond the noise model, and explains what is left.
  void finish();

 private:
  const Subgraph& region();
  bool has_choices();
  void take_second_looks();
  void audit_choices();
  void doubt_if_untestable();
  std::vector<float> token_scores() const;
  void locate_by_token();
  void explain(const Trial& trial);
  void tighten(const Trial& trial);

  WalkState& walk_;
  History& history_;
  const Pair& pair_;
  const StageComparison& comparison_;
  Stage& stage_;
  ValueId id_;
  std::optional<Subgraph> region_;
  // This is unset for a stage of whole numbers, and for a floating-point stage that is identical.
  std::optional<MeasuredStage> measured_;
  // What the port was measured against.
  Tensor reference_;
  std::optional<OpenChoices> open_;
};

}  // namespace ulpscope
