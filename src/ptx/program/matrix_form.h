#pragma once

// The shape and the formats of a matrix instruction, and where its fragments keep each element.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "numeric/mma/units.h"
#include "ptx/program/lanes.h"
#include "ptx/simd/fragment_tools.h"

namespace ulpscope::ptx {

enum class MatrixRole : uint8_t { a, b, accumulator };

// A matrix that is spread over some registers of a warp. It is cut into tiles of 8 rows, and lane 4 g + t has the t-th
// quarter of row g of each. B is seen transposed here, so that its rows too run along k.
struct Fragment {
  struct Place {
    int row;
    int column;
  };

  MatrixRole role;
  Format format;
  int rows;
  int columns;

  int element_bits() const { return format == Format::tf32 ? 32 : info(format).bits; }
  int register_bits() const { return format == Format::f64 ? 64 : 32; }
  int per_register() const { return register_bits() / element_bits(); }
  int registers() const { return rows * columns / kWarpSize / per_register(); }
  // How many neighbours in a row one lane has.
  int run() const { return role == MatrixRole::accumulator ? 2 : per_register(); }

  // Returns the place of one of a lane's elements, which are counted through its registers from the low bits up.
  Place place(int lane, int element) const {
    const int tile = element / run();
    const int down = rows / 8;
    const int across = columns / (4 * run());
    const Place corner = role == MatrixRole::b ? Place{tile / across, tile % across} : Place{tile % down, tile / down};
    return {8 * corner.row + lane / 4, (4 * corner.column + lane % 4) * run() + element % run()};
  }
};

struct MatrixForm {
  // The shape and formats as text, such as "m16n8k16_f16_f32".
  std::string name;
  // The fragments of A, of B, and of C or D.
  std::array<Fragment, 3> fragments;
  // For each fragment, maps an element's column-major index in the matrix to its index in the registers, as those lie
  // one after another.
  std::array<std::vector<uint16_t>, 3> positions;
  // The SIMD path uses these instead of `positions`. For each register, `corners` has the index in the matrix of lane
  // 0's first element.
  std::array<FragmentTools, 3> tools = {};
  std::array<std::vector<uint16_t>, 3> corners;
  // The arithmetic of the matrix unit, with A and B exchanged, since the transpose of D is computed. It is unset for
  // integers.
  std::optional<Mma> mma;

  int m() const { return fragments[0].rows; }
  int n() const { return fragments[1].rows; }
  int k() const { return fragments[0].columns; }
};

}  // namespace ulpscope::ptx
