#pragma once

// Where the tokens of a block lie in a tensor. A tensor holds e4m3 codes as [channels / 32, height, width, 32].

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "models/swin/tile.h"
#include "tensor/tensor.h"

namespace ulpscope::swin {

struct Point {
  int64_t x = 0;
  int64_t y = 0;

  bool operator==(const Point&) const = default;
};

// The token, within its block, in a quadrant of a cell.
int64_t token_of(int64_t cell, int64_t quadrant);

// The blocks that cover a tensor: of 8 x 8 tokens at full resolution, or of 4 x 4 cells at half resolution.
class BlockGrid {
 public:
  // Throws if a block reaches beyond one reflection of the tensor.
  BlockGrid(Point size, Point shift) : BlockGrid(size, shift, kTokensAcross) {}
  // Returns the grid of half-resolution cells. Throws unless the size and the shift are even.
  BlockGrid halved() const;

  Point size() const { return size_; }
  Point shift() const { return shift_; }
  // How many blocks there are across and down.
  Point extent() const;
  // Lists the blocks row by row.
  std::vector<Point> blocks() const;
  int64_t block_rows() const { return across_ * across_; }
  Shape tensor_shape(int64_t channels) const;

  // The pixel of a block's token or cell, which may lie outside the tensor.
  Point pixel(Point block, int64_t row) const;
  bool contains(Point pixel) const;
  Point block_at(Point pixel) const;

  // Returns a row for each token or cell of the blocks. Positions outside the tensor are mirrored into it.
  Tile load(const Bytes& codes, int64_t channels, std::span<const Point> blocks) const;
  // Skips the rows that lie outside the tensor.
  void store(const Tile& rows, std::span<const Point> blocks, std::span<std::byte> codes) const;

 private:
  static constexpr int64_t kTokensAcross = 8;

  BlockGrid(Point size, Point shift, int64_t across);
  int64_t offset(int64_t plane, Point pixel) const;

  Point size_;
  Point shift_;
  int64_t across_;
};

}  // namespace ulpscope::swin
