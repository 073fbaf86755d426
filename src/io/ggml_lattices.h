#pragma once

// The code books of ggml's IQ1, IQ2 and IQ3 types, as ggml-common.h defines them.

#include <array>
#include <cstdint>
#include <vector>

namespace ulpscope {

enum class Lattice : uint8_t { iq1, iq2_xxs, iq2_xs, iq2_s, iq3_xxs, iq3_s };

// Returns the points in the order of their codes. An IQ3 point has four coordinates, and any other has eight.
const std::vector<std::array<int8_t, 8>>& points_of(Lattice lattice);

}  // namespace ulpscope
