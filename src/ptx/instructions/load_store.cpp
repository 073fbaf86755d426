// ld and st.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/bytes.h"
#include "ptx/link/decoder.h"
#include "ptx/machine/access.h"

namespace ulpscope::ptx {
namespace {

// Loads one element of each lane's vector, which lies `skip` bytes into it.
template <typename Element, typename Register>
void load_element(const Access& access, size_t skip, Register* __restrict values) {
  const std::byte* data = access.region().data + skip;
  const uint32_t* offsets = access.offsets();
  if (access.is_uniform()) {
    std::fill_n(values, kWarpSize, load_unaligned<Element>(data + offsets[0]));
  } else {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): ld.s8 extends the sign.
    for_lanes(access.lanes(), [&](int lane) { values[lane] = load_unaligned<Element>(data + offsets[lane]); });
  }
}

using Quads = std::array<uint32_t, size_t{4} * kWarpSize>;

bool are_four_words(std::span<const Operand> operands) {
  return operands.size() == 4 && std::ranges::none_of(operands, &Operand::is_wide);
}

std::array<uint32_t*, 4> four_registers(const Warp& warp, std::span<const Operand> operands) {
  return {warp.values(operands[0]), warp.values(operands[1]), warp.values(operands[2]), warp.values(operands[3])};
}

template <typename Element>
void load_elements(Warp& warp, const Instruction& in, const Access& access) {
  if (sizeof(Element) == 4 && access.lanes() == kAllLanes && are_four_words(in.results)) {
    alignas(64) Quads quads;
    for_lanes(kAllLanes, [&](int lane) { std::memcpy(&quads[size_t{4} * lane], access.data(lane), 16); });
    return warp.tools().split_quads(quads.data(), four_registers(warp, in.results).data());
  }
  for (size_t i = 0; i < in.results.size(); ++i) {
    const Operand result = in.results[i];
    if (access.is_dense() && in.count == 1 && sizeof(Element) >= 4 && result.bits == 8 * sizeof(Element)) {
      std::memcpy(warp.values<void>(result), access.data(0), kWarpSize * sizeof(Element));
    } else if (sizeof(Element) == 4 && result.bits == 32 && access.can_gather() && !access.is_uniform()) {
      const auto skip = static_cast<uint32_t>(i * sizeof(Element));
      warp.tools().gather(access.region().data + skip, access.extent() - skip, access.offsets(), warp.values(result));
    } else if (result.is_wide()) {
      load_element<Element>(access, i * sizeof(Element), warp.values<uint64_t>(result));
    } else {
      load_element<Element>(access, i * sizeof(Element), warp.values(result));
    }
    if (!std::is_signed_v<Element> || result.bits >= 32) continue;
    for (const int lane : EachLane{access.lanes()}) warp.set(result, lane, warp.get(result, lane));
  }
}

template <typename Element>
void load(Warp& warp, const Instruction& in, LaneMask lanes) {
  const auto size = static_cast<uint32_t>(sizeof(Element) * in.count);
  for_each_access(warp, in, {Use::reads, in.space, size}, lanes, [&](const Access& access) {
    const LaneMask unknown = access.note_read();
    load_elements<Element>(warp, in, access);
    for (const Operand result : in.results) warp.clear_marks(result, access.lanes());
    for (const int lane : EachLane{unknown}) {
      const Mark mark = access.mark(lane);
      for (int i = 0; i < in.count; ++i)
        warp.set_mark(in.results[i], lane, mark.part(i * sizeof(Element), sizeof(Element)));
    }
  });
}

[[gnu::noinline]] void load_shared_words_afresh(Warp& warp, const Instruction& in) {
  if (!warp.cluster().async().has_operations()) {
    find_word_pattern(warp, in);
    if (try_to_load_shared_words(warp, in)) return warp.clear_marks(in.results[0], kAllLanes);
  }
  load<uint32_t>(warp, in, kAllLanes);
}

void load_shared_words(Warp& warp, const Instruction& in, LaneMask lanes) {
  if (lanes != kAllLanes) return load<uint32_t>(warp, in, lanes);
  if (!try_to_load_shared_words(warp, in)) return load_shared_words_afresh(warp, in);
  warp.clear_marks(in.results[0], lanes);
}

// The store functions return the lanes that changed what was in memory.
template <typename Element, typename Register>
LaneMask store_element(const Access& access, size_t skip, const Register* values) {
  std::byte* data = access.region().data + skip;
  const uint32_t* offsets = access.offsets();
  LaneMask changed = 0;
  for (const int lane : EachLane{access.lanes()}) {
    const auto value = static_cast<Element>(values[lane]);
    changed |= static_cast<LaneMask>(load_unaligned<Element>(data + offsets[lane]) != value) << lane;
    std::memcpy(data + offsets[lane], &value, sizeof(Element));
  }
  return changed;
}

LaneMask store_quads(const Warp& warp, const Access& access, std::span<const Operand> values) {
  alignas(64) Quads quads;
  warp.tools().join_quads(four_registers(warp, values).data(), quads.data());
  std::byte* const data = access.region().data;
  const uint32_t* const offsets = access.offsets();
  LaneMask changed = 0;
  for_lanes(access.lanes(), [&](int lane) {
    const auto quad = load_unaligned<unsigned __int128>(&quads[size_t{4} * lane]);
    changed |= static_cast<LaneMask>(load_unaligned<unsigned __int128>(data + offsets[lane]) != quad) << lane;
    std::memcpy(data + offsets[lane], &quad, sizeof(quad));
  });
  return changed;
}

template <typename Element>
LaneMask store_elements(const Warp& warp, const Access& access, std::span<const Operand> values) {
  if (sizeof(Element) == 4 && std::ranges::none_of(values, &Operand::is_wide)) {
    if (values.size() == 1 && access.is_dense()) return warp.tools().replace(access.data(0), warp.values(values[0]));
    if (values.size() == 4) return store_quads(warp, access, values);
  }
  LaneMask changed = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    changed |= values[i].is_wide()
                   ? store_element<Element>(access, i * sizeof(Element), warp.values<uint64_t>(values[i]))
                   : store_element<Element>(access, i * sizeof(Element), warp.values(values[i]));
  }
  return changed;
}

