#include "pairing/graphs/alignment.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "noise/grid.h"
#include "pairing/graphs/defect_search.h"

namespace ulpscope {
namespace {

// Each round settles this many data stages of the reference, and looks ahead by as many again.
constexpr size_t kStretch = 24;
constexpr size_t kMostPortCandidates = 40;
// The means of many values can match where the values do not. So a match vouches only for ancestors that are at most
// this many times its size.
constexpr int64_t kLargestReduction = 8;
// Gaps within this factor of each other do not tell two values apart.
constexpr double kTie = 1.05;

// Neither graph is rounded here, so only their weights differ: by a roundoff for each layer, and there are few layers
// in a stretch. The floor is for f32 sums in different orders.
double tolerance_between(const GraphRun& a, const GraphRun& b) {
  return std::max(8 * Grid::of(coarser_format(a.narrowest, b.narrowest)).roundoff(), 1e-4);
}

// Data stages that are all about equally near to the members on the other side.
struct Cluster {
  std::set<size_t> references;
  std::set<size_t> ports;
};

// `is_matched` has an entry for each data stage. Candidates come from the data stages in [first, end) and their
// parents.
Frontier frontier_of(const AlignedGraph& graph, std::vector<bool> is_matched, size_t first, size_t end, size_t most) {
  Frontier frontier{.is_matched = std::move(is_matched), .is_vouched_for = std::vector<bool>(graph.size())};
  // The size of the largest match that each data stage leads to.
  std::vector<int64_t> evidence(graph.size());
  for (size_t index = graph.size(); index-- > 0;) {
    const int64_t size = graph[index].fingerprint.size;
    if (frontier.is_matched[index]) evidence[index] = size;
    frontier.is_vouched_for[index] = evidence[index] * kLargestReduction >= size;
    for (const size_t parent : graph[index].parents) evidence[parent] = std::max(evidence[parent], evidence[index]);
  }
  std::set<size_t> candidates;
  for (size_t index = first; index < end && candidates.size() < most; ++index) {
    if (frontier.is_vouched_for[index]) continue;
    candidates.insert(index);
    candidates.insert(graph[index].parents.begin(), graph[index].parents.end());
  }
  frontier.candidates.assign(candidates.begin(), candidates.end());
  return frontier;
}

class Aligner {
 public:
  Aligner(const GraphRun& reference, const GraphRun& port)
      : reference_(reference),
        port_(port),
        tolerance_(tolerance_between(reference, port)),
        search_(reference_, port_, tolerance_),
        reference_is_settled_(reference_.size()),
        port_is_settled_(port_.size()) {
    for (size_t index = 0; index < port_.size(); ++index) {
      const Fingerprint& fingerprint = port_[index].fingerprint;
      if (!fingerprint.is_featureless) ports_by_size_[fingerprint.size].emplace_back(index, GapFilter(fingerprint));
    }
  }

  std::vector<Link> run(const Progress& progress) {
    ProgressCounter settled(progress, "pairing values", static_cast<int64_t>(reference_.size()));
    while (first_ < reference_.size()) {
      const size_t end = std::min(first_ + kStretch, reference_.size());
      const std::vector<Cluster> clusters = clusters_until(std::min(end + kStretch, reference_.size()));
      if (const auto defect = find_defect(clusters, end)) {
        add(*defect);
      } else {
        for (const Cluster& cluster : clusters) settle(cluster, end);
        settled.add(static_cast<int64_t>(end - first_));
        advance_to(end);
      }
      reference_.replay.drop_from(first_);
    }
    std::vector<Link> links;
    links.reserve(links_.size());
    for (const auto& [index, link] : links_) links.push_back(link);
    return links;
  }

 private:
  // Returns every pair that is nearly equal, keyed by its gap.
  std::multimap<double, Link> near_pairs(size_t end) {
    reference_.replay.prepare(first_, end);
    for (auto& [size, ports] : ports_by_size_) {
      std::erase_if(ports, [&](const auto& port) { return port_is_settled_[port.first]; });
    }
    std::multimap<double, Link> pairs;
    for (size_t reference = first_; reference < end; ++reference) {
      const Array value = reference_is_settled_[reference] ? Array() : reference_.replay.value(reference);
      const Fingerprint fingerprint = value ? Fingerprint(value) : Fingerprint();
      if (fingerprint.is_featureless) continue;
      const GapFilter filter(fingerprint);
      for (const auto& [port, theirs] : ports_by_size_[fingerprint.size]) {
        if (filter.rules_out(theirs, 2 * tolerance_) ||
            gap_between(fingerprint, port_[port].fingerprint) > 2 * tolerance_)
          continue;
        // A clamp or a mask may change no element of a fingerprint.
        const double gap = gap_between(value, port_.replay.value(port));
        if (gap < tolerance_) pairs.emplace(gap, Link{reference, port});
      }
    }
    return pairs;
  }

