// The part of FunctionDecoder that turns names and numbers into operands.

#include <algorithm>
#include <charconv>

#include "ptx/link/decoder.h"
#include "ptx/program/addresses.h"

namespace ulpscope::ptx {
namespace {

void check_width(const SyntaxTerm& term, Operand operand, const Type& type, bool may_be_wider) {
  if (operand.bits == type.bits || (may_be_wider && operand.bits > type.bits)) return;
  const std::string found = operand.bits == 1 ? "is a predicate" : fmt::format("has {} bits", operand.bits);
  fail("{} {}, but the instruction takes a .{} there.", term.name, found, type.name);
}

const Type& type_of_code(char code, const Instruction& instruction) {
  switch (code) {
    case 'p': return bits_type(1);
    case 'u':
    case 'U': return bits_type(32);
    case 'l': return bits_type(64);
    case 'w': return bits_type(2 * instruction.type().bits);
    case 's':
    case 'S': return *instruction.types[1];
    case 'r': return *instruction.types[2];
    default: return instruction.type();
  }
}

}  // namespace

FunctionDecoder::Named FunctionDecoder::find(std::string_view name) const {
  const size_t first_digit = name.find_last_not_of("0123456789") + 1;
  for (int index = statement_->scope; index >= 0; index = function_.scopes[index].parent) {
    const LexicalScope& scope = function_.scopes[index];
    if (const auto found = scope.declarations.find(name); found != scope.declarations.end()) return {&found->second};
    for (size_t split = first_digit; split < name.size(); ++split) {
      const auto found = scope.numbered.find(name.substr(0, split));
      int64_t number = INT64_MAX;
      std::from_chars(name.data() + split, name.data() + name.size(), number);
      if (found != scope.numbered.end() && number < found->second.numbered) return {&found->second, number};
    }
  }
  const Module& module = linker_.module();
  const auto found = module.variable_index.find(name);
  return {found == module.variable_index.end() ? nullptr : &module.variables[found->second]};
}

std::optional<Operand> FunctionDecoder::find_register(std::string_view name) {
  const auto [declaration, number] = find(name);
  if (declaration == nullptr) return std::nullopt;
  if (!declaration->unsupported.empty()) fail("{} is a {}, which is not supported.", name, declaration->unsupported);
  if (declaration->space != Space::registers) return std::nullopt;
  require(declaration->type->bits <= 64, "{} has 128 bits, which only mov, ld and st take.", name);
  const auto [found, is_new] = registers_.try_emplace({declaration, number});
  if (is_new) found->second = linker_.new_register(declaration->type->bits);
  return found->second;
}

std::array<Operand, 2> FunctionDecoder::halves(const SyntaxTerm& term) {
  const auto [declaration, number] = find(term.name);
  require(declaration != nullptr && declaration->space == Space::registers && declaration->type->bits == 128,
          "{} is not declared as a .b128 register.", term.name);
  std::array<Operand, 2> both;
  for (int half = 0; half < 2; ++half) {
    const auto [found, is_new] = registers_.try_emplace({declaration, half == 0 ? number : ~number});
    if (is_new) found->second = linker_.new_register(64);
    both[half] = found->second;
  }
  return both;
}

const Function* FunctionDecoder::function_named(const SyntaxTerm& term) const {
  const Module& module = linker_.module();
  const auto found = module.function_index.find(term.name);
  const bool is_hidden = find(term.name).declaration != nullptr;
  return found == module.function_index.end() || is_hidden ? nullptr : &module.functions[found->second];
}

bool FunctionDecoder::is_predicate(const SyntaxTerm& term) const {
  const Declaration* found = declaration(term);
  return found != nullptr && found->type->kind == TypeKind::predicate;
}

bool FunctionDecoder::is_kernel_parameter(const Declaration& variable) const {
  return function_.is_entry && variable.space == Space::parameter &&
         std::ranges::count(function_.parameters, variable.name) > 0 &&
         &function_.scopes[0].declarations.at(variable.name) == &variable;
}

uint64_t FunctionDecoder::address_of(const Declaration& variable) {
  const auto own = function_.scopes[0].declarations.find(variable.name);
  const bool is_local =
      variable.space == Space::local || (variable.space == Space::parameter && !is_kernel_parameter(variable));
  if (!is_local) return linker_.address_of(variable);
  // Every call declares its arguments anew, so those of one name and size share their memory.
  const bool is_argument = variable.space == Space::parameter &&
                           (own == function_.scopes[0].declarations.end() || &own->second != &variable);
  const Declaration* key =
      is_argument ? arguments_.try_emplace({variable.name, variable.bytes()}, &variable).first->second : &variable;
  const auto [found, is_new] = locals_.try_emplace(key);
  if (!is_new) return found->second;
  if (variable.space == Space::local) routine().locals.push_back(linker_.program().locals.size());
  return found->second = linker_.add_local(variable);
}

CallBinding FunctionDecoder::bind(std::string_view name) {
  const Declaration* declaration = find(name).declaration;
  const std::optional<Operand> value = find_register(name);
  require(declaration != nullptr && (declaration->space == Space::parameter || (value && !function_.is_entry)),
          "{} is no .param variable.", name);
  if (value) return {.value = *value, .bytes = declaration->type->bytes()};
  return {.address = address_of(*declaration), .bytes = declaration->bytes()};
}

CallBinding FunctionDecoder::binding(const SyntaxTerm& term, const CallBinding& partner, bool is_result) {
  const Declaration* declaration = find(term.name).declaration;
  if (declaration != nullptr && declaration->space == Space::parameter) return bind(term.name);
  const int bits = partner.is_register() ? partner.value.bits : static_cast<int>(8 * partner.bytes);
  require(partner.is_register() || bits == 8 || bits == 16 || bits == 32 || bits == 64,
          "a parameter of {} bytes must be passed in a .param variable.", partner.bytes);
  const Type& type = bits_type(bits);
  return {.value = is_result ? result(term, type) : source(term, type), .bytes = partner.bytes};
}

Operand FunctionDecoder::source(const SyntaxTerm& term, const Type& type, bool may_be_wider) {
  if (term.kind != SyntaxTerm::Kind::name) return linker_.constant(literal_bits(term, type), type.bits);
  require(!term.negated || type.kind == TypeKind::predicate, "only a predicate can be negated.");
  std::optional<Operand> operand = find_register(term.name);
  if (!operand) {
    operand = linker_.special_register(term.name);
    may_be_wider = may_be_wider || (operand && type.bits >= 16);
  }
  if (operand) {
    require(term.value == 0, "only an address in brackets can add to the register {}.", term.name);
    check_width(term, *operand, type, may_be_wider);
    operand->negated = term.negated;
    return *operand;
  }
  const Function* function = function_named(term);
  const Declaration* variable = find(term.name).declaration;
  require(function != nullptr || variable != nullptr,
          "{} is not declared, and is no special register that is supported.", term.name);
  const uint64_t address = variable != nullptr ? address_of(*variable) + term.value
                                               : function_address(function - linker_.module().functions.data());
  require(address <= ones(type.bits), "the address of {} does not fit a .{}.", term.name, type.name);
  return linker_.constant(address, type.bits);
}

Operand FunctionDecoder::result(const SyntaxTerm& term, const Type& type, bool may_be_wider) {
  require(term.kind == SyntaxTerm::Kind::name && !term.negated && term.value == 0, "a result must go to a register.");
  if (term.name == "_") return linker_.new_register(type.bits);
  const std::optional<Operand> operand = find_register(term.name);
  require(operand.has_value(), "{} is not declared as a register.", term.name);
  check_width(term, *operand, type, may_be_wider);
  return *operand;
}

void FunctionDecoder::add_address(const SyntaxTerm& term, Space space, Instruction& instruction) {
  require(term.kind == SyntaxTerm::Kind::address && term.items.empty(), "expected an address, such as [%rd1+4].");
  instruction.displacements.at(instruction.sources.size()) = term.value;
  if (const std::optional<Operand> base = find_register(term.name)) {
    require(base->bits >= 32, "{} is too narrow for an address.", term.name);
    return instruction.sources.push_back(*base);
  }
  uint64_t address = 0;
  if (!term.name.empty()) {
    const Declaration* variable = find(term.name).declaration;
    require(variable != nullptr, "{} is not declared.", term.name);
    const bool is_local_parameter = space == Space::local && variable->space == Space::parameter;
    require(space == Space::generic || space == variable->space || is_local_parameter,
            "{} is in .{} memory, not in .{}.", term.name, space_name(variable->space), space_name(space));
    address = address_of(*variable) + (space == Space::generic && variable->space != Space::global ? kWindow : 0);
  }
  instruction.sources.push_back(linker_.constant(address, 64));
}

std::span<const SyntaxTerm> FunctionDecoder::elements(const SyntaxTerm& term, size_t count) {
  const auto items = term.kind == SyntaxTerm::Kind::vector ? std::span(term.items) : std::span(&term, 1);
  require(items.size() == count, "expected {} in braces, found {}.", count, items.size());
  return items;
}

const std::vector<SyntaxTerm>& FunctionDecoder::terms(size_t least, size_t most) const {
  const size_t count = terms().size();
  require(count >= least && count <= most, "{} takes {} operands, not {}.", statement_->opcode,
          count < least ? least : most, count);
  return terms();
}

void FunctionDecoder::read_operand(std::string_view code, const SyntaxTerm& term, bool is_result,
                                   Instruction& instruction) {
  if (code[0] == '@') return add_address(term, instruction.space, instruction);
  if (code.ends_with("|p") && term.kind == SyntaxTerm::Kind::pair) {
    read_operand(code.substr(0, 1), term.items[0], true, instruction);
    return read_operand("p", term.items[1], true, instruction);
  }
  if (code[0] == 'v' && has_modifier("b128")) {
    std::ranges::copy(halves(term), std::back_inserter(is_result ? instruction.results : instruction.sources));
    return;
  }
  const Type& type = type_of_code(code[0], instruction);
  const bool may_be_wider = code[0] == 'T' || code[0] == 'S' || code[0] == 'v';
  const bool is_vector = code[0] == 'v' || code[0] == 'x' || code[0] == 'U';
  for (const SyntaxTerm& item : is_vector ? elements(term, instruction.count) : std::span(&term, 1)) {
    if (is_result) {
      instruction.results.push_back(result(item, type, may_be_wider));
    } else {
      instruction.sources.push_back(source(item, type, may_be_wider));
    }
  }
}

void FunctionDecoder::read_operands(std::string_view signature, Instruction& instruction) {
  const std::vector<std::string_view> codes = split_at(signature, ' ');
  const size_t most = std::ranges::count_if(codes, [](std::string_view code) { return code != "=" && code != "c"; });
  const std::vector<SyntaxTerm>& given = terms(most - std::ranges::count(signature, '?'), most);
  bool is_result = true;
  size_t next = 0;
  for (const std::string_view code : codes) {
    if (code == "=") {
      is_result = false;
    } else if (code == "c") {
      if (carry_.bits == 0) carry_ = linker_.new_register(1);
      (is_result ? instruction.results : instruction.sources).push_back(carry_);
    } else if (next < given.size()) {
      read_operand(code, given[next++], is_result, instruction);
    }
  }
}

}  // namespace ulpscope::ptx