template <typename Element>
void store(Warp& warp, const Instruction& in, LaneMask lanes) {
  const auto size = static_cast<uint32_t>(sizeof(Element) * in.count);
  const std::span<const Operand> values = std::span(in.sources).subspan(1, in.count);
  for_each_access(warp, in, {Use::writes, in.space, size}, lanes, [&](const Access& access) {
    access.note_write(access.lanes() & ~store_elements<Element>(warp, access, values));
    LaneMask marked = 0;
    for (const Operand value : values) marked |= warp.marked_lanes(value) & access.lanes();
    for (const int lane : EachLane{marked}) {
      Mark mark;
      for (int i = 0; i < in.count; ++i)
        mark.add(warp.mark_of(values[i], lane).part(0, sizeof(Element)), i * sizeof(Element));
      access.write_mark(lane, mark);
    }
  });
}

// Returns the base-2 logarithm of an element's bytes. It first turns a .b128 into a vector of two .b64.
int size_class(Instruction& in) {
  if (in.type().bits == 128) {
    require(in.count == 1, "a vector of .b128 values is not supported.");
    in.types[0] = &bits_type(64);
    in.count = 2;
  }
  require(in.type().bytes() * in.count <= 32, "an access of more than 32 bytes is not supported.");
  return std::countr_zero(static_cast<unsigned>(in.type().bytes()));
}

// An access of 32 bytes becomes two.
void emit_access(FunctionDecoder& decoder, Instruction& in) {
  if (in.type().bytes() * in.count <= 16) return decoder.emit(std::move(in));
  in.count /= 2;
  Instruction upper = in;
  upper.displacements[0] += 16;
  if (in.results.empty()) {
    upper.sources.erase(upper.sources.begin() + 1, upper.sources.begin() + 1 + in.count);
  } else {
    upper.results.erase(upper.results.begin(), upper.results.begin() + in.count);
    in.results.resize(in.count);
    // The first half may overwrite the register that holds the address.
    upper.sources[0] = decoder.linker().new_register(in.sources[0].bits);
    decoder.emit(fmt::format("mov.b{}", in.sources[0].bits), {upper.sources[0]}, {in.sources[0]});
  }
  decoder.emit(std::move(in));
  decoder.emit(std::move(upper));
}

