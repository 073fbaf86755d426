#pragma once

// What a quantised tensor's own values show about how it was made, whatever its type and the size of its groups.
//
// A quantiser gives each group of neighbours a few levels, and moves each weight to the nearest. So weights that were
// close together come out equal, and no weight is nearer to a level that a neighbour took than to its own. Both are
// tested in blocks of 16 along a line, since the groups of every scheme in use are made of such blocks.

#include <cstdint>
#include <span>

namespace ulpscope {

// How a tensor is cut into lines: its rows, or its columns, as a matrix with `columns` columns.
struct MatrixLines {
  int64_t columns = 0;
  bool are_columns = false;
};

struct LevelEvidence {
  // Neighbours in value that are closer together than their errors are large, and how many of those pairs share a
  // level.
  int64_t close_pairs = 0;
  int64_t merged_pairs = 0;
  // Weights that are not where rounding would put them.
  int64_t misplaced = 0;
  // The lines in which a misplaced weight is several steps away and was not clipped.
  int64_t broken_lines = 0;
  // The row-major index of the misplaced weight with the largest error, or -1.
  int64_t worst = -1;

  // How the tensor was cut, and the step between levels in the median line.
  MatrixLines lines;
  double usual_step = 0;

  // About half of the close pairs merge under a fine quantiser, more under a coarse one, and none under other errors.
  bool shows_levels() const { return merged_pairs >= 8 && 4 * merged_pairs >= close_pairs; }
};

// `slack` is how far the rounding of scales may have moved a level, as a fraction of the largest weight in its line.
LevelEvidence examine_levels(std::span<const float> model, std::span<const float> port, MatrixLines lines,
                             double slack);

}  // namespace ulpscope
