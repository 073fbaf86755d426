#pragma once

// Correct kernels read memory that was never written: the padding of a struct, the rest of a vector, a value that a
// select then drops. So such a read only marks its result as unknown, and marks follow the values through registers and
// memory. It becomes a fault when an unknown value reaches a result, an address, a branch or an atomic operation.
// A load that is in a race marks its result in the same way. A warp that has met no mark pays nothing for this.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "ptx/machine/fault.h"
#include "ptx/machine/memory.h"

namespace ulpscope::ptx {

// Which bits of a value of up to 16 bytes are unknown, and why.
struct Mark {
  using Bits = unsigned __int128;

  Bits bits = 0;
  uint32_t origin = 0;

  explicit operator bool() const { return bits != 0; }
  // Returns the mark of up to 8 bytes, from byte `first` on.
  Mark part(int first, int size) const { return {bits >> 8 * first & ones(8 * size), origin}; }
  Mark part_below(uint32_t size) const { return {size < 16 ? bits & ((Bits{1} << 8 * size) - 1) : bits, origin}; }
  // Returns the mark of a value that is computed from this one. Any unknown bit makes all its bits unknown.
  Mark spread() const { return {bits != 0 ? ones(64) : 0, origin}; }
  void add(Mark other, int first = 0) {
    if (bits == 0) origin = other.origin;
    bits |= other.bits << 8 * first;
  }
};

using LaneMarks = std::array<Mark, kWarpSize>;

struct MarkOrigin {
  enum class Kind : uint8_t { unwritten_memory, unset_register, absent_lane, race };

  Kind kind = Kind::unwritten_memory;
  const Instruction* instruction = nullptr;
  const Warp* warp = nullptr;
  int lane = 0;
  // The region that was read, or null if the origin is no load.
  const Region* region = nullptr;
  // The byte offset in the region or, for a shuffle, the lane that takes no part.
  int64_t offset = 0;
  // The message for a race. In global memory it is empty until a run has watched that byte.
  std::string race_message;
};

// Lanes that have branched on a value in a race, where both sides of the branch are plain arithmetic, as inside a
// logarithm. That does not count as a use of the value yet. Whatever either side computes is marked where the sides
// rejoin.
struct Detour {
  LaneMask lanes = 0;
  Mark mark;
  std::span<const Instruction> code;
};

// The origins of one cluster's marks.
class MarkOrigins {
 public:
  void clear();
  bool empty() const { return origins_.empty(); }
  // A thread has one origin of each kind for each instruction: the first.
  uint32_t add(const MarkOrigin& origin);
  MarkOrigin& operator[](uint32_t index) { return origins_[index]; }

  // The index of the origin for a byte of shared or local memory that holds a copy of unknown data.
  uint32_t& of_copy(const ByteState* state) { return copies_[state]; }

 private:
  std::vector<MarkOrigin> origins_;
  std::unordered_map<uint64_t, uint32_t> indices_;
  std::unordered_map<const ByteState*, uint32_t> copies_;
};

// Propagates marks through an instruction. It is called before the instruction runs, in a warp that has marks. `active`
// are the lanes that reach it, and `lanes` those whose guard holds.
void follow_marks(Warp& warp, const Instruction& instruction, LaneMask active, LaneMask lanes);

// Raises a fault if the operand has unknown bits in any of the lanes. `use` completes "The value ...".
void require_known(Warp& warp, Operand operand, const Instruction& instruction, LaneMask lanes, std::string_view use);
// Returns the fault for a use of an unknown value, or nothing if the fault is waived.
std::optional<KernelFault> unknown_use(Warp& warp, Mark mark, const Instruction& instruction, int lane,
                                       std::string_view use);

}  // namespace ulpscope::ptx
