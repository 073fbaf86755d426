// call. Arguments are copied into the callee's own registers and variables, and results back out of them.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/text.h"
#include "ptx/instructions/system_calls.h"
#include "ptx/link/decoder.h"
#include "ptx/machine/cluster.h"
#include "ptx/program/addresses.h"

namespace ulpscope::ptx {
namespace {

struct CallTerms {
  std::span<const SyntaxTerm> results;
  const SyntaxTerm* callee = nullptr;
  std::span<const SyntaxTerm> arguments;
};

CallTerms split_call(const FunctionDecoder& decoder) {
  std::span<const SyntaxTerm> terms = decoder.terms(1, 4);
  CallTerms call;
  if (terms[0].kind == SyntaxTerm::Kind::list) {
    call.results = terms[0].items;
    terms = terms.subspan(1);
  }
  require(!terms.empty() && terms[0].kind == SyntaxTerm::Kind::name, "the call names no function.");
  call.callee = terms.data();
  if (terms.size() > 1 && terms[1].kind == SyntaxTerm::Kind::list) call.arguments = terms[1].items;
  return call;
}

// Copies between two variables in local memory, which have the same size.
void copy_variable(Warp& warp, const Instruction& in, LaneMask lanes) {
  Block& block = warp.block();
  MarkOrigins& origins = warp.cluster().origins();
  const Region& to = block.memory().region_at(kWindow + warp.get(in.sources[0], 0));
  const Region& from = block.memory().region_at(kWindow + warp.get(in.sources[1], 0));
  while (lanes != 0) {
    const int count = std::countr_one(lanes >> first_lane(lanes));
    const size_t start = warp.thread(first_lane(lanes)) * from.size;
    const size_t size = count * from.size;
    lanes &= ~(ones(count) << first_lane(lanes));
    std::copy_n(from.data + start, size, to.data + start);
    if (from.states == nullptr) continue;
    std::copy_n(from.states + start, size, to.states + start);
    for (size_t byte = start; !origins.empty() && byte < start + size; ++byte) {
      if (!is_copy(from.states[byte])) continue;
      origins.of_copy(to.states + byte) = origins.of_copy(from.states + byte);
    }
  }
}

void emit_transfer(FunctionDecoder& decoder, const CallBinding& to, const CallBinding& from) {
  require(to.bytes == from.bytes, "the call passes {} bytes where {} are expected.", from.bytes, to.bytes);
  const auto address = [&](const CallBinding& binding) { return decoder.linker().constant(binding.address, 64); };
  const std::string type = to.bytes == 0 ? "pred" : fmt::format("b{}", 8 * to.bytes);
  if (to.is_register() && from.is_register()) return decoder.emit("mov." + type, {to.value}, {from.value});
  if (to.is_register()) return decoder.emit("ld.local." + type, {to.value}, {address(from)});
  if (from.is_register()) return decoder.emit("st.local." + type, {}, {address(to), from.value});
  decoder.emit("#copy", {}, {address(to), address(from)});
}

void enter_function(Warp& warp, const Instruction& in, LaneMask lanes) {
  const Program& program = warp.block().program();
  const Routine& callee = program.routines[in.target];
  warp.set_all(in.results[0], lanes, program.index_of(in) + 1);
  for (const size_t local : callee.locals) warp.block().memory().forget_local(local, warp.thread(0), lanes);
  warp.go(lanes, callee.start);
}

void emit_system_call(FunctionDecoder& decoder, const Function& function, const CallTerms& call) {
  const SystemCall* system = find_system_call(function.name);
  require(system != nullptr, "{} is called, but not defined here. Only printf and assert are provided.",
          quote(demangled(function.name)));
  require(call.arguments.size() == system->argument_bytes.size() && call.results.size() <= 1,
          "the call does not fit the parameters of {}.", function.name);
  std::vector<Operand> values;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const int bytes = system->argument_bytes[i];
    const CallBinding own = {.value = values.emplace_back(decoder.linker().new_register(8 * bytes)), .bytes = bytes};
    emit_transfer(decoder, own, decoder.binding(call.arguments[i], own, false));
  }
  const CallBinding result = {.value = decoder.linker().new_register(32), .bytes = 4};
  decoder.emit({.execute = system->execute, .results = {result.value}, .sources = values});
  for (const SyntaxTerm& term : call.results) emit_transfer(decoder, decoder.binding(term, result, true), result);
}

void emit_call(FunctionDecoder& decoder, const Function& function, const CallTerms& call) {
  if (!function.is_defined) return emit_system_call(decoder, function, call);
  require(!function.is_entry, "{} is a kernel, and cannot be called.", function.name);
  require(call.arguments.size() == function.parameters.size() && call.results.size() == function.results.size(),
          "{} takes {} arguments and gives {} results.", function.name, function.parameters.size(),
          function.results.size());
  const Signature* callee = decoder.linker().routine(function);
  if (callee == nullptr)
    return decoder.trap(fmt::format("recurses more than {} deep, which is not supported.", Linker::kDeepestRecursion));
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    emit_transfer(decoder, callee->parameters[i], decoder.binding(call.arguments[i], callee->parameters[i], false));
  }
  decoder.emit("#call", {decoder.linker().program().routines[callee->routine].return_address}, {}, callee->routine);
  for (size_t i = 0; i < call.results.size(); ++i) {
    emit_transfer(decoder, decoder.binding(call.results[i], callee->results[i], true), callee->results[i]);
  }
}

bool fits_call(const FunctionDecoder& decoder, const Function& function, const CallTerms& call) {
  const auto fit = [&](std::span<const SyntaxTerm> terms, const std::vector<std::string_view>& names) {
    return std::ranges::equal(terms, names, [&](const SyntaxTerm& term, std::string_view name) {
      const Declaration* given = decoder.declaration(term);
      return given == nullptr || given->bytes() == function.scopes[0].declarations.at(name).bytes();
    });
  };
  return function.is_defined && !function.is_entry && fit(call.arguments, function.parameters) &&
         fit(call.results, function.results);
}

void emit_indirect_call(FunctionDecoder& decoder, const CallTerms& call, uint32_t after) {
  Linker& linker = decoder.linker();
  const Operand pointer = decoder.source(*call.callee, bits_type(64));
  for (const size_t index : linker.indirect_callees()) {
    const Function& function = linker.module().functions[index];
    if (!fits_call(decoder, function, call)) continue;
    const Operand is_another = linker.new_register(1);
    const uint32_t next = decoder.new_label();
    decoder.emit("setp.ne.b64", {is_another}, {pointer, linker.constant(function_address(index), 64)});
    decoder.branch(next, is_another);
    emit_call(decoder, function, call);
    decoder.branch(after);
    decoder.place(next);
  }
  decoder.trap("calls through a pointer that is not that of a function with these parameters.");
}

void decode_call(FunctionDecoder& decoder, Instruction& /*in*/) {
  const CallTerms call = split_call(decoder);
  const uint32_t after = decoder.branch_on_guard();
  const Function* function = decoder.function_named(*call.callee);
  function != nullptr ? emit_call(decoder, *function, call) : emit_indirect_call(decoder, call, after);
  decoder.place(after);
}

constexpr auto kCallRows = std::to_array<Row>({
    {.pattern = "call uni?", .decode = decode_call},
    {.pattern = "#call",
     .execute = enter_function,
     .flow = Flow::leaves,
     .specialise = [](Instruction& in) { in.set(Flag::calls); }},
    {.pattern = "#copy", .execute = copy_variable},
});

}  // namespace

std::span<const Row> call_rows() { return kCallRows; }

}  // namespace ulpscope::ptx
