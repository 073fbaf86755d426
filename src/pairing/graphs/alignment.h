#pragma once

// Which values of two graphs are the same quantity. Converters rename, fuse and fold, so names and operators say
// little, and a value that merely correlates with another is often a different step of the same formula.
//
// The reference is replayed a stretch at a time, from the port's values where they have been matched. A match is a pair
// of values that are nearly equal, and nearer to each other than to any third. Behind a defect nothing matches. There,
// the aligner looks for a value of the port that, put in place of one of the reference, makes later values match again.

#include <cstddef>
#include <vector>

#include "base/progress.h"
#include "pairing/graphs/graph_run.h"

namespace ulpscope {

// Two data stages that are the same quantity, by their indices in GraphRun::data_stages.
struct Link {
  size_t reference = 0;
  size_t port = 0;
  // Whether the two differ, although the values that follow from them are nearly equal.
  bool spans_defect = false;
};

// Returns links that are one to one, in the reference's order.
std::vector<Link> align(const GraphRun& reference, const GraphRun& port, const Progress& progress);

}  // namespace ulpscope
