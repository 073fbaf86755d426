#pragma once

// A factor of wgmma that a matrix descriptor places in shared memory. The layouts are the canonical ones of the PTX
// ISA's "Shared Memory Matrix Layout".

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "ptx/machine/cluster.h"

namespace ulpscope::ptx {

// How many lines of a factor, which are rows of A or columns of B, are multiplied at once.
inline constexpr int kTileLines = 16;
// Each line has this many bytes along k.
inline constexpr int kLineBytes = 32;

// Where element k of a line goes among the tiles.
constexpr int tile_position(int lines, int depth, int line, int k) {
  const int first = line / kTileLines * kTileLines;
  return first * depth + k * std::min(kTileLines, lines - first) + line - first;
}

struct SharedFactor {
  uint64_t descriptor;
  Format format;
  int first_line;
  int lines;
  // If true, neighbours in memory are in different lines. Otherwise they are neighbours along k.
  bool is_transposed;
};

// Fills `values` with tiles of up to kTileLines lines, each as [k, lines]. `marks` has an entry for each line if any
// has an unknown element. The read must be free of races for all of `warps`, and lasts until `completion`.
void read_shared_factor(std::span<Warp> warps, const Instruction& in, const SharedFactor& factor,
                        CompletionId completion, float* values, std::vector<Mark>& marks);

}  // namespace ulpscope::ptx
