#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "base/parallel.h"
#include "measure/sketch_index.h"
#include "pairing/matching.h"

namespace ulpscope {
namespace {

// The sketches of each candidate. A headerless tensor has several, one for each format that it might hold.
using Sketches = std::vector<std::vector<Sketch>>;

struct Proposal {
  double distance = std::numeric_limits<double>::infinity();
  size_t port = 0;
  size_t reference = 0;

  bool exists() const { return distance < std::numeric_limits<double>::infinity(); }
  // This order puts the nearest proposal on top of a heap, and among equals the earliest.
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

std::vector<const Sketch*> flattened(const Sketches& sketches) {
  std::vector<const Sketch*> all;
  for (const std::vector<Sketch>& readings : sketches) {
    for (const Sketch& sketch : readings) all.push_back(&sketch);
  }
  return all;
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
        indexed_(flattened(references_)),
        index_(indexed_) {
    for (const Pair& pair : matching.pairs()) partners_[pair.port] = pair.reference;
    for (size_t i = 0; i < references_.size(); ++i) {
      owners_.insert(owners_.end(), references_[i].size(), i);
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
    for (const Pair& pair : matching_.pairs()) {
      const Candidate& candidate = port.candidates[pair.port];
      const bool may_be_output = candidate.is_output || (!port.ordered && numbers_of(candidate.label()).empty());
      if (pair.by != PairedBy::content || !may_be_output || reference.candidates[pair.reference].is_output) continue;
      const Proposal next = nearest(pair.port, reference.ordered ? references_.size() - 1 : 0, references_.size());
      if (next.exists()) matching_.rivals[pair.port] = next.reference;
    }
  }

 private:
  // A window that holds less than one in this many references is scanned directly. The index would have to search the
  // references outside it too, whenever nothing inside is near.
  static constexpr size_t kNarrowWindow = 16;

  // Returns the range of references that would keep the order. It lies between the partners of the nearest paired
  // tensors before and after `port`.
  std::pair<size_t, size_t> window(size_t port) const {
    if (!matching_.reference.ordered || !matching_.port.ordered) return {0, references_.size()};
    const auto after = partners_.upper_bound(port);
    return {after == partners_.begin() ? 0 : std::prev(after)->second + 1,
            after == partners_.end() ? references_.size() : after->second};
  }

  Proposal nearest(size_t port, size_t first, size_t last) const {
    Proposal best{.port = port};
    if (first >= last) return best;
    const Candidate& candidate = matching_.port.candidates[port];
    const std::string own_template = ports_[port].empty() ? "" : name_template(candidate.label());
    const bool prefers_output = !matching_.port.ordered || port + 1 == ports_.size();
    int64_t best_rank = 0;
    for (size_t reading = 0; reading < ports_[port].size(); ++reading) {
      const Sketch& own = ports_[port][reading];
      const auto consider = [&](size_t reference, const Sketch& theirs) {
        if (reference < first || reference >= last || !matching_.reference_is_free(reference)) return;
        const Candidate& other = matching_.reference.candidates[reference];
        if (own.size() != theirs.size() || (candidate.is_output && output_is_free_ && !other.is_output)) return;
        // Names that differ in nothing but their numbers are different layers, however alike their values.
        if (own_template == templates_[reference] && own_template != "N") return;
        const auto distance = own.distance_if_alike(theirs);
        // The earliest wins a tie, except that a copy of the output must not keep the output itself from its partner.
        const auto place = static_cast<int64_t>(reading * references_.size() + reference);
        const int64_t rank = prefers_output && other.is_output ? -1 - place : place;
        if (distance && (*distance < best.distance || (*distance == best.distance && rank < best_rank))) {
          best = {*distance, port, reference};
          best_rank = rank;
        }
      };
      if ((last - first) * kNarrowWindow < references_.size()) {
        for (size_t reference = first; reference < last; ++reference) {
          for (const Sketch& theirs : references_[reference]) consider(reference, theirs);
        }
      } else {
        index_.search(own, [&](size_t position) {
          consider(owners_[position], *indexed_[position]);
          return best.distance;
        });
      }
    }
    return best;
  }

  Matching& matching_;
  Sketches ports_;
  Sketches references_;
  // The sketches of all references, and the reference that each belongs to.
  std::vector<const Sketch*> indexed_;
  std::vector<size_t> owners_;
  SketchIndex index_;
  // The reference of each port tensor that is paired.
  std::map<size_t, size_t> partners_;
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
