#pragma once

// A decoded instruction: what the interpreter runs.

#include <array>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "ptx/program/lanes.h"
#include "ptx/program/waiver.h"
#include "ptx/syntax/types.h"

namespace ulpscope::ptx {

class Warp;
class Warpgroup;
struct Instruction;

// Constants and special registers have a place among a warp's registers too, so that all operands are read alike.
struct Operand {
  // The byte offset in the warp's registers. Until those are allocated, an index into the linker's list.
  uint32_t slot = 0;
  // The declared width, from which the value is zero-extended. A width of 0 means that there is no operand.
  uint8_t bits = 0;
  bool negated = false;

  bool is_wide() const { return bits == 64; }
};

// The operands of one thread, as bits.
struct Lane {
  uint64_t a = 0, b = 0, c = 0, d = 0;
  // The second result, if there is one.
  uint64_t second = 0;
};

using LaneFunction = uint64_t (*)(const Instruction&, Lane&);
using Handler = void (*)(Warp&, const Instruction&, LaneMask);
using WarpgroupHandler = void (*)(Warpgroup&, const Instruction&);

// What becomes of the lanes that execute an instruction.
enum class Flow : uint8_t {
  straight,
  branch,
  leaves,        // The handler says where they go on. In the end they come back to the next instruction.
  ends,          // The handler says where they go on, and they do not come back.
  joins_masked,  // They first wait for the lanes that the last source names.
  joins_warp,    // They first wait for all 32 lanes to reach this very instruction.
};

enum class Direction : uint8_t { nearest_even, nearest_away, toward_zero, down, up };

// Modifiers, under their names in PTX. `integral` stands for the i of rni, rzi, rmi and rpi,
// `compares` for the cas of atom, `calls` for a call, and `copies` for cp.async.
enum class Flag : uint8_t {
  // clang-format off
  ftz, sat, satfinite, relu, nan, xorsign, hi, wide, cc, shiftamt, clamp, aligned, trans,
  volatile_, relaxed, acquire, release, acq_rel, shared_cluster, abs, integral, compares, calls, copies,
  // The linker sets these if the result is read anywhere, and if comparisons alone read it.
  result_is_used, result_is_only_tested,
  // The linker sets this where a load may give a loop of atom.cas its first guess.
  seeds_exchange,
  // clang-format on
};

struct Instruction {
  static constexpr uint8_t kAllSources = 255;

  // The fast twin of `compute`, with the slots of its result and its sources.
  LaneKernel kernel = nullptr;
  std::array<uint32_t, 5> slots = {};
  Operand guard;
  Flow flow = Flow::straight;
  bool has_wide_result = false;
  // Whether it uses a register that may belong to a wgmma in flight (warpgroup.h).
  bool is_watched = false;
  // A bit for each FaultKind that the user has waived here.
  uint8_t waived = 0;
  // The instruction that a branch goes to. Otherwise an index that the handler understands.
  uint32_t target = 0;
  uint32_t flags = 0;
  Handler execute = nullptr;
  // Computes one thread's result. It is set if each thread uses only its own operands.
  LaneFunction compute = nullptr;
  // Runs an instruction that four warps execute together, once `execute` has brought them all here.
  WarpgroupHandler on_warpgroup = nullptr;

  std::vector<Operand> results;
  std::vector<Operand> sources;
  // The constant offsets of the first three sources, where those are addresses.
  std::array<int64_t, 3> displacements = {};
  // The types, in the order in which the opcode names them.
  std::array<const Type*, 4> types = {};
  // For each <group> of the row's pattern, which alternative was written.
  std::array<uint8_t, 3> choices = {};
  Direction rounding = Direction::nearest_even;
  Space space = Space::generic;
  // The length of a vector operand, from a modifier such as v2, v4 or x2.
  uint8_t count = 1;
  // These two say how unknown bits propagate (unwritten.h). With `moves_bits`, each bit of the result is a constant or
  // a copy of one bit of a source. The first `known_sources` sources must have no unknown bits. A handler that accepts
  // unknown sources marks its own results.
  bool moves_bits = false;
  uint8_t known_sources = kAllSources;

  const Statement* statement = nullptr;
  uint32_t routine = 0;

  const Type& type() const { return *types[0]; }
  bool has(Flag flag) const { return (flags >> static_cast<int>(flag) & 1) != 0; }
  bool has_any(std::initializer_list<Flag> some) const {
    uint32_t wanted = 0;
#pragma GCC unroll 4
    for (const Flag flag : some) wanted |= uint32_t{1} << static_cast<int>(flag);
    return (flags & wanted) != 0;
  }
  bool waives(FaultKind kind) const { return (waived >> static_cast<int>(kind) & 1) != 0; }
  void set(Flag flag) { flags |= uint32_t{1} << static_cast<int>(flag); }
};

}  // namespace ulpscope::ptx
