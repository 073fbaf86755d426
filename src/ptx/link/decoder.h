#pragma once

// Turns the statements of one function into instructions.

#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ptx/link/linker.h"

namespace ulpscope::ptx {

class FunctionDecoder {
 public:
  FunctionDecoder(Linker& linker, const Function& function) : linker_(linker), function_(function) {}

  // Appends the function to the program.
  Signature decode();

  // The rest is for Row::decode, and concerns the current statement.

  Linker& linker() { return linker_; }
  Routine& routine() { return linker_.program().routines[routine_]; }
  const std::string& opcode() const { return statement_->opcode; }
  const std::vector<SyntaxTerm>& terms() const { return statement_->operands; }
  bool has_modifier(std::string_view modifier) const;
  // Records that the program uses the asynchronous proxy, and refuses a unit that is older than Hopper.
  void use_async_proxy();
  // Returns the statement's operands, and throws unless there are from `least` to `most` of them.
  const std::vector<SyntaxTerm>& terms(size_t least, size_t most) const;
  // Reads the statement's operands by a signature in the notation of Row::operands.
  void read_operands(std::string_view signature, Instruction& instruction);

  Operand source(const SyntaxTerm& term, const Type& type, bool may_be_wider = false);
  Operand result(const SyntaxTerm& term, const Type& type, bool may_be_wider = false);
  // The lower and the upper half of a .b128 register.
  std::array<Operand, 2> halves(const SyntaxTerm& term);
  // The local address below which the function's next alloca goes.
  Operand stack_pointer() const { return stack_pointer_; }
  void add_address(const SyntaxTerm& term, Space space, Instruction& instruction);
  // Returns the items of a vector, which must number `count`. A single item needs no braces.
  static std::span<const SyntaxTerm> elements(const SyntaxTerm& term, size_t count);
  // Returns the caller's argument or result that goes with the callee's `partner`.
  CallBinding binding(const SyntaxTerm& term, const CallBinding& partner, bool is_result);
  // Returns the declaration of a name, or null if there is none.
  const Declaration* declaration(const SyntaxTerm& term) const { return find(term.name).declaration; }
  bool is_predicate(const SyntaxTerm& term) const;
  bool is_kernel_parameter(const Declaration& variable) const;
  // Returns null if the name is not that of a function.
  const Function* function_named(const SyntaxTerm& term) const;

  uint32_t label(const SyntaxTerm& term);
  std::vector<uint32_t> labels_of_table(const SyntaxTerm& term);
  uint32_t new_label();
  void place(uint32_t label) { positions_[label] = code_.size(); }

  // Each emitted instruction has the statement's guard. This function emits a branch on the guard instead, which skips
  // to the label that it returns, and leaves the later instructions unguarded.
  uint32_t branch_on_guard();
  void emit(Instruction instruction);
  // Names that start with # are those of instructions that PTX has no name for.
  void emit(const std::string& opcode, std::vector<Operand> results, std::vector<Operand> sources, uint32_t target = 0);
  void branch(uint32_t label, Operand condition = {});
  // `message` follows the name of the thread that gets there.
  void trap(std::string message);

 private:
  struct Named {
    const Declaration* declaration = nullptr;
    int64_t number = 0;
  };

  Named find(std::string_view name) const;
  std::optional<Operand> find_register(std::string_view name);
  uint64_t address_of(const Declaration& variable);
  CallBinding bind(std::string_view name);
  void read_operand(std::string_view code, const SyntaxTerm& term, bool is_result, Instruction& instruction);
  void open_stack();
  void decode_statement();
  void append(const std::string& opcode, Instruction instruction);
  void finish();

  Linker& linker_;
  const Function& function_;
  uint32_t routine_ = 0;
  const Statement* statement_ = nullptr;
  Operand guard_;
  Operand carry_;
  Operand stack_pointer_;
  std::vector<Instruction> code_;
  // The position in code_ of each label. The first labels stand for the function's statements.
  std::vector<uint32_t> positions_;
  std::map<std::pair<const Declaration*, int64_t>, Operand> registers_;
  std::map<const Declaration*, uint64_t> locals_;
  std::map<std::pair<std::string_view, int64_t>, const Declaration*> arguments_;
};

}  // namespace ulpscope::ptx
