#include "check/exact/mma_sets.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "numeric/mma/gemm.h"

namespace ulpscope {
namespace {

// The shape of a whole group, or [instructions, M, N], or a flat one for instructions of several shapes.
Shape shape_of_set(const MmaSet& set, int64_t elements) {
  const MmaCaptures& first = *set.members.front().group;
  if (set.members.back().group == &first && std::ssize(set.members) == first.count()) return first.d().shape();
  const bool is_even = std::ranges::all_of(set.members, [&](const MmaSet::CaptureIndex& member) {
    return member.group->rows() == first.rows() && member.group->columns() == first.columns();
  });
  return is_even ? Shape{std::ssize(set.members), first.rows(), first.columns()} : Shape{elements};
}

// `fill` writes the D of one member.
Tensor gathered_d(const MmaSet& set, Format format,
                  FunctionRef<void(const MmaSet::CaptureIndex&, std::span<double>)> fill) {
  std::vector<int64_t> starts = {0};
  for (const MmaSet::CaptureIndex& member : set.members) {
    starts.push_back(starts.back() + member.group->rows() * member.group->columns());
  }
  std::vector<double> values(starts.back());
  parallel_for_each(std::ssize(set.members), [&](int64_t i) {
    fill(set.members[i], std::span(values).subspan(starts[i], starts[i + 1] - starts[i]));
  });
  return Tensor::from_values(format, shape_of_set(set, starts.back()), values);
}

MmaSet empty_set_of(const MmaCaptures& group) {
  return {.name = group.name() + ".D", .product = group.stage(), .is_labelled = group.stage().has_value()};
}

struct LocatedMma {
  MmaSet::CaptureIndex member;
  MmaLocation location;
  std::optional<size_t> product;
};

// Products may share an operand, as Q and V do. The one that a stray belongs to is then the one with the fewest steps.
void choose_products(std::span<LocatedMma> mmas, size_t stages) {
  std::vector<int64_t> steps(stages);
  for (const LocatedMma& mma : mmas) {
    if (mma.location.is_step()) ++steps[mma.location.products.front()];
  }
  for (LocatedMma& mma : mmas) {
    const std::vector<size_t>& products = mma.location.products;
    if (products.empty()) continue;
    mma.product =
        mma.location.is_step() ? products.front() : std::ranges::min(products, {}, [&](size_t i) { return steps[i]; });
  }
}

// A fault can spoil both operands of a product that has no weights, and so leave it without instructions.
void fill_empty_products(std::span<LocatedMma> mmas, const MmaLocator& locator) {
  std::map<size_t, int64_t> empty = locator.depths();
  for (const LocatedMma& mma : mmas) {
    if (mma.product) empty.erase(*mma.product);
  }
  for (LocatedMma& mma : mmas) {
    const auto fits = [&](const auto& product) { return product.second == mma.member.group->depth(); };
    const auto found = std::ranges::find_if(empty, fits);
    if (!mma.product && found != empty.end()) mma.product = found->first;
  }
}

}  // namespace

Tensor MmaSet::captured_d() const {
  const Format first = members.front().group->d().format();
  const bool is_even =
      std::ranges::all_of(members, [&](const CaptureIndex& one) { return one.group->d().format() == first; });
  return gathered_d(*this, is_even ? first : Format::f64, [](const CaptureIndex& member, std::span<double> d) {
    member.group->d().read(member.index * std::ssize(d), d);
  });
}

std::optional<Tensor> MmaSet::computed_d(const MatrixUnit& unit) const {
  const auto mma_of = [&](const CaptureIndex& member) { return find_mma(unit, member.group->formats()); };
  if (!std::ranges::all_of(members, [&](const CaptureIndex& member) { return mma_of(member).has_value(); })) return {};
  return gathered_d(*this, Format::f16, [&](const CaptureIndex& member, std::span<double> d) {
    const CapturedMma one = member.group->at(member.index);
    std::ranges::copy(one.c, d.begin());
    mma_gemm(*mma_of(member), one.step().a, one.step().b, {d.data(), one.columns, true});
  });
}

std::vector<MmaSet> whole_groups(std::span<const MmaCaptures> groups) {
  std::vector<MmaSet> sets;
  for (const MmaCaptures& group : groups) {
    MmaSet& set = sets.emplace_back(empty_set_of(group));
    for (int64_t index = 0; index < group.count(); ++index) set.members.push_back({&group, index});
  }
  return sets;
}

std::vector<MmaSet> sort_by_product(std::span<const MmaCaptures> groups, const MmaLocator& locator,
                                    const ExactModel& model, bool are_suspect) {
  std::vector<LocatedMma> mmas;
  for (const MmaCaptures& group : groups) {
    for (int64_t index = 0; index < group.count(); ++index)
      mmas.push_back({{&group, index}, locator.locate(group, index)});
  }
  choose_products(mmas, model.stages().size());
  if (are_suspect) fill_empty_products(mmas, locator);

  // The groups' own sets, and then one for each stage.
  std::vector<MmaSet> sets;
  for (const MmaCaptures& group : groups) sets.push_back(empty_set_of(group));
  for (size_t stage = 0; stage < model.stages().size(); ++stage) {
    sets.push_back({.name = fmt::format("mma.{}.D", model.stages()[stage].name), .product = stage});
  }
  for (const auto& [member, location, product] : mmas) {
    const bool is_pooled = product && !member.group->stage();
    MmaSet& set = sets[is_pooled ? groups.size() + *product : member.group - groups.data()];
    set.members.push_back(member);
    if (location.is_step()) {
      ++set.steps;
    } else if (set.product && set.first_stray.empty()) {
      set.first_stray = fmt::format("MMA {} of {} works towards {}, but {}.", member.index, member.group->name(),
                                    model.stages()[*set.product].name, location.fault);
    }
  }
  std::erase_if(sets, [](const MmaSet& set) { return set.members.empty(); });
  return sets;
}

}  // namespace ulpscope
