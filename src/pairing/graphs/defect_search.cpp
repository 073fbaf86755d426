#include "pairing/graphs/defect_search.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/operator.h"

namespace ulpscope {
namespace {

// An attempt follows this many descendants, which is enough to get through a norm or an activation that is spelled out.
constexpr size_t kHorizon = 16;
// Unrelated values have a gap of about 1.
constexpr double kAlikeGap = 0.6;
constexpr size_t kMostBlindAttempts = 48;
// A bias or a scale after a product is at most this many data stages on.
constexpr size_t kRivalReach = 3;

// A gap of this many tolerances is more than the rounding of weights can cause.
constexpr double kClearly = 4;

struct Descendant {
  size_t index = 0;
  // Whether any arithmetic lies between the ancestor and this descendant. Values that were only moved would match
  // whatever they were.
  bool is_computed = false;
};

// Returns the first `count` descendants, in the order of execution.
std::vector<Descendant> descendants_of(const AlignedGraph& graph, size_t data_stage, size_t count) {
  std::vector<Descendant> found;
  std::map<size_t, bool> pending = {{data_stage, false}};
  while (!pending.empty() && found.size() < count) {
    const auto [index, is_computed] = *pending.begin();
    pending.erase(pending.begin());
    if (index != data_stage) found.push_back({index, is_computed});
    for (const size_t child : graph[index].children) pending[child] |= is_computed || !graph[child].only_moves;
  }
  return found;
}

bool outputs_agree(const GraphRun& reference, const GraphRun& port, double largest_gap) {
  return std::ranges::all_of(port.outputs, [&](const Array& theirs) {
    return std::ranges::any_of(reference.outputs,
                               [&](const Array& ours) { return gap_between(ours, theirs) < largest_gap; });
  });
}

Array sorted(const Array& values) {
  Array copy = unshared(values, Element::f32);
  const auto elements = copy.writable<float>();
  const auto numbers_end = std::ranges::partition(elements, [](float x) { return !std::isnan(x); }).begin();
  std::sort(elements.begin(), numbers_end);
  return copy;
}

}  // namespace

DefectSearch::DefectSearch(AlignedGraph& reference, AlignedGraph& port, double tolerance)
    : reference_(reference),
      port_(port),
      tolerance_(tolerance),
      outputs_agree_(outputs_agree(reference.graph_run, port.graph_run, kClearly * tolerance)),
      blind_work_left_(2000 + 8 * static_cast<int64_t>(reference.size())) {}

std::optional<Link> DefectSearch::find(const Frontier& ours, const Frontier& theirs) {
  ours_ = &ours;
  theirs_ = &theirs;
  const std::optional<Attempt> alike = first_success(alike_pairs());
  // A wrong layout destroys all resemblance, and may lie before a sum that still resembles its partner.
  const std::vector<Link> blind = blind_pairs(alike);
  blind_work_left_ -= static_cast<int64_t>(blind.size() * kHorizon);
  const std::optional<Attempt> earlier = first_success(blind);
  if (earlier) return earlier->link;
  return alike ? std::optional(alike->link) : std::nullopt;
}

bool DefectSearch::can_pair(size_t reference, size_t port) const {
  return reference_[reference].fingerprint.size == port_[port].fingerprint.size &&
         !(ours_->is_vouched_for[reference] && theirs_->is_vouched_for[port]);
}

// Pairs each candidate of the reference with the two candidates of the port that are most like it.
std::vector<Link> DefectSearch::alike_pairs() const {
  std::vector<Link> links;
  for (const size_t reference : ours_->candidates) {
    const Array value = reference_.replay.value(reference);
    if (!value) continue;
    const Fingerprint fingerprint(value);
    std::multimap<double, size_t> nearest;
    for (const size_t port : theirs_->candidates) {
      if (can_pair(reference, port)) nearest.emplace(gap_between(fingerprint, port_[port].fingerprint), port);
    }
    int room = 2;
    for (const auto& [gap, port] : nearest) {
      if (gap < kAlikeGap && room-- > 0) links.push_back({reference, port, true});
    }
  }
  return links;
}

// Returns the pairs of one size that come before the known defect, nearest to the frontier first.
std::vector<Link> DefectSearch::blind_pairs(const std::optional<Attempt>& known) const {
  if (blind_work_left_ <= 0) return {};
  std::multimap<size_t, Link> by_rank;
  for (size_t i = 0; i < ours_->candidates.size(); ++i) {
    size_t rank = i;
    for (const size_t port : theirs_->candidates) {
      const size_t reference = ours_->candidates[i];
      if (known && (reference >= known->link.reference || port >= known->link.port)) continue;
      if (can_pair(reference, port)) by_rank.emplace(rank += 2, Link{reference, port, true});
    }
  }
  std::vector<Link> links;
  for (const auto& [rank, link] : by_rank) {
    if (links.size() < kMostBlindAttempts) links.push_back(link);
  }
  std::ranges::stable_sort(links, {}, &Link::reference);
  return links;
}

bool DefectSearch::has_same_operator(const Link& link) const {
  return reference_[link.reference].writer->op == port_[link.port].writer->op;
}

// A product may do nearly as well as the product with its bias. On zeros, x does as well as the root of its square.
bool DefectSearch::are_rivals(const Link& later, const Link& first) const {
  const bool is_near = later.reference <= first.reference + kRivalReach || has_same_operator(later);
  return later.reference == first.reference || (later.port == first.port && is_near);
}

// Returns the first attempt that succeeds, or the best of its rivals.
std::optional<DefectSearch::Attempt> DefectSearch::first_success(std::span<const Link> links) {
  std::optional<Attempt> best;
  for (const Link& link : links) {
    if (best && !are_rivals(link, best->link)) continue;
    auto result = attempt(link);
    if (result && (!best || is_better(*result, *best))) best = std::move(result);
  }
  return best;
}

std::optional<DefectSearch::Attempt> DefectSearch::attempt(const Link& link) {
  const std::vector<Descendant> ours = descendants_of(reference_, link.reference, kHorizon);
  const std::vector<Descendant> theirs = descendants_of(port_, link.port, 2 * kHorizon);
  const Array replacement = ours.empty() || theirs.empty() ? Array() : port_.replay.value(link.port);
  if (!replacement) return std::nullopt;
  std::vector<size_t> wanted;
  wanted.reserve(ours.size());
  for (const Descendant& descendant : ours) wanted.push_back(descendant.index);
  const std::vector<Array> values = reference_.replay.what_if(link.reference, replacement, wanted);

  Attempt result{link};
  for (size_t i = 0; i < ours.size(); ++i) {
    // A norm that scales its input first has inner steps that the replacement would bring to match. But its later
    // values match already, so a replacement that spoils an existing match is rejected.
    if (values[i] && ours_->is_matched[ours[i].index]) {
      const Array before = reference_.replay.value(ours[i].index);
      if (before && gap_between(Fingerprint(before), Fingerprint(values[i])) > kClearly * tolerance_)
        return std::nullopt;
    }
    if (!values[i] || !ours[i].is_computed || ours_->is_vouched_for[ours[i].index]) continue;
    const Fingerprint fingerprint(values[i]);
    for (const auto& [port, is_computed] : theirs) {
      if (!is_computed || fingerprint.is_featureless || theirs_->is_vouched_for[port]) continue;
      const double gap = gap_between(fingerprint, port_[port].fingerprint);
      if (gap >= tolerance_) continue;
      double& least = result.gaps.try_emplace(port, gap).first->second;
      least = std::min(least, gap);
    }
  }
  return result.gaps.empty() || is_another_layout(link) ? std::nullopt : std::optional(result);
}

// Models that are rewritten for the Neural Engine keep their channels on another axis, and that is no defect.
bool DefectSearch::is_another_layout(const Link& link) const {
  const Array ours = outputs_agree_ ? reference_.replay.value(link.reference) : Array();
  return ours && gap_between(sorted(ours), sorted(port_.replay.value(link.port))) < kClearly * tolerance_;
}

bool DefectSearch::is_better(const Attempt& challenger, const Attempt& best) const {
  // A data stage that only one of the two attempts brings to match counts against the other, if both reach that far.
  const size_t last = std::min(challenger.gaps.rbegin()->first, best.gaps.rbegin()->first);
  const auto gain = [&](const Attempt& attempt) {
    double sum = 0;
    for (const auto& [port, gap] : attempt.gaps) sum += port <= last ? tolerance_ - gap : 0;
    return sum;
  };
  const double lead = gain(challenger) - gain(best);
  if (std::abs(lead) > 0.01 * tolerance_) return lead > 0;
  return has_same_operator(challenger.link) && !has_same_operator(best.link);
}

}  // namespace ulpscope