void choose_load(Instruction& in) {
  constexpr std::array kUnsigned = {load<uint8_t>, load<uint16_t>, load<uint32_t>, load<uint64_t>};
  constexpr std::array kSigned = {load<int8_t>, load<int16_t>, load<int32_t>, load<uint64_t>};
  in.execute = (in.type().is_signed() ? kSigned : kUnsigned)[size_class(in)];
}

void choose_store(Instruction& in) {
  in.execute = std::array{store<uint8_t>, store<uint16_t>, store<uint32_t>, store<uint64_t>}[size_class(in)];
}

// A kernel's parameter is the same for every thread, so it becomes a constant.
void decode_load(FunctionDecoder& decoder, Instruction& in) {
  Linker& linker = decoder.linker();
  const Declaration* variable = in.space == Space::parameter ? decoder.declaration(decoder.terms()[1]) : nullptr;
  const int64_t size = in.type().bytes();
  const int64_t offset = in.displacements[0];
  const bool is_constant = variable != nullptr && decoder.is_kernel_parameter(*variable) && offset >= 0 &&
                           offset % (size * in.count) == 0 && offset <= variable->bytes() - size * in.count;
  const bool is_plain_word = size == 4 && in.count == 1 && in.results[0].bits == 32 &&
                             !in.has_any({Flag::volatile_, Flag::relaxed, Flag::acquire});
  if (is_plain_word && in.space == Space::shared && in.sources[0].bits == 32 && linker.options().uses_simd)
    in.execute = load_shared_words;
  if (!is_constant) return emit_access(decoder, in);
  for (int i = 0; i < in.count; ++i) {
    const Operand result = in.results[i];
    decoder.emit(fmt::format("mov.b{}", std::max<int>(result.bits, 16)), {result},
                 {linker.parameter(*variable, offset + i * size, in.type(), result.bits)});
  }
}

constexpr Row load_row(std::string_view pattern) {
  return {
      .pattern = pattern, .operands = "v = @ l?", .decode = decode_load, .specialise = choose_load, .known_sources = 1};
}

constexpr Row store_row(std::string_view pattern) {
  return {.pattern = pattern,
          .operands = "= @ v l?",
          .decode = emit_access,
          .specialise = choose_store,
          .known_sources = 1};
}

constexpr auto kMemoryRows = std::to_array<Row>({
    load_row("ld weak? SPACE|local|const|PARAM? ca|cg|cs|lu|cv? EVICT? L2_EVICT? L2::cache_hint? PREFETCH? v2|v4|v8? "
             "STORED"),
    load_row("ld global nc ca|cg|cs? EVICT? L2_EVICT? L2::cache_hint? PREFETCH? v2|v4|v8? STORED"),
    load_row("ld volatile SPACE|local? PREFETCH? v2|v4|v8? STORED"),
    load_row("ld relaxed|acquire SCOPE SPACE? EVICT? L2_EVICT? L2::cache_hint? PREFETCH? v2|v4|v8? STORED"),
    load_row("ldu global? v2|v4|v8? STORED"),
    store_row("st weak? SPACE|local|PARAM? wb|cg|cs|wt? EVICT? L2_EVICT? L2::cache_hint? v2|v4|v8? STORED"),
    store_row("st volatile SPACE|local? v2|v4|v8? STORED"),
    store_row("st relaxed|release SCOPE SPACE? EVICT? L2_EVICT? L2::cache_hint? v2|v4|v8? STORED"),
    hint("prefetch global|local? L1|L2|L2::evict_last|L2::evict_normal", "= @"),
    hint("prefetchu L1", "= @"),
    {.pattern = "createpolicy fractional L2::evict_last|L2::evict_normal|L2::evict_first|L2::evict_unchanged "
                "L2::evict_first|L2::evict_unchanged? b64",
     .decode =
         [](FunctionDecoder& decoder, Instruction& in) {
           decoder.emit("mov.b64", {decoder.result(decoder.terms(1, 2)[0], in.type())},
                        {decoder.linker().constant(0, 64)});
         }},
});

}  // namespace

std::span<const Row> memory_rows() { return kMemoryRows; }

}  // namespace ulpscope::ptx
