#pragma once

// The kinds of fault, and how a user waives one that is known.

#include <cstdint>
#include <string>
#include <string_view>

#include "ptx/syntax/module.h"

namespace ulpscope::ptx {

// A run can go on after the first three, so only those can be waived.
enum class FaultKind : uint8_t {
  race,
  unwritten_read,
  out_of_bounds,
  misaligned,
  unwritten_output,
  barrier,
  step_limit,
  trap,
};

// Returns the word that KernelFault::kind() has for this kind of fault.
std::string fault_word(FaultKind kind);

struct Waiver {
  FaultKind kind;
  // The file name without its folder, as faults give it.
  std::string file;
  int line = 0;

  // The line may be that of the source, that of the call that it is inlined at, or that of the PTX.
  bool covers(const Module& module, const Statement& statement) const;
  std::string text() const;
};

// Takes text such as "race@softmax.cu:12".
Waiver parse_waiver(std::string_view text);

}  // namespace ulpscope::ptx
