#pragma once

// What the functions of one program share while they are decoded.

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "ptx/link/instruction_table.h"
#include "ptx/link/shared_layout.h"
#include "ptx/program/program.h"

namespace ulpscope::ptx {

// An error whose message has its line already.
class PlacedError : public Error {
 public:
  using Error::Error;
};

// A parameter or a result of a function: a register, or a variable in local memory.
struct CallBinding {
  Operand value;
  uint64_t address = 0;
  int64_t bytes = 0;

  bool is_register() const { return value.bits != 0; }
};

struct Signature {
  uint32_t routine = 0;
  std::vector<CallBinding> parameters;
  std::vector<CallBinding> results;
};

class Linker {
 public:
  static constexpr int kDeepestRecursion = 32;

  Linker(Program& program, const LinkOptions& options);

  Program& program() { return program_; }
  const Module& module() const { return *program_.module; }
  const LinkOptions& options() const { return options_; }
  const OpcodeForm& form(const std::string& opcode);

  Operand new_register(int bits);
  Operand constant(uint64_t value, int bits);
  std::optional<Operand> special_register(std::string_view name);
  // A part of one of the kernel's parameters, extended to `bits`.
  Operand parameter(const Declaration& variable, int64_t offset, const Type& type, int bits);
  size_t register_count() const { return registers_; }

  // Returns the address of a variable that threads share, which is any that is not in local memory.
  uint64_t address_of(const Declaration& variable);
  uint64_t add_local(const Declaration& variable);

  // Decodes the function on first use. Returns null if it would be too deep in a recursion.
  const Signature* routine(const Function& function);
  // The functions whose addresses the module takes.
  const std::vector<size_t>& indirect_callees();

 private:
  uint64_t add_windowed(const Declaration& variable);
  int64_t shared_offset(const Declaration& variable);
  std::vector<std::byte> initial_bytes(const Declaration& variable);
  uint64_t initial_value(const SyntaxTerm& term, const Type& type);

  Program& program_;
  LinkOptions options_;
  SharedLayout shared_layout_;
  std::map<std::string, OpcodeForm> forms_;
  uint32_t registers_ = 0;
  std::map<std::pair<uint64_t, int>, Operand> constants_;
  std::map<const Declaration*, uint64_t> addresses_;
  std::optional<uint64_t> dynamic_shared_;
  // The signatures, keyed by function and level of recursion. One is unset while its function is being decoded.
  std::map<std::pair<const Function*, int>, std::optional<Signature>> routines_;
  int level_ = 0;
  int depth_ = 0;
  std::optional<std::vector<size_t>> indirect_callees_;
};

// The bits of a number as an operand of a type.
uint64_t literal_bits(const SyntaxTerm& term, const Type& type);

}  // namespace ulpscope::ptx
