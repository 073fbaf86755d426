#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "pairing/graphs/alignment.h"
#include "pairing/graphs/replay.h"

namespace ulpscope {

// One of two graphs that are being aligned.
struct AlignedGraph {
  explicit AlignedGraph(const GraphRun& given) : graph_run(given), replay(given) {}

  const DataStage& operator[](size_t index) const { return graph_run.data_stages[index]; }
  size_t size() const { return graph_run.data_stages.size(); }

  const GraphRun& graph_run;
  PartialRun replay;
};

// The data stages of one graph at which matching has stopped.
struct Frontier {
  // The candidates are the data stages that match nothing and lead to no match, in order. Their parents are included,
  // in case the other graph skips a step.
  std::vector<size_t> candidates;
  // Both have an entry for every data stage. A data stage is vouched for if it matches, or leads to one that does.
  std::vector<bool> is_matched;
  std::vector<bool> is_vouched_for;
};

// Finds the place of a defect, by putting values of the port in place of the reference's until later values match.
class DefectSearch {
 public:
  // Values are nearly equal below a gap of `tolerance`.
  DefectSearch(AlignedGraph& reference, AlignedGraph& port, double tolerance);

  // Returns the earliest pair of candidates that makes later values match.
  std::optional<Link> find(const Frontier& ours, const Frontier& theirs);

 private:
  struct Attempt {
    Link link;
    // Each data stage of the port that came to match has its gap here.
    std::map<size_t, double> gaps;
  };

  std::vector<Link> alike_pairs() const;
  std::vector<Link> blind_pairs(const std::optional<Attempt>& known) const;
  bool can_pair(size_t reference, size_t port) const;
  bool has_same_operator(const Link& link) const;
  bool are_rivals(const Link& later, const Link& first) const;
  std::optional<Attempt> first_success(std::span<const Link> links);
  std::optional<Attempt> attempt(const Link& link);
  bool is_another_layout(const Link& link) const;
  bool is_better(const Attempt& challenger, const Attempt& best) const;

  AlignedGraph& reference_;
  AlignedGraph& port_;
  double tolerance_;
  bool outputs_agree_;
  // How many more data stages may be computed for pairs that do not even look alike.
  int64_t blind_work_left_;
  // These are set during find(). Ours is the reference's frontier, and theirs is the port's.
  const Frontier* ours_ = nullptr;
  const Frontier* theirs_ = nullptr;
};

}  // namespace ulpscope
