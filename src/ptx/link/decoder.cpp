#include "ptx/link/decoder.h"

#include <algorithm>

#include "ptx/link/block_order.h"
#include "ptx/program/architecture.h"
#include "ptx/simd/lane_kernels.h"

namespace ulpscope::ptx {
namespace {

// Eight times what a GPU gives a thread unless the host asks for more.
constexpr int64_t kAllocaBytes = 8192;

// A lane kernel takes its operands as the opcode has them, but min and max may be given a third, and cvt wider
// registers.
bool fits_lane_kernel(std::string_view opcode, const Instruction& instruction) {
  if (instruction.results.size() != 1 || std::ranges::any_of(instruction.sources, &Operand::negated)) return false;
  if (instruction.sources.size() == 3 && (opcode.starts_with("min.") || opcode.starts_with("max."))) return false;
  return !opcode.starts_with("cvt.") || (instruction.results[0].bits == instruction.type().bits &&
                                         instruction.sources[0].is_wide() == (instruction.types[1]->bits == 64));
}

}  // namespace

Signature FunctionDecoder::decode() {
  const Module& module = linker_.module();
  routine_ = linker_.program().routines.size();
  linker_.program().routines.push_back({.function = &function_});
  positions_.resize(function_.statements.size() + 1);
  // A function may run off its end. No message names the line of what is added there.
  static const Statement kNowhere;
  statement_ = &kNowhere;
  Signature signature = {.routine = routine_};
  int line = function_.line;
  try {
    require(function_.unsupported.empty(), "{} is not supported.", function_.unsupported);
    if (!function_.is_entry) routine().return_address = linker_.new_register(32);
    for (const std::string_view name : function_.parameters) signature.parameters.push_back(bind(name));
    for (const std::string_view name : function_.results) signature.results.push_back(bind(name));
    open_stack();
    for (size_t i = 0; i < function_.statements.size(); ++i) {
      statement_ = &function_.statements[i];
      line = statement_->line;
      place(i);
      decode_statement();
    }
  } catch (const PlacedError&) {
    throw;
  } catch (const Error& error) {
    const std::string where =
        statement_ == &kNowhere ? fmt::format("{}:{}", module.name, line) : module.place_of(*statement_);
    throw PlacedError(fmt::format("{}: {}", where, error.what()));
  }
  finish();
  return signature;
}

// Each function has a stack of its own, which is empty whenever the function is entered.
void FunctionDecoder::open_stack() {
  const auto uses_stack = [](const Statement& one) {
    return one.opcode.starts_with("alloca") || one.opcode.starts_with("stack");
  };
  if (std::ranges::none_of(function_.statements, uses_stack)) return;
  static const Declaration kStack = {"the stack of alloca", Space::local, &bits_type(8), kAllocaBytes};
  stack_pointer_ = linker_.new_register(64);
  emit("mov.b64", {stack_pointer_}, {linker_.constant(address_of(kStack) + kAllocaBytes, 64)});
}

bool FunctionDecoder::has_modifier(std::string_view modifier) const {
  return std::ranges::count(split_at(opcode(), '.'), modifier) > 0;
}

void FunctionDecoder::use_async_proxy() {
  const MatrixUnit& unit = *linker_.options().unit;
  require(architecture_of(&unit).has_clusters(), "{} needs Hopper or later, and the unit is {}.", opcode(), unit.name);
  linker_.program().uses_async_proxy = true;
}

void FunctionDecoder::decode_statement() {
  const OpcodeForm& form = linker_.form(statement_->opcode);
  guard_ = statement_->guard ? source(*statement_->guard, bits_type(1)) : Operand();
  Instruction instruction = form.instruction;
  if (!form.row->operands.empty()) read_operands(form.row->operands, instruction);
  if (form.row->decode != nullptr) return form.row->decode(*this, instruction);
  emit(std::move(instruction));
}

void FunctionDecoder::finish() {
  place(function_.statements.size());
  guard_ = {};
  if (function_.is_entry) {
    emit("exit", {}, {});
  } else {
    emit("#return", {}, {routine().return_address});
  }
  for (Instruction& instruction : code_) {
    if (instruction.flow == Flow::branch) instruction.target = positions_[instruction.target];
  }
  std::vector<Instruction>& all = linker_.program().code;
  routine().start = all.size();
  append_in_convergence_order(std::move(code_), all);
}

void FunctionDecoder::append(const std::string& opcode, Instruction instruction) {
  instruction.guard = guard_;
  instruction.statement = statement_;
  instruction.routine = routine_;
  if (linker_.options().uses_simd && instruction.compute != nullptr && fits_lane_kernel(opcode, instruction)) {
    const auto found = lane_kernels().find(opcode);
    if (found != lane_kernels().end()) instruction.kernel = found->second;
  }
  code_.push_back(std::move(instruction));
}

void FunctionDecoder::emit(Instruction instruction) { append(statement_->opcode, std::move(instruction)); }

void FunctionDecoder::emit(const std::string& opcode, std::vector<Operand> results, std::vector<Operand> sources,
                           uint32_t target) {
  Instruction instruction = linker_.form(opcode).instruction;
  instruction.results = std::move(results);
  instruction.sources = std::move(sources);
  instruction.target = target;
  append(opcode, std::move(instruction));
}

void FunctionDecoder::branch(uint32_t label, Operand condition) {
  emit("bra", {}, {}, label);
  code_.back().guard = condition;
}

uint32_t FunctionDecoder::branch_on_guard() {
  const uint32_t label = new_label();
  Operand skips = std::exchange(guard_, {});
  skips.negated = !skips.negated;
  if (skips.bits != 0) branch(label, skips);
  return label;
}

void FunctionDecoder::trap(std::string message) {
  std::vector<std::string>& messages = linker_.program().trap_messages;
  messages.push_back(std::move(message));
  emit("#trap", {}, {}, messages.size() - 1);
}

uint32_t FunctionDecoder::new_label() {
  positions_.push_back(0);
  return positions_.size() - 1;
}

uint32_t FunctionDecoder::label(const SyntaxTerm& term) {
  for (int scope = statement_->scope; scope >= 0; scope = function_.scopes[scope].parent) {
    const auto& labels = function_.scopes[scope].labels;
    if (const auto found = labels.find(term.name); found != labels.end()) return found->second;
  }
  fail("there is no label {} here.", term.name);
}

std::vector<uint32_t> FunctionDecoder::labels_of_table(const SyntaxTerm& term) {
  for (int scope = statement_->scope; scope >= 0; scope = function_.scopes[scope].parent) {
    const auto& tables = function_.scopes[scope].branch_targets;
    const auto found = tables.find(term.name);
    if (found == tables.end()) continue;
    std::vector<uint32_t> labels(found->second.size());
    std::ranges::transform(found->second, labels.begin(), [&](const SyntaxTerm& name) { return label(name); });
    return labels;
  }
  fail("there are no .branchtargets {} here.", term.name);
}

}  // namespace ulpscope::ptx
