// ld and st.

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/bytes.h"
#include "ptx/link/decoder.h"
#include "ptx/machine/access.h"

namespace ulpscope::ptx {
namespace {

// One element of each lane's vector, which lies `skip` bytes into it.
template <typename Element, typename Register>
void load_element(const Access& access, size_t skip, Register* __restrict values) {
  const std::byte* data = access.region().data + skip;
  const uint64_t* offsets = access.offsets();
  if (access.is_uniform()) {
    std::fill_n(values, kWarpSize, load_unaligned<Element>(data + offsets[0]));
  } else {
    for_lanes(access.lanes(), [&](int lane) { values[lane] = load_unaligned<Element>(data + offsets[lane]); });
  }
}

template <typename Element>
void load_elements(Warp& warp, const Instruction& in, const Access& access) {
  for (size_t i = 0; i < in.results.size(); ++i) {
    const Operand result = in.results[i];
    if (access.is_dense() && in.count == 1 && sizeof(Element) >= 4 && result.bits == 8 * sizeof(Element)) {
      std::memcpy(warp.values<void>(result), access.data(0), kWarpSize * sizeof(Element));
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

// Returns the lanes that changed what was there.
template <typename Element, typename Register>
LaneMask store_element(const Access& access, size_t skip, const Register* values) {
  std::byte* data = access.region().data + skip;
  const uint64_t* offsets = access.offsets();
  LaneMask changed = 0;
  for (const int lane : EachLane{access.lanes()}) {
    const auto value = static_cast<Element>(values[lane]);
    changed |= static_cast<LaneMask>(load_unaligned<Element>(data + offsets[lane]) != value) << lane;
    std::memcpy(data + offsets[lane], &value, sizeof(Element));
  }
  return changed;
}

template <typename Element>
void store(Warp& warp, const Instruction& in, LaneMask lanes) {
  const auto size = static_cast<uint32_t>(sizeof(Element) * in.count);
  const std::span<const Operand> values = std::span(in.sources).subspan(1, in.count);
  for_each_access(warp, in, {Use::writes, in.space, size}, lanes, [&](const Access& access) {
    const bool is_block_copy = access.is_dense() && size == 4 && values[0].bits == 32 && in.count == 1;
    LaneMask changed = 0;
    LaneMask marked = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      marked |= warp.marked_lanes(values[i]) & access.lanes();
      if (is_block_copy) {
        changed = warp.tools().replace(access.data(0), warp.values(values[0]));
      } else if (values[i].is_wide()) {
        changed |= store_element<Element>(access, i * sizeof(Element), warp.values<uint64_t>(values[i]));
      } else {
        changed |= store_element<Element>(access, i * sizeof(Element), warp.values(values[i]));
      }
    }
    access.note_write(access.lanes() & ~changed);
    for (const int lane : EachLane{marked}) {
      Mark mark;
      for (int i = 0; i < in.count; ++i)
        mark.add(warp.mark_of(values[i], lane).part(0, sizeof(Element)), i * sizeof(Element));
      access.write_mark(lane, mark);
    }
  });
}

int size_class(const Instruction& in) {
  require(in.type().bytes() * in.count <= 16, "an access of more than 16 bytes is not supported.");
  return std::countr_zero(static_cast<unsigned>(in.type().bytes()));
}

void choose_load(Instruction& in) {
  constexpr std::array kUnsigned = {load<uint8_t>, load<uint16_t>, load<uint32_t>, load<uint64_t>};
  constexpr std::array kSigned = {load<int8_t>, load<int16_t>, load<int32_t>, load<uint64_t>};
  in.execute = (in.type().is_signed() ? kSigned : kUnsigned)[size_class(in)];
}

void choose_store(Instruction& in) {
  in.execute = std::array{store<uint8_t>, store<uint16_t>, store<uint32_t>, store<uint64_t>}[size_class(in)];
}

constexpr Row load_row(std::string_view pattern) {
  return {.pattern = pattern, .operands = "v = @ l?", .specialise = choose_load, .known_sources = 1};
}

constexpr Row store_row(std::string_view pattern) {
  return {.pattern = pattern, .operands = "= @ v l?", .specialise = choose_store, .known_sources = 1};
}

constexpr auto kMemoryRows = std::to_array<Row>({
    load_row("ld weak? SPACE|local|const|PARAM? ca|cg|cs|lu|cv? EVICT? L2::cache_hint? PREFETCH? v2|v4? STORED"),
    load_row("ld global nc ca|cg|cs? EVICT? L2::cache_hint? PREFETCH? v2|v4? STORED"),
    load_row("ld volatile SPACE|local? PREFETCH? v2|v4? STORED"),
    load_row("ld relaxed|acquire SCOPE SPACE? EVICT? L2::cache_hint? PREFETCH? v2|v4? STORED"),
    load_row("ldu global? v2|v4? STORED"),
    store_row("st weak? SPACE|local|PARAM? wb|cg|cs|wt? EVICT? L2::cache_hint? v2|v4? STORED"),
    store_row("st volatile SPACE|local? v2|v4? STORED"),
    store_row("st relaxed|release SCOPE SPACE? EVICT? L2::cache_hint? v2|v4? STORED"),
    hint("prefetch global|local? L1|L2|L2::evict_last|L2::evict_normal", "= @"),
    hint("prefetchu L1", "= @"),
    {.pattern = "createpolicy fractional L2::evict_last|L2::evict_normal|L2::evict_first|L2::evict_unchanged "
                "L2::evict_first|L2::evict_unchanged? b64",
     .decode =
         [](Decoder& decoder, Instruction& in) {
           decoder.emit("mov.b64", {decoder.result(decoder.terms(1, 2)[0], in.type())},
                        {decoder.linker().constant(0, 64)});
         }},
});

}  // namespace

std::span<const Row> memory_rows() { return kMemoryRows; }

}  // namespace ulpscope::ptx
