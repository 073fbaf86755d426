#pragma once

#include <span>
#include <vector>

#include "check/check.h"
#include "check/converted/audit.h"
#include "check/converted/constants.h"
#include "check/converted/segment.h"

namespace ulpscope {

// A port that is a graph can be run again: with no rounding, or with a constant put back. That tells a defect of the
// conversion from a loss in the arithmetic.
class PortCauses : public PortInsight {
 public:
  PortCauses(const Survey& reference, const Survey& port, const PairedRun& run, std::span<const Segment> segments,
             const Precision& precision);

  void allow_for_own_rounding(const Pair& pair, StageEvidence& evidence, Stage& stage) override;
  bool explain(const Trial& trial, const Pair& pair, Stage& stage, FunctionRef<bool()> search_model) override;
  Array without_rounding(const Pair& pair) const override;
  void tighten(const Trial& trial, const Pair& pair, Stage& stage) override;
  std::string next_step(const Pair& pair, const Stage& stage) const override;

  // After the walk: the constants that are a stage's cause, and those that met an end of their range and are not.
  std::span<const ChangedConstant> named() const { return named_; }
  std::vector<Suspect> suspects() const;

 private:
  // An entry of the trace as f64, from the entries before it.
  Array rerun(size_t entry, const Graph& graph, Context& context) const;
  Array unrounded(size_t entry, std::span<const ChangedConstant> restored = {}) const;
  std::vector<double> noise_of_tiny_constants(size_t entry, const Array& converted) const;
  bool name_if_to_blame(const Trial& trial, size_t entry, std::span<const ChangedConstant> constants, Stage& stage);
  std::optional<Finding> find_loss_of_range(size_t entry) const;

  const Survey& reference_;
  const Survey& port_;
  const PairedRun& run_;
  std::span<const Segment> segments_;
  // False if the user holds the port to a wider precision.
  bool allows_16_bits_;
  // For each entry of the trace.
  std::vector<std::vector<ChangedConstant>> clamped_;
  std::vector<ChangedConstant> named_;
};

}  // namespace ulpscope
