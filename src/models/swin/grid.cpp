#include "models/swin/grid.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "models/swin/layer.h"
#include "numeric/convert.h"

namespace ulpscope::swin {
namespace {

// Reflects once, without repeating the edge.
int64_t mirror(int64_t position, int64_t length) {
  return std::min(std::abs(position), 2 * length - 2 - std::abs(position));
}

// The tokens of each 4 x 4 window are consecutive.
Point token_position(int64_t token) { return {token % 4 + 4 * (token / 16 % 2), token / 4 % 4 + 4 * (token / 32)}; }
int64_t token_at(Point p) { return p.x % 4 + 4 * (p.y % 4) + 16 * (p.x / 4) + 32 * (p.y / 4); }

Point cell_position(int64_t cell) { return {cell % 4, cell / 4}; }

}  // namespace

int64_t token_of(int64_t cell, int64_t quadrant) {
  const auto [x, y] = cell_position(cell);
  return token_at({2 * x + quadrant % 2, 2 * y + quadrant / 2});
}

BlockGrid::BlockGrid(Point size, Point shift, int64_t across) : size_(size), shift_(shift), across_(across) {
  const auto require_one_reflection = [&](std::string_view axis, int64_t length, int64_t moved, int64_t blocks) {
    const int64_t reach = std::max(moved, across * blocks - 1 - moved);
    require(length > 0 && reach <= 2 * length - 2,
            "the {} of {} {} is too small for a shift of {}: a block would read beyond one reflection of the tensor.",
            axis, length, across == kTokensAcross ? "pixels" : "half-resolution pixels", moved);
  };
  require_one_reflection("width", size.x, shift.x, extent().x);
  require_one_reflection("height", size.y, shift.y, extent().y);
}

BlockGrid BlockGrid::halved() const {
  require((size_.x | size_.y | shift_.x | shift_.y) % 2 == 0,
          "a layer that changes resolution needs even W, H, sx and sy, but they are {}, {}, {} and {}.", size_.x,
          size_.y, shift_.x, shift_.y);
  return {{size_.x / 2, size_.y / 2}, {shift_.x / 2, shift_.y / 2}, across_ / 2};
}

Point BlockGrid::extent() const {
  return {(size_.x + shift_.x + across_ - 1) / across_, (size_.y + shift_.y + across_ - 1) / across_};
}

std::vector<Point> BlockGrid::blocks() const {
  const auto [across, down] = extent();
  std::vector<Point> all(across * down);
  for (int64_t i = 0; i < across * down; ++i) all[i] = {i % across, i / across};
  return all;
}

Shape BlockGrid::tensor_shape(int64_t channels) const { return {channels / kRun, size_.y, size_.x, kRun}; }

Point BlockGrid::pixel(Point block, int64_t row) const {
  const Point within = across_ == kTokensAcross ? token_position(row) : cell_position(row);
  return {across_ * block.x - shift_.x + within.x, across_ * block.y - shift_.y + within.y};
}

bool BlockGrid::contains(Point pixel) const {
  return pixel.x >= 0 && pixel.x < size_.x && pixel.y >= 0 && pixel.y < size_.y;
}

Point BlockGrid::block_at(Point pixel) const {
  return {(pixel.x + shift_.x) / across_, (pixel.y + shift_.y) / across_};
}

int64_t BlockGrid::offset(int64_t plane, Point pixel) const {
  return ((plane * size_.y + pixel.y) * size_.x + pixel.x) * kRun;
}

Tile BlockGrid::load(const Bytes& codes, int64_t channels, std::span<const Point> blocks) const {
  const Tile rows(std::ssize(blocks) * block_rows(), channels);
  std::vector<std::byte> gathered(rows.values().size());
  std::byte* next = gathered.data();
  for (const Point block : blocks) {
    for (int64_t row = 0; row < block_rows(); ++row) {
      const auto [x, y] = pixel(block, row);
      const Point source = {mirror(x, size_.x), mirror(y, size_.y)};
      for (int64_t plane = 0; plane < channels / kRun; ++plane, next += kRun) {
        std::memcpy(next, codes.data() + offset(plane, source), kRun);
      }
    }
  }
  decode_array(gathered.data(), Format::e4m3, rows.values());
  return rows;
}

void BlockGrid::store(const Tile& rows, std::span<const Point> blocks, std::span<std::byte> codes) const {
  std::vector<std::byte> encoded(rows.values().size());
  encode_array(rows.values(), Format::e4m3, encoded.data());
  const std::byte* next = encoded.data();
  for (const Point block : blocks) {
    for (int64_t row = 0; row < block_rows(); ++row, next += rows.columns()) {
      const Point target = pixel(block, row);
      if (!contains(target)) continue;
      for (int64_t plane = 0; plane < rows.columns() / kRun; ++plane) {
        std::memcpy(&codes[offset(plane, target)], next + plane * kRun, kRun);
      }
    }
  }
}

}  // namespace ulpscope::swin
