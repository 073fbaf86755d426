#pragma once

// The instructions that the interpreter knows. Each family has a file in instructions/.

#include <span>
#include <string_view>

#include "ptx/program/instruction.h"

namespace ulpscope::ptx {

class FunctionDecoder;

struct Row {
  // The name, and then groups of modifiers: "cvt rn|rz ftz? f32 f64". An opcode matches if it has one modifier of each
  // group and no other. A group that ends in ? may be absent, and one in <> is recorded in Instruction::choices.
  // Words in capitals are the groups that instruction_table.cpp defines, and a * stands for any text.
  std::string_view pattern;
  // Results, an equals sign, and sources:
  // - t, s, r: a value of the opcode's first, second or third type.
  // - T, S: the same, in a register that may be wider.
  // - w: a value twice as wide as t.
  // - p, u, l: a predicate, 32 bits, 64 bits.
  // - v, x, U: a vector of T, t or u, as long as the opcode says.
  // - @: an address.
  // - c: the carry flag, which the text does not name.
  // - |p: a second result, which may be absent.
  // An operand that ends in ? may be absent. The signature is empty if `decode` reads the operands.
  std::string_view operands;
  // One of these two does the work.
  LaneFunction compute = nullptr;
  Handler execute = nullptr;
  Flow flow = Flow::straight;
  // Completes the instruction and emits it, or several in its place.
  void (*decode)(FunctionDecoder&, Instruction&) = nullptr;
  // Picks the handler that fits the modifiers.
  void (*specialise)(Instruction&) = nullptr;
  bool moves_bits = false;
  uint8_t known_sources = Instruction::kAllSources;
  WarpgroupHandler on_warpgroup = nullptr;
};

// Flags the row of an instruction that only moves bits; see Instruction::moves_bits.
constexpr Row moving(Row row) {
  row.moves_bits = true;
  return row;
}

// Makes the row of an instruction that changes no result, and is therefore left out of the program.
constexpr Row hint(std::string_view pattern, std::string_view operands) {
  return {.pattern = pattern, .operands = operands, .decode = [](FunctionDecoder&, Instruction&) {}};
}

std::span<const Row> integer_rows();
std::span<const Row> bit_rows();
std::span<const Row> float_rows();
std::span<const Row> comparison_rows();
std::span<const Row> conversion_rows();
std::span<const Row> move_rows();
std::span<const Row> memory_rows();
std::span<const Row> copy_rows();
std::span<const Row> atomic_rows();
std::span<const Row> memory_barrier_rows();
std::span<const Row> control_rows();
std::span<const Row> call_rows();
std::span<const Row> warp_rows();
std::span<const Row> matrix_rows();
std::span<const Row> fragment_rows();
std::span<const Row> wmma_rows();
std::span<const Row> wgmma_rows();
std::span<const Row> bulk_copy_rows();
std::span<const Row> tensor_copy_rows();
std::span<const Row> cluster_rows();

// An opcode with its row, and with its modifiers read into an instruction that has no operands yet.
struct OpcodeForm {
  const Row* row = nullptr;
  Instruction instruction;
};

// Throws for an opcode that no row matches, and names the modifier that is to blame if there is one.
OpcodeForm find_form(std::string_view opcode);

}  // namespace ulpscope::ptx
