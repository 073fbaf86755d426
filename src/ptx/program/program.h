#pragma once

// One kernel with the functions that it calls, ready to run.

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "numeric/mma/units.h"
#include "ptx/program/instruction.h"
#include "ptx/program/matrix_form.h"
#include "ptx/syntax/module.h"

namespace ulpscope::ptx {

struct Variable {
  std::string_view name;
  Space space = Space::global;
  int64_t size = 0;
  // Where it starts in a block's shared memory, in a thread's local memory, or among the kernel's parameters.
  int64_t offset = 0;
  // Whether it is the dynamic shared memory, whose size the launch gives.
  bool is_dynamic = false;
  // Whether it is shared memory that kernels may read without writing it first.
  bool starts_as_zeros = false;
  // The initial bytes of a global or constant variable. Any bytes beyond these are zeros.
  std::vector<std::byte> initial;
};

// A function's registers and variables have fixed places, since a recursive one is decoded anew for each level.
struct Routine {
  const Function* function = nullptr;
  uint32_t start = 0;
  // The register that holds where to return to. The kernel itself has none.
  Operand return_address;
  // The indices of its .local variables.
  std::vector<size_t> locals;
};

// A part of a kernel parameter, which is held in a register as a constant.
struct ParameterValue {
  Operand operand;
  // The byte offset among the kernel's parameters.
  int64_t offset = 0;
  const Type* type = nullptr;
};

struct Program {
  std::shared_ptr<const Module> module;
  const Function* entry = nullptr;
  // Callees come before their callers, and the blocks of a function in the order in which divergent lanes should run.
  std::vector<Instruction> code;
  // The first routine is the kernel.
  std::vector<Routine> routines;
  std::vector<MatrixForm> matrix_forms;
  std::vector<std::string> trap_messages;
  // Whether it has a fence, an acquire or a release. Without one, no block can pass plain data to another.
  bool orders_memory = false;
  // If false, it runs on the plain twin of every fast path.
  bool uses_simd = true;
  // Whether it has a wgmma or a bulk copy, which reach shared memory through the asynchronous proxy.
  bool uses_async_proxy = false;

  // The variables, indexed by slot (addresses.h). Shared and constant variables and the kernel's parameters count from
  // slot 0, and locals from kFirstLocalSlot.
  std::vector<Variable> variables;
  std::vector<Variable> locals;
  // The global variables, keyed by their slots in global memory.
  std::map<size_t, Variable> globals;
  int64_t parameter_bytes = 0;
  int64_t shared_bytes = 0;
  // Where the shared memory starts whose size the launch gives.
  int64_t dynamic_shared_offset = 0;
  int64_t local_bytes = 0;

  uint32_t register_bytes = 0;
  // A warp's registers start with those that might be read before they are written. These runs say what they hold.
  struct RegisterFill {
    uint32_t words;
    uint32_t value;
  };
  std::vector<RegisterFill> register_fills;
  // A register that some path reads before it is set, with the instruction that reads it there.
  struct UnsetRegister {
    Operand operand;
    uint32_t reader;
  };
  std::vector<UnsetRegister> unset_registers;
  std::vector<std::pair<Operand, uint64_t>> constants;
  std::vector<ParameterValue> parameters;
  // The special registers that the code reads, each with its index in special_registers().
  std::vector<std::pair<Operand, size_t>> specials;

  uint32_t index_of(const Instruction& instruction) const { return &instruction - code.data(); }
  std::string place_of(const Instruction& instruction) const { return module->place_of(*instruction.statement); }
};

struct LinkOptions {
  // The unit that runs mma and wmma. If it is null, the module's target decides.
  const MatrixUnit* unit = nullptr;
  // If false, every instruction runs its plain scalar twin.
  bool uses_simd = true;
  // The slot in global memory of the module's first variable. The others follow it.
  size_t first_slot = 1;
  std::span<const Waiver> waivers;
};

// Decodes the kernel and all that it can reach. Whatever cannot be run is refused here, with its line.
Program link_program(std::shared_ptr<const Module> module, std::string_view entry, const LinkOptions& options = {});

// A program with no code, which has one of the module's variables and those that its initial value refers to.
Program link_variable(std::shared_ptr<const Module> module, const Declaration& variable, const LinkOptions& options);

}  // namespace ulpscope::ptx
