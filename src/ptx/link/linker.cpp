#include "ptx/link/linker.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <set>
#include <vector>

#include "base/text.h"
#include "numeric/rounding.h"
#include "ptx/link/decoder.h"
#include "ptx/link/register_allocation.h"
#include "ptx/link/unset_registers.h"
#include "ptx/machine/special_registers.h"
#include "ptx/program/addresses.h"
#include "ptx/program/architecture.h"

namespace ulpscope::ptx {
namespace {

// The race detector keeps an instruction's index in 19 bits.
constexpr size_t kMostInstructions = 1 << 19;
constexpr int kDeepestCalls = 500;
constexpr int64_t kLargestGlobalVariable = int64_t{1} << 30;

// The widest access has 16 bytes.
int64_t reserve_bytes(int64_t& total, int64_t size) { return std::exchange(total, total + (size + 15) / 16 * 16); }

const Declaration& reserved_shared_memory() {
  static const Declaration kReserved = {"the reserved shared memory", Space::shared, &bits_type(8),
                                        kReservedSharedBytes};
  return kReserved;
}

void apply_waivers(Program& program, std::span<const Waiver> waivers) {
  for (const Waiver& waiver : waivers) {
    for (Instruction& instruction : program.code) {
      if (waiver.covers(*program.module, *instruction.statement))
        instruction.waived |= 1 << static_cast<int>(waiver.kind);
    }
  }
}

// A loop of atom.cas takes its first guess from a plain load, which may race harmlessly with other threads' exchanges.
// Sets Flag::seeds_exchange on what comes before an atom.cas, or before a call that leads to one, in the same function
// and with no barrier between.
void mark_exchange_seeds(Program& program) {
  // Callees come first, so a call finds its callee's answer here.
  std::vector<bool> exchanges(program.routines.size());
  Instruction* first = program.code.data();
  for (Instruction& instruction : program.code) {
    const bool is_call = instruction.has(Flag::calls);
    const bool is_barrier = instruction.flow == Flow::leaves && !is_call;
    if (is_barrier || first->routine != instruction.routine) first = &instruction;
    if (!instruction.has(Flag::compares) && !(is_call && exchanges[instruction.target])) continue;
    exchanges[instruction.routine] = true;
    for (; first != &instruction; ++first) first->set(Flag::seeds_exchange);
  }
}

// Finds the registers that a wgmma uses, and those that their bits are moved to. Sets Instruction::is_watched wherever
// another instruction uses one. It runs before the `count` registers are allocated.
std::vector<bool> watch_wgmma_registers(Program& program, size_t count) {
  std::vector<bool> watched(count);
  bool has_grown = false;
  const auto watch = [&](Operand operand) {
    has_grown = has_grown || !watched[operand.slot];
    watched[operand.slot] = true;
  };
  const auto has_watched = [&](const std::vector<Operand>& operands) {
    return std::ranges::any_of(operands, [&](Operand operand) { return watched[operand.slot]; });
  };
  for (const Instruction& instruction : program.code) {
    if (instruction.on_warpgroup == nullptr) continue;
    std::ranges::for_each(instruction.results, watch);
    const size_t known = std::min<size_t>(instruction.known_sources, instruction.sources.size());
    std::for_each(instruction.sources.begin() + static_cast<ptrdiff_t>(known), instruction.sources.end(), watch);
  }
  while (has_grown) {
    has_grown = false;
    for (Instruction& instruction : program.code) {
      if (instruction.on_warpgroup != nullptr) continue;
      if (instruction.moves_bits && has_watched(instruction.sources)) std::ranges::for_each(instruction.results, watch);
      instruction.is_watched = has_watched(instruction.sources) || has_watched(instruction.results);
    }
  }
  return watched;
}

}  // namespace

uint64_t literal_bits(const SyntaxTerm& term, const Type& type) {
  require(term.kind == SyntaxTerm::Kind::integer || term.kind == SyntaxTerm::Kind::f32 ||
              term.kind == SyntaxTerm::Kind::f64,
          "expected a register or a number.");
  const auto bits = static_cast<uint64_t>(term.value);
  const bool is_full_float = type.format == Format::f32 || type.format == Format::f64;
  if (term.kind == SyntaxTerm::Kind::integer) {
    if (type.kind == TypeKind::predicate) return bits != 0 ? 1 : 0;
    require(!is_full_float, "a whole number is no .{} operand. Write it with a point.", type.name);
    return bits & ones(type.bits);
  }
  const Format written = term.kind == SyntaxTerm::Kind::f32 ? Format::f32 : Format::f64;
  if (info(written).bits == type.bits && (is_full_float || type.kind == TypeKind::bits)) return bits;
  require(is_full_float, "this floating-point number is no .{} operand.", type.name);
  return encode(decode(bits, written), type.format);
}

Linker::Linker(Program& program, const LinkOptions& options) : program_(program), options_(options) {
  // No variable is near the null pointer.
  program_.variables.emplace_back();
  if (program.entry != nullptr) shared_layout_ = lay_out_shared(module(), *program.entry);
  program_.shared_bytes = shared_layout_.static_bytes;
  program_.dynamic_shared_offset = kReservedSharedBytes + shared_layout_.dynamic_offset;
}

const OpcodeForm& Linker::form(const std::string& opcode) {
  const auto found = forms_.find(opcode);
  return found != forms_.end() ? found->second : forms_.emplace(opcode, find_form(opcode)).first->second;
}

Operand Linker::new_register(int bits) { return {registers_++, static_cast<uint8_t>(bits)}; }

Operand Linker::constant(uint64_t value, int bits) {
  const auto [found, is_new] = constants_.try_emplace({value & ones(bits), bits});
  if (is_new) program_.constants.emplace_back(found->second = new_register(bits), found->first.first);
  return found->second;
}

std::optional<Operand> Linker::special_register(std::string_view name) {
  if (name == "%reserved_smem_offset_1") {
    // Cooperative groups keep the state of tiles of several warps there.
    const uint64_t address = address_of(reserved_shared_memory());
    program_.variables[address >> kWindowSlotBits].starts_as_zeros = true;
    return constant(address, 32);
  }
  const auto all = special_registers();
  const size_t index = std::ranges::find(all, name, &SpecialRegister::name) - all.begin();
  if (index == all.size()) return std::nullopt;
  for (const auto& [operand, known] : program_.specials) {
    if (known == index) return operand;
  }
  return program_.specials.emplace_back(new_register(all[index].bits), index).first;
}

Operand Linker::parameter(const Declaration& variable, int64_t offset, const Type& type, int bits) {
  offset += program_.variables[address_of(variable) >> kWindowSlotBits].offset;
  return program_.parameters.emplace_back(ParameterValue{new_register(bits), offset, &type}).operand;
}

int64_t Linker::shared_offset(const Declaration& variable) {
  if (&variable == &reserved_shared_memory()) return 0;
  if (variable.is_extern) return program_.dynamic_shared_offset;
  const auto found = shared_layout_.offsets.find(&variable);
  if (found != shared_layout_.offsets.end()) return kReservedSharedBytes + found->second;
  // Only a call through a pointer leads here, so its place does not matter as long as it is aligned.
  require(!dynamic_shared_, "{} is reached through a function pointer, beside dynamic shared memory.", variable.name);
  program_.shared_bytes = (program_.shared_bytes + 127) / 128 * 128;
  const int64_t offset = kReservedSharedBytes + reserve_bytes(program_.shared_bytes, variable.bytes());
  program_.dynamic_shared_offset = kReservedSharedBytes + program_.shared_bytes;
  return offset;
}

uint64_t Linker::add_windowed(const Declaration& variable) {
  const bool is_dynamic = variable.is_extern && variable.space == Space::shared;
  if (is_dynamic && dynamic_shared_) return *dynamic_shared_;
  require(variable.bytes() <= kLargestWindowed, "{} has {} bytes, more than any GPU has of .{} memory.", variable.name,
          variable.bytes(), space_name(variable.space));
  require(program_.variables.size() < kFirstLocalSlot, "the kernel uses more than {} variables.", kFirstLocalSlot - 1);
  Variable placed = {variable.name, variable.space, is_dynamic ? 0 : variable.bytes(), 0, is_dynamic};
  if (variable.space == Space::shared) placed.offset = shared_offset(variable);
  require(placed.offset <= kSharedAddressBits, "the kernel has more shared memory than any GPU.");
  if (variable.space == Space::parameter) placed.offset = reserve_bytes(program_.parameter_bytes, placed.size);
  program_.variables.push_back(placed);
  const uint64_t address =
      window_address(program_.variables.size() - 1) + (variable.space == Space::shared ? placed.offset : 0);
  if (is_dynamic) dynamic_shared_ = address;
  return address;
}

uint64_t Linker::address_of(const Declaration& variable) {
  if (const auto found = addresses_.find(&variable); found != addresses_.end()) return found->second;
  require(!variable.is_extern || variable.space == Space::shared, "{} is defined in another module.", variable.name);
  require(variable.space != Space::local && variable.space != Space::registers,
          "{} must be declared inside a function.", variable.name);
  if (variable.space != Space::global) {
    const uint64_t address = addresses_[&variable] = add_windowed(variable);
    std::vector<std::byte> initial = initial_bytes(variable);
    program_.variables[address >> kWindowSlotBits].initial = std::move(initial);
    return address;
  }
  require(variable.bytes() <= kLargestGlobalVariable, "{} is larger than 1 GiB.", variable.name);
  const auto listed = module().variable_index.find(variable.name);
  require(listed != module().variable_index.end(), "{} must be declared outside the function.", variable.name);
  // The slot is the same for every kernel of the module, so that pointers stay good from one launch to the next.
  const size_t slot = options_.first_slot + listed->second;
  addresses_[&variable] = global_address(slot);
  program_.globals[slot] = {.name = variable.name, .size = variable.bytes(), .initial = initial_bytes(variable)};
  return addresses_[&variable];
}

uint64_t Linker::add_local(const Declaration& variable) {
  require(variable.initial.empty(), "{} is in local memory, and cannot have initial values.", variable.name);
  const int64_t offset = reserve_bytes(program_.local_bytes, variable.bytes());
  require(program_.local_bytes <= kLargestWindowed && kFirstLocalSlot + program_.locals.size() < kWindowSlots,
          "the kernel needs more than the {} bytes of local memory that a thread can have.", kLargestWindowed);
  program_.locals.push_back({variable.name, Space::local, variable.bytes(), offset});
  return window_address(kFirstLocalSlot + program_.locals.size() - 1);
}

uint64_t Linker::initial_value(const SyntaxTerm& term, const Type& type) {
  if (term.kind == SyntaxTerm::Kind::byte_of) {
    const auto mask = static_cast<uint64_t>(term.value);
    return initial_value(term.items[0], bits_type(64)) >> std::countr_zero(mask) % 64 & 0xFF;
  }
  if (term.kind != SyntaxTerm::Kind::name) return literal_bits(term, type);
  if (const auto function = module().function_index.find(term.name); function != module().function_index.end()) {
    return function_address(function->second);
  }
  const auto found = module().variable_index.find(term.name);
  require(found != module().variable_index.end(), "{} is not declared.", term.name);
  const Declaration& target = module().variables[found->second];
  require(++depth_ < kDeepestCalls, "initial values refer to each other too deeply.");
  const uint64_t address = address_of(target);
  --depth_;
  return address + term.value + (term.generic && target.space != Space::global ? kWindow : 0);
}

std::vector<std::byte> Linker::initial_bytes(const Declaration& variable) {
  if (variable.initial.empty()) return {};
  require(variable.space != Space::shared, "{} is in shared memory, and cannot have initial values.", variable.name);
  const int size = variable.type->bytes();
  std::vector<std::byte> bytes(variable.bytes());
  for (const auto& [index, term] : variable.initial) {
    const uint64_t value = initial_value(term, *variable.type);
    std::memcpy(bytes.data() + index * size, &value, size);
  }
  return bytes;
}

const Signature* Linker::routine(const Function& function) {
  const auto at_this_level = routines_.find({&function, level_});
  const int level = level_ + (at_this_level != routines_.end() && !at_this_level->second ? 1 : 0);
  if (level >= kDeepestRecursion) return nullptr;
  const auto [found, is_new] = routines_.try_emplace({&function, level});
  if (!is_new) return &*found->second;
  require(++depth_ < kDeepestCalls, "calls are nested more than {} deep.", kDeepestCalls);
  const int callers_level = std::exchange(level_, level);
  found->second = FunctionDecoder(*this, function).decode();
  level_ = callers_level;
  --depth_;
  require(program_.code.size() <= kMostInstructions, "the kernel has more than {} instructions.", kMostInstructions);
  return &*found->second;
}

const std::vector<size_t>& Linker::indirect_callees() {
  if (indirect_callees_) return *indirect_callees_;
  std::set<size_t> callees;
  const auto consider = [&](const SyntaxTerm& term) {
    const auto found =
        module().function_index.find(term.kind == SyntaxTerm::Kind::byte_of ? term.items[0].name : term.name);
    if (found != module().function_index.end()) callees.insert(found->second);
  };
  for (const Declaration& variable : module().variables) {
    for (const auto& element : variable.initial) consider(element.second);
  }
  for (const Function& function : module().functions) {
    for (const Statement& statement : function.statements) {
      if (!statement.opcode.starts_with("call")) std::ranges::for_each(statement.operands, consider);
    }
  }
  return indirect_callees_.emplace(callees.begin(), callees.end());
}

Program link_program(std::shared_ptr<const Module> module, std::string_view entry, const LinkOptions& options) {
  const auto found = module->function_index.find(entry);
  const Function* function = found == module->function_index.end() ? nullptr : &module->functions[found->second];
  require(function != nullptr && function->is_entry && function->is_defined, "{} has no kernel {}.", module->name,
          quote(entry));
  LinkOptions chosen = options;
  if (chosen.unit == nullptr) chosen.unit = &architecture_of_target(module->target).unit();
  Program program = {.module = std::move(module), .entry = function};
  Linker linker(program, chosen);
  linker.routine(*function);
  program.uses_simd = options.uses_simd;
  mark_exchange_seeds(program);
  apply_waivers(program, options.waivers);
  allocate_registers(program, watch_wgmma_registers(program, linker.register_count()));
  find_unset_registers(program);
  program.orders_memory = std::ranges::any_of(program.code, [](const Instruction& instruction) {
    return instruction.has_any({Flag::acquire, Flag::release, Flag::acq_rel});
  });
  return program;
}

Program link_variable(std::shared_ptr<const Module> module, const Declaration& variable, const LinkOptions& options) {
  Program program = {.module = std::move(module)};
  Linker(program, options).address_of(variable);
  return program;
}

}  // namespace ulpscope::ptx
