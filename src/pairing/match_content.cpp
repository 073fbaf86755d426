#include <algorithm>
#include <limits>

#include "base/parallel.h"
#include "measure/sketch.h"
#include "pairing/matching.h"

namespace ulpscope {
namespace {

// A headerless tensor has several: one for each format that it might hold.
using Sketches = std::vector<std::vector<Sketch>>;

struct Proposal {
  double distance = std::numeric_limits<double>::infinity();
  size_t port = 0;
  size_t reference = 0;

  bool exists() const { return distance < std::numeric_limits<double>::infinity(); }
  // For a heap with the nearest, and then the earliest, on top.
  bool operator<(const Proposal& other) const {
    return distance != other.distance ? distance > other.distance : port > other.port;
  }
};

Sketches sketch_free(const Side& side, FunctionRef<bool(size_t)> is_free, std::vector<int64_t>& sizes) {
  Sketches sketches(side.candidates.size());
  if (!side.produce_values) return sketches;
  side.produce_values([&](size_t index, const Tensor& tensor) {
    if (!is_free(index)) return;
    if (sketches[index].empty()) sizes[index] = tensor.size();
    sketches[index].emplace_back(tensor);
  });
  return sketches;
}

class ContentMatcher {
 public:
  explicit ContentMatcher(Matching& matching)
      : matching_(matching),
        ports_(sketch_free(
            matching.port, [&](size_t index) { return matching.port_is_free(index); }, matching.port_sizes)),
        references_(sketch_free(
            matching.reference, [&](size_t index) { return matching.reference_is_free(index); },
            matching.reference_sizes)),
        partners_(ports_.size(), kNone) {
    for (const Pair& pair : matching.pairs()) partners_[pair.port] = pair.reference;
    for (size_t i = 0; i < references_.size(); ++i) {
      glimpses_.push_back(references_[i].size() == 1 ? references_[i][0].glimpse() : Glimpse{});
      templates_.push_back(name_template(matching.reference.candidates[i].label()));
      output_is_free_ |= matching.reference.candidates[i].is_output && matching.reference_is_free(i);
    }
  }

  void run() {
    std::vector<Proposal> heap(ports_.size());
    parallel_for(std::ssize(heap), 16, [&](int64_t begin, int64_t end) {
      for (int64_t port = begin; port < end; ++port) heap[port] = nearest(port, 0, references_.size());
    });
    std::make_heap(heap.begin(), heap.end());
    while (!heap.empty() && heap.front().exists()) {
      std::pop_heap(heap.begin(), heap.end());
      Proposal& proposal = heap.back();
      const double promised = proposal.distance;
      const auto [first, last] = window(proposal.port);
      if (!matching_.reference_is_free(proposal.reference) || proposal.reference < first ||
          proposal.reference >= last) {
        proposal = nearest(proposal.port, first, last);
      }
      if (proposal.distance > promised) {
        std::push_heap(heap.begin(), heap.end());
        continue;
      }
      matching_.add({proposal.reference, proposal.port, PairedBy::content});
      partners_[proposal.port] = proposal.reference;
      heap.pop_back();
    }
  }

  // Where a side has lost its order, nothing says which tensor is its output, so outputs cannot be kept to outputs.
  void find_rivals() {
    const Side& reference = matching_.reference;
    const Side& port = matching_.port;
    for (Pair& pair : matching_.pairs()) {
      const Candidate& candidate = port.candidates[pair.port];
      const bool may_be_output = candidate.is_output || (!port.ordered && numbers_of(candidate.label()).empty());
      if (pair.by != PairedBy::content || !may_be_output || reference.candidates[pair.reference].is_output) continue;
      const Proposal next = nearest(pair.port, reference.ordered ? references_.size() - 1 : 0, references_.size());
      if (next.exists()) pair.rival = next.reference;
    }
  }

 private:
  static constexpr size_t kNone = std::numeric_limits<size_t>::max();

  // The references that keep the order: those between the partners of the nearest paired tensors before and after.
  std::pair<size_t, size_t> window(size_t port) const {
    if (!matching_.reference.ordered || !matching_.port.ordered) return {0, references_.size()};
    size_t before = port;
    while (before > 0 && partners_[before] == kNone) --before;
    size_t after = port;
    while (after + 1 < partners_.size() && partners_[after] == kNone) ++after;
    return {partners_[before] == kNone ? 0 : partners_[before] + 1, std::min(partners_[after], references_.size())};
  }

  Proposal nearest(size_t port, size_t first, size_t last) const {
    Proposal best{.port = port};
    const Candidate& candidate = matching_.port.candidates[port];
    const std::string own_template = ports_[port].empty() ? "" : name_template(candidate.label());
    for (const Sketch& own : ports_[port]) {
      const Glimpse glimpse = own.glimpse();
      for (size_t reference = first; reference < last; ++reference) {
        if (!matching_.reference_is_free(reference) || glimpse.rules_out(glimpses_[reference])) continue;
        const Candidate& other = matching_.reference.candidates[reference];
        if (candidate.is_output && output_is_free_ && !other.is_output) continue;
        for (const Sketch& theirs : references_[reference]) {
          const auto distance = own.size() == theirs.size() ? own.distance_if_alike(theirs) : std::nullopt;
          // Names that differ in nothing but their numbers are different layers, however alike their values.
          if (!distance || (own_template == templates_[reference] && own_template != "N")) continue;
          // A copy of the output must not keep the output itself from its partner.
          if (*distance < best.distance || (*distance == best.distance && other.is_output &&
                                            (!matching_.port.ordered || port + 1 == ports_.size()))) {
            best = {*distance, port, reference};
          }
        }
      }
    }
    return best;
  }

  Matching& matching_;
  Sketches ports_;
  Sketches references_;
  std::vector<size_t> partners_;   // Of each port tensor.
  std::vector<Glimpse> glimpses_;  // Of each reference.
  std::vector<std::string> templates_;
  bool output_is_free_ = false;
};

}  // namespace

void match_by_content(Matching& matching) {
  matching.reference_sizes.assign(matching.reference.candidates.size(), -1);
  matching.port_sizes.assign(matching.port.candidates.size(), -1);
  ContentMatcher matcher(matching);
  matcher.run();
  matcher.find_rivals();
}

}  // namespace ulpscope
