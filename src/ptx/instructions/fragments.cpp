// ldmatrix, stmatrix and movmatrix. A register of the 32 lanes is an 8 x 8 matrix of 16-bit elements, row by row.

#include <array>
#include <cstring>
#include <utility>

#include "ptx/link/instruction_table.h"
#include "ptx/machine/access.h"

namespace ulpscope::ptx {
namespace {

constexpr uint32_t kRowBytes = 16;

// One 8 x 8 matrix, with the marks of its elements if there are any.
class Matrix8x8 {
 public:
  void* row(int index) { return &codes_[8 * index]; }

  void mark_row(int index, Mark mark) {
    for (int column = 0; column < 8; ++column) mark_element(8 * index + column, mark.part(2 * column, 2));
  }
  Mark row_mark(int index) const { return joined(8 * index, 8); }
  bool has_marks() const { return !marks_.empty(); }

  void read(const Warp& warp, Operand source) {
    std::memcpy(codes_.data(), warp.values(source), sizeof(codes_));
    for (const int lane : EachLane{warp.marked_lanes(source)}) {
      for (int half = 0; half < 2; ++half) mark_element(2 * lane + half, warp.mark_of(source, lane).part(2 * half, 2));
    }
  }

  void write(Warp& warp, Operand result) const {
    std::memcpy(warp.values(result), codes_.data(), sizeof(codes_));
    warp.clear_marks(result, kAllLanes);
    for (int lane = 0; has_marks() && lane < kWarpSize; ++lane) warp.set_mark(result, lane, joined(2 * lane, 2));
  }

  void transpose() {
    transpose_elements(codes_.data());
    if (has_marks()) transpose_elements(marks_.data());
  }

 private:
  template <typename T>
  static void transpose_elements(T* elements) {
#pragma GCC unroll 8
    for (int i = 1; i < 8; ++i) {
#pragma GCC unroll 8
      for (int j = 0; j < i; ++j) std::swap(elements[8 * i + j], elements[8 * j + i]);
    }
  }

  void mark_element(int index, Mark mark) {
    marks_.resize(codes_.size());
    marks_[index] = mark;
  }

  Mark joined(int first, int count) const {
    Mark mark;
    for (int i = 0; i < count; ++i) mark.add(marks_[first + i], 2 * i);
    return mark;
  }

  std::array<uint16_t, 64> codes_;
  std::vector<Mark> marks_;
};

// Lane i has the address of row i % 8 of matrix i / 8. The lanes beyond the last matrix have none.
LaneMask row_lanes(Warp& warp, const Instruction& in) {
  const auto lanes = static_cast<LaneMask>(ones(8 * in.count));
  require_known(warp, in.sources[0], in, lanes, "is an address");
  return lanes;
}

void load_matrices(Warp& warp, const Instruction& in, LaneMask /*lanes*/) {
  std::array<Matrix8x8, 4> squares;
  for_each_access(warp, in, {Use::reads, in.space, kRowBytes}, row_lanes(warp, in), [&](const Access& access) {
    for (const int lane : EachLane{access.note_read()}) squares[lane / 8].mark_row(lane % 8, access.mark(lane));
    for_lanes(access.lanes(),
              [&](int lane) { std::memcpy(squares[lane / 8].row(lane % 8), access.data(lane), kRowBytes); });
  });
  for (int i = 0; i < in.count; ++i) {
    if (in.has(Flag::trans)) squares[i].transpose();
    squares[i].write(warp, in.results[i]);
  }
  warp.meet(kAllLanes);
}

void store_matrices(Warp& warp, const Instruction& in, LaneMask /*lanes*/) {
  std::array<Matrix8x8, 4> squares;
  for (int i = 0; i < in.count; ++i) {
    squares[i].read(warp, in.sources[1 + i]);
    if (in.has(Flag::trans)) squares[i].transpose();
  }
  for_each_access(warp, in, {Use::writes, in.space, kRowBytes}, row_lanes(warp, in), [&](const Access& access) {
    for (const int lane : EachLane{access.lanes()})
      std::memcpy(access.data(lane), squares[lane / 8].row(lane % 8), kRowBytes);
    access.note_write();
    for (const int lane : EachLane{access.lanes()}) {
      if (squares[lane / 8].has_marks()) access.write_mark(lane, squares[lane / 8].row_mark(lane % 8));
    }
  });
  warp.meet(kAllLanes);
}

void move_matrix(Warp& warp, const Instruction& in, LaneMask /*lanes*/) {
  Matrix8x8 square;
  square.read(warp, in.sources[0]);
  square.transpose();
  square.write(warp, in.results[0]);
}

constexpr Row square_row(std::string_view pattern, std::string_view operands, Handler execute) {
  return {.pattern = pattern, .operands = operands, .execute = execute, .flow = Flow::joins_warp, .known_sources = 0};
}

constexpr auto kFragmentRows = std::to_array<Row>({
    square_row("ldmatrix sync aligned m8n8 x1|x2|x4 trans? SHARED? b16", "U = @", load_matrices),
    square_row("stmatrix sync aligned m8n8 x1|x2|x4 trans? SHARED? b16", "= @ U", store_matrices),
    square_row("movmatrix sync aligned m8n8 trans b16", "u = u", move_matrix),
});

}  // namespace

std::span<const Row> fragment_rows() { return kFragmentRows; }

}  // namespace ulpscope::ptx
