#include "explain/examine.h"

#include <cmath>

#include "base/error.h"
#include "explain/patterns/finders.h"
#include "measure/grid.h"
#include "measure/picture.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

Finding describe_non_finite(const Tensor& reference, const Statistics& statistics) {
  const bool in_port = !std::isfinite(statistics.worst_port);
  std::string detail =
      fmt::format("The first non-finite mismatch, of {}, is at {}: the reference has {:.6g} and the port {:.6g}.",
                  statistics.non_finite_mismatches, shape_text(unravel(statistics.worst_index, reference.shape())),
                  statistics.worst_reference, statistics.worst_port);
  if (in_port && std::isfinite(statistics.worst_reference) &&
      std::abs(statistics.worst_reference) > max_finite(Format::f16)) {
    const bool fits_f32 = std::abs(statistics.worst_reference) <= max_finite(Format::f32);
    detail += fits_f32 ? " That is past the largest f16, 65504." : " That is past the largest f32.";
  }
  if (statistics.worst_reference <= policy::kMaskLevel && statistics.worst_port <= policy::kMaskLevel) {
    detail += " Both may be masks.";
  }
  return {"non_finite", detail};
}

Finding describe_shapes(const Tensor& reference, const Tensor& port, const Stage& stage) {
  const bool same_values = stage.statistics && stage.statistics->unequal == 0 && port.size() > 0;
  return {"shape",
          fmt::format("The reference has the shape {} and the port {}.{}", shape_text(reference.shape()),
                      shape_text(port.shape()), same_values ? " In memory order, their values are equal." : "")};
}

Format coarser_precision(const Tensor& reference, const Tensor& port, const Statistics& statistics) {
  return coarser(infer_precision(port, reference, statistics.port_fraction_bits),
                 infer_precision(reference, port, statistics.reference_fraction_bits));
}

std::optional<Finding> find_bias(const patterns::ErrorSample& sample) {
  std::optional<Finding> truncation = patterns::find_truncation(sample);
  if (truncation) return truncation;
  std::optional<Finding> bias = patterns::find_gain_or_offset(sample);
  if (bias) bias->is_symptom = true;
  return bias;
}

}  // namespace

void examine(const Tensor& reference, const Tensor& port, const ExamineOptions& options, Stage& stage) {
  const auto add = [&](const std::optional<Finding>& finding) {
    if (finding) stage.patterns.push_back(*finding);
    return finding.has_value();
  };
  if (reference.shape() != port.shape()) add(describe_shapes(reference, port, stage));
  if (!stage.statistics) {
    add(patterns::find_crop(reference, port));
    return;
  }
  const Statistics& statistics = *stage.statistics;
  if (statistics.unequal == 0) return;

  const Format precision = coarser_precision(reference, port, statistics);
  const ErrorScale expected = options.expected ? *options.expected : rounding_error_scale(reference, precision);
  if (options.picture) stage.picture = draw_errors(reference, port, expected);

  // Misplaced or misread values explain every error, so nothing else is worth saying about them.
  const patterns::ErrorSample sample(reference, port, statistics, expected);
  if (add(patterns::find_rearrangement(sample)) || add(patterns::find_misreading(sample))) return;
  if (add(patterns::find_permutation(sample))) return;
  if (add(patterns::find_clamping(sample))) return;
  if (statistics.non_finite_mismatches > 0) add(describe_non_finite(reference, statistics));
  const patterns::Profile profile = patterns::profile_errors(sample);
  if (!add(patterns::find_unwritten(sample, profile))) add(find_bias(sample));
  add(patterns::find_region(sample, profile));

  const bool is_small = profile.sums.above == 0 && std::sqrt(profile.sums.squares / port.size()) <= policy::kRmsLimit;
  if (!options.expected && is_small && stage.patterns.empty() && is_float(precision)) {
    stage.notes.push_back(fmt::format("The errors are no larger than plain {} rounding.", name_of(precision)));
  }
}

std::optional<Finding> find_bias(const Tensor& reference, const Tensor& port, const Statistics& statistics,
                                 const ErrorScale& expected) {
  return find_bias(patterns::ErrorSample(reference, port, statistics, expected));
}

}  // namespace ulpscope
