#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "measure/sketch.h"

namespace ulpscope {

// Finds the sketches that are near another without examining all of them. It is a vantage-point tree: a node's members
// are split at their median distance from one of them, and the triangle inequality tells which half a search can skip.
class SketchIndex {
 public:
  // The sketches must outlive the index.
  explicit SketchIndex(std::span<const Sketch* const> sketches);

  // Calls `visit` with the positions of sketches of the query's size, in no particular order. `visit` returns the
  // greatest distance_if_alike() that is still of interest, which must never rise. No sketch within that distance is
  // left out.
  void search(const Sketch& query, FunctionRef<double(size_t)> visit) const;

 private:
  struct IndexedSketch {
    const Sketch* sketch = nullptr;
    size_t position = 0;
    // The distance from the vantage point of the node that the member was last sorted for.
    double distance = 0;
    // This is set in a vantage point. No member of the near half is further away than this, and none of the far half is
    // nearer.
    double median = 0;
    ShortSketch short_sketch;
  };
  class Search;

  static void arrange(std::span<IndexedSketch> node);

  // The members are sorted by size, with one tree for each size. A node is its vantage point, then its near half, then
  // its far half. A leaf is its vantage point, and then its other members by their distance from that.
  std::vector<IndexedSketch> members_;
};

}  // namespace ulpscope