  std::vector<Cluster> clusters_until(size_t end) {
    struct Membership {
      size_t cluster = 0;
      double gap = 0;
    };
    std::map<size_t, Membership> references;
    std::map<size_t, Membership> ports;
    std::vector<Cluster> clusters;
    for (const auto& [gap, link] : near_pairs(end)) {
      const auto ours = references.find(link.reference);
      const auto theirs = ports.find(link.port);
      if (ours != references.end() && theirs != ports.end()) continue;
      const bool is_new = ours == references.end() && theirs == ports.end();
      const Membership member =
          is_new ? Membership{clusters.size(), gap} : (theirs == ports.end() ? ours : theirs)->second;
      // A data stage that has a much nearer partner keeps it, and the other data stage is left for its next best.
      if (gap > kTie * member.gap) continue;
      if (is_new) clusters.emplace_back();
      clusters[member.cluster].references.insert(references.emplace(link.reference, member).first->first);
      clusters[member.cluster].ports.insert(ports.emplace(link.port, member).first->first);
    }
    return clusters;
  }

  std::optional<Link> find_defect(std::span<const Cluster> clusters, size_t end) {
    std::vector<bool> ours = reference_is_settled_;
    std::vector<bool> theirs = port_is_settled_;
    for (const Cluster& cluster : clusters) {
      for (const size_t index : cluster.references) ours[index] = true;
      for (const size_t index : cluster.ports) theirs[index] = true;
    }
    Frontier reference = frontier_of(reference_, std::move(ours), first_, end, 2 * kStretch);
    std::erase_if(reference.candidates, [&](size_t index) { return has_defect(index); });
    Frontier port = frontier_of(port_, std::move(theirs), 0, port_.size(), kMostPortCandidates);
    std::erase_if(port.candidates, [&](size_t index) { return defective_ports_.contains(index); });
    return search_.find(reference, port);
  }

  bool has_defect(size_t reference) const {
    const auto found = links_.find(reference);
    return found != links_.end() && found->second.spans_defect;
  }

  // If both sides of a cluster have equally many members, they pair in order. Otherwise none pairs: a wrong choice,
  // such as a variance for the variance with its epsilon, could raise a false alarm, while leaving them out only makes
  // the next stage's region longer.
  void settle(const Cluster& cluster, size_t end) {
    if (*cluster.references.begin() >= end) return;
    if (cluster.references.size() != cluster.ports.size()) {
      for (const size_t index : cluster.references) reference_is_settled_[index] = true;
      for (const size_t index : cluster.ports) port_is_settled_[index] = true;
      return;
    }
    auto port = cluster.ports.begin();
    for (const size_t reference : cluster.references) add({reference, *port++});
  }

  void add(const Link& link) {
    if (link.spans_defect) {
      std::erase_if(links_, [&](const auto& entry) { return entry.second.port == link.port; });
      defective_ports_.insert(link.port);
    }
    links_[link.reference] = link;
    reference_is_settled_[link.reference] = port_is_settled_[link.port] = true;
    reference_.replay.pin(link.reference, port_.replay.value(link.port));
  }

  void advance_to(size_t end) {
    std::vector<size_t> partners;
    for (auto link = links_.lower_bound(first_); link != links_.end(); ++link) partners.push_back(link->second.port);
    std::ranges::sort(partners);
    if (!partners.empty()) port_.replay.drop_before(std::max(partners[partners.size() / 2], kStretch) - kStretch);
    first_ = end;
    reference_.replay.drop_before(first_);
  }

  AlignedGraph reference_;
  AlignedGraph port_;
  double tolerance_;
  DefectSearch search_;
  // The data stages of the port that are not yet settled, keyed by their number of elements.
  std::map<int64_t, std::vector<std::pair<size_t, GapFilter>>> ports_by_size_;
  // The first data stage of the reference that is not yet settled.
  size_t first_ = 0;
  std::vector<bool> reference_is_settled_;
  std::vector<bool> port_is_settled_;
  std::set<size_t> defective_ports_;
  // The key is the index of the reference's data stage.
  std::map<size_t, Link> links_;
};

}  // namespace

std::vector<Link> align(const GraphRun& reference, const GraphRun& port, const Progress& progress) {
  return Aligner(reference, port).run(progress);
}

}  // namespace ulpscope
