#pragma once

// Indices from ArgMax, ArgMin or TopK, which are right or wrong by the scores that they point at.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "noise/ensemble.h"

namespace ulpscope {

class History;

// Whether the node ranks its first operand, and a port may put equal scores in any order. Not so for an ArgMax of
// integers or of a mask, which is how models ask for the first place where something holds.
bool leaves_ties_open(const Node& node, bool scores_are_float_data);
// The axis that such a node ranks along, counted from the front.
int ranked_axis(const Node& node, const Array& scores);

struct Choices {
  // Those that rounding or a tie could decide either way.
  int64_t open = 0;
  // Of those, the ones that say little about the port. An exact tie is checked in full, unless its whole row is tied.
  int64_t vague = 0;
  // The elements that nothing excuses.
  std::vector<int64_t> wrong;
};

// An index is right if its score lies between those that the copies chose for its place, and no other place of its row
// has it too. Nothing unless the stage holds the indices of such a node, perhaps cast, cut or moved about.
std::optional<Choices> judge_ranking(History& history, ValueId stage, const Ensemble& value,
                                     std::span<const double> port);

}  // namespace ulpscope
