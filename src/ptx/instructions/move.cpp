// mov, and the conversions of addresses.

#include <fmt/core.h>

#include <array>
#include <bit>

#include "ptx/link/decoder.h"
#include "ptx/machine/block.h"
#include "ptx/program/addresses.h"

namespace ulpscope::ptx {
namespace {

uint64_t pack_parts(const Instruction& in, Lane& x) {
  const int bits = in.types[1]->bits;
  return ((x.d << bits | x.c) << bits | x.b) << bits | x.a;
}

// Time is the count of the block's instructions, so that a loop that waits for it ends.
void read_clock(Warp& warp, const Instruction& in, LaneMask lanes) {
  warp.set_all(in.results[0], lanes, warp.block().steps());
}

const Type& type_of_parts(const SyntaxTerm& vector, const Type& type) {
  const int count = static_cast<int>(vector.items.size());
  require(type.kind == TypeKind::bits && (count == 1 || count == 2 || count == 4) && type.bits >= 8 * count,
          "a .{} cannot be made of {} parts.", type.name, count);
  return bits_type(type.bits / count);
}

// A .b128 register is held as two of 64 bits.
void decode_wide_move(FunctionDecoder& decoder, Instruction& /*in*/) {
  const std::vector<SyntaxTerm>& terms = decoder.terms(2, 2);
  const auto halves = [&](const SyntaxTerm& term, bool is_result) -> std::array<Operand, 2> {
    if (term.kind != SyntaxTerm::Kind::vector) return decoder.halves(term);
    const std::span<const SyntaxTerm> items = FunctionDecoder::elements(term, 2);
    const Type& half = bits_type(64);
    if (is_result) return {decoder.result(items[0], half), decoder.result(items[1], half)};
    return {decoder.source(items[0], half), decoder.source(items[1], half)};
  };
  const std::array to = halves(terms[0], true);
  const std::array from = halves(terms[1], false);
  for (size_t i = 0; i < to.size(); ++i) decoder.emit("mov.b64", {to[i]}, {from[i]});
}

void decode_alloca(FunctionDecoder& decoder, Instruction& /*in*/) {
  const std::vector<SyntaxTerm>& terms = decoder.terms(2, 3);
  const int64_t alignment = terms.size() > 2 ? terms[2].value : 8;
  require(std::has_single_bit(static_cast<uint64_t>(alignment)), "the alignment must be a power of two.");
  const Operand top = decoder.stack_pointer();
  decoder.emit("sub.s64", {top}, {top, decoder.source(terms[1], bits_type(64))});
  decoder.emit("and.b64", {top}, {top, decoder.linker().constant(-alignment, 64)});
  decoder.emit("mov.b64", {decoder.result(terms[0], bits_type(64))}, {top});
}

void decode_move(FunctionDecoder& decoder, Instruction& in) {
  const SyntaxTerm& to = decoder.terms(2, 2)[0];
  const SyntaxTerm& from = decoder.terms()[1];
  const Type& type = in.type();
  if (to.kind == SyntaxTerm::Kind::vector) {
    const Type& part = type_of_parts(to, type);
    const Operand packed = decoder.source(from, type);
    for (size_t i = 0; i < to.items.size(); ++i) {
      decoder.emit(fmt::format("#part.{}.{}", part.name, type.name), {decoder.result(to.items[i], part)},
                   {packed, decoder.linker().constant(i * part.bits, 32)});
    }
  } else if (from.kind == SyntaxTerm::Kind::vector) {
    const Type& part = type_of_parts(from, type);
    std::vector<Operand> parts;
    parts.reserve(from.items.size());
    for (const SyntaxTerm& item : from.items) parts.push_back(decoder.source(item, part));
    decoder.emit(
        parts.size() == 1 ? decoder.opcode() : fmt::format("#pack{}.{}.{}", parts.size(), type.name, part.name),
        {decoder.result(to, type)}, parts);
  } else if (from.name == "%clock" || from.name == "%clock64" || from.name == "%globaltimer") {
    decoder.emit("#clock", {decoder.result(to, type)}, {});
  } else {
    decoder.emit(decoder.opcode(), {decoder.result(to, type)}, {decoder.source(from, type)});
  }
}

void decode_address_conversion(FunctionDecoder& decoder, Instruction& in) {
  if (in.space == Space::global) return decoder.emit("mov.b64", in.results, in.sources);
  const bool is_from_generic = in.choices[0] == 0;
  decoder.emit(is_from_generic ? "sub.s64" : "add.s64", in.results,
               {in.sources[0], decoder.linker().constant(kWindow, 64)});
}

void test_space(Warp& warp, const Instruction& in, LaneMask lanes) {
  for (const int lane : EachLane{lanes}) {
    const Region& region = warp.block().memory().region_at(warp.get(in.sources[0], lane));
    const bool is_there = region.space == in.space && (region.owner == nullptr || in.has(Flag::shared_cluster));
    warp.set(in.results[0], lane, is_there ? 1 : 0);
  }
}

constexpr auto kMoveRows = std::to_array<Row>({
    moving({.pattern = "mov pred|SCALAR",
            .compute = [](const Instruction&, Lane& x) { return x.a; },
            .decode = decode_move}),
    {.pattern = "mov b128", .decode = decode_wide_move},
    {.pattern = "alloca u64", .decode = decode_alloca},
    {.pattern = "stacksave u64",
     .operands = "t =",
     .decode = [](FunctionDecoder& decoder,
                  Instruction& in) { decoder.emit("mov.b64", in.results, {decoder.stack_pointer()}); }},
    {.pattern = "stackrestore u64",
     .operands = "= t",
     .decode = [](FunctionDecoder& decoder,
                  Instruction& in) { decoder.emit("mov.b64", {decoder.stack_pointer()}, in.sources); }},
    moving({"#pack2|#pack4 BITS b8|b16|b32", "", pack_parts}),
    moving({"#part b8|BITS BITS", "", [](const Instruction&, Lane& x) { return x.a >> x.b; }}),
    {.pattern = "#clock", .execute = read_clock},
    {.pattern = "cvta <to>? SPACE|local|const|param u64", .operands = "t = t", .decode = decode_address_conversion},
    {.pattern = "isspacep SPACE|local|const|param", .operands = "p = l", .execute = test_space},
});

}  // namespace

std::span<const Row> move_rows() { return kMoveRows; }

}  // namespace ulpscope::ptx
