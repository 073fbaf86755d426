#pragma once

// What mma, wmma and wgmma share.

#include <array>
#include <vector>

#include "ptx/link/decoder.h"
#include "ptx/machine/unwritten.h"

namespace ulpscope::ptx {

// Returns m, n and k from a modifier such as m16n8k16.
std::array<int, 3> matrix_shape(std::string_view opcode);

Fragment fragment_of(MatrixRole role, Format format, const std::array<int, 3>& shape);

// Returns an index into Program::matrix_forms, and adds the form if it is new. The form of a wgmma is that of one of
// its four warps.
uint32_t find_matrix_form(Linker& linker, const std::array<int, 3>& shape, const MmaFormats& formats,
                          const MatrixUnit& unit);

// These move one of a form's fragments between registers and a matrix that is held column by column.
void unpack_fragment(const Warp& warp, const Operand* registers, const MatrixForm& form, size_t index, float* values);
void pack_results(Warp& warp, const Instruction& instruction, const MatrixForm& form, const float* values);

// A mark for each row of a factor's fragment, or none if all its elements are known.
std::vector<Mark> line_marks(const Warp& warp, const Operand* registers, const Fragment& fragment);
// An element of D is unknown if its row of A, its column of B or its own C has an unknown element. C may be null.
void mark_product(Warp& warp, const Instruction& instruction, const Fragment& sums, std::span<const Mark> rows,
                  std::span<const Mark> columns, const Operand* c);

// The registers of an operand. wmma gives each fragment of f16 factors eight, and repeats them to fill those.
std::vector<Operand> fragment_operands(FunctionDecoder& decoder, const SyntaxTerm& term, const Fragment& fragment,
                                       bool is_result);

// These serve as Row::decode and Row::execute. The instruction's types are those of D, A, B and C.
void decode_matrix_product(FunctionDecoder& decoder, Instruction& instruction);
void multiply_matrices(Warp& warp, const Instruction& instruction, LaneMask lanes);

constexpr Row product_row(std::string_view pattern,
                          void (*decode)(FunctionDecoder&, Instruction&) = decode_matrix_product) {
  return {
      .pattern = pattern, .execute = multiply_matrices, .flow = Flow::joins_warp, .decode = decode, .known_sources = 0};
}

}  // namespace ulpscope::ptx
