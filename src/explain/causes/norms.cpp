#include <fmt/core.h>

#include "explain/causes/variant.h"

namespace ulpscope {
namespace {

void add_group_counts(const Site& site, const Lifted<NormParameters>& lifted) {
  const NormParameters& norm = lifted.parameters;
  for (int64_t groups = 1; groups <= norm.channels; ++groups) {
    const bool is_likely = groups <= 64 || groups == norm.channels;
    if (norm.channels % groups != 0 || norm.sample_size % groups != 0 || groups == norm.groups || !is_likely) continue;
    site.add({"group_count", fmt::format("{} groups in place of {}", groups, *norm.groups),
              building(lifted.with(&NormParameters::groups, groups))});
  }
}

}  // namespace

void add_norm_variants(const Site& site) {
  const auto lifted = lift_norm(site.history, site.node, site.shape_of());
  if (!lifted) return;
  const NormParameters& norm = lifted->parameters;
  if (norm.epsilon) {
    const double probe = *norm.epsilon < 5e-5 ? 1e-4 : 1e-5;
    site.add({"epsilon", fmt::format("an epsilon of {{}} in place of {:g}", *norm.epsilon),
              fitting(*lifted, &NormParameters::epsilon), kMayBeTiny,
              FittedScalar{*norm.epsilon, {probe, 1e-5, 1e-6, 1e-12, 1e-8, 1e-7, 1e-4, 1e-3, 1e-2, 0}, 0}});
  }
  if (norm.unbiased == false) {
    site.add({"variance_unbiased", "a variance that divides by n - 1",
              building(lifted->with(&NormParameters::unbiased, true)), kMayBeSmall / 100});
  }
  if (norm.centred == true) {
    site.add({"mean_not_subtracted", "a norm that does not subtract the mean",
              building(lifted->with(&NormParameters::centred, false)), kMayBeSmall});
  }
  if (norm.centred == false) {
    site.add({"mean_subtracted", "a norm that subtracts the mean",
              building(lifted->with(&NormParameters::centred, true)), kMayBeSmall});
  }
  if (norm.epsilon_outside_root == false) {
    site.add({"epsilon_outside_root", "adding epsilon after the square root",
              building(lifted->with(&NormParameters::epsilon_outside_root, true))});
  }
  if (norm.groups) add_group_counts(site, *lifted);
  if (norm.gain_offset == 0.0) {
    site.add({"gain_plus_one", "a gain of 1 + weight", building(lifted->with(&NormParameters::gain_offset, 1.0))});
  }
}

}  // namespace ulpscope
