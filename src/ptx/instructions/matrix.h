#pragma once

// What mma and wmma share.

#include <array>
#include <vector>

#include "ptx/link/decoder.h"

namespace ulpscope::ptx {

// m, n and k, from the modifier such as m16n8k16.
std::array<int, 3> matrix_shape(std::string_view opcode);

Fragment fragment_of(MatrixRole role, Format format, const std::array<int, 3>& shape);

// The registers of an operand. wmma gives each fragment of f16 factors eight, and repeats them to fill those.
std::vector<Operand> fragment_operands(Decoder& decoder, const Term& term, const Fragment& fragment, bool is_result);

// For Row::decode and Row::execute. The instruction's types are those of D, A, B and C.
void decode_matrix_product(Decoder& decoder, Instruction& instruction);
void multiply_matrices(Warp& warp, const Instruction& instruction, LaneMask lanes);

constexpr Row product_row(std::string_view pattern, void (*decode)(Decoder&, Instruction&) = decode_matrix_product) {
  return {
      .pattern = pattern, .execute = multiply_matrices, .flow = Flow::joins_warp, .decode = decode, .known_sources = 0};
}

}  // namespace ulpscope::ptx
