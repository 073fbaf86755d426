// atom and red. Lanes take their turns in order.

#include "ptx/instructions/atomic.h"

#include <array>
#include <cmath>
#include <cstring>

#include "ptx/instructions/floats.h"
#include "ptx/instructions/integers.h"
#include "ptx/link/decoder.h"
#include "ptx/machine/access.h"

namespace ulpscope::ptx {
namespace {

uint64_t update_floats(const Update& x, double (*operation)(double, double)) {
  const Type& type = x.type;
  const bool flushes = type.format == Format::f32 && x.flushes;
  uint64_t result = 0;
  for (int shift = 0; shift < type.bits; shift += type.element_bits()) {
    const double value =
        operation(float_source(x.old >> shift, type.format, flushes), float_source(x.b >> shift, type.format, flushes));
    result |= float_result(value, type.format, Instruction(), flushes) << shift;
  }
  return result;
}

uint64_t atomic_add(const Update& x) {
  // A sum that is rounded to f64 first rounds to the narrower formats as the exact one does.
  return x.type.is_float() ? update_floats(x, [](double a, double b) { return a + b; }) : x.old + x.b;
}

template <bool kGreater>
uint64_t atomic_extreme(const Update& x) {
  if (x.type.is_float()) return update_floats(x, [](double a, double b) { return float_extreme({}, kGreater, a, b); });
  return (whole(x.old, x.type) < whole(x.b, x.type)) == kGreater ? x.b : x.old;
}

uint64_t atomic_and(const Update& x) { return x.old & x.b; }
uint64_t atomic_or(const Update& x) { return x.old | x.b; }
uint64_t atomic_xor(const Update& x) { return x.old ^ x.b; }
uint64_t atomic_increment(const Update& x) { return x.old >= x.b ? 0 : x.old + 1; }
uint64_t atomic_decrement(const Update& x) { return x.old == 0 || x.old > x.b ? x.b : x.old - 1; }
uint64_t atomic_exchange(const Update& x) { return x.b; }
uint64_t atomic_swap_if_equal(const Update& x) { return x.old == x.b ? x.c : x.old; }

// Returns whether memory has changed.
bool update_lane(Warp& warp, const Instruction& in, const Access& access, int lane, UpdateFunction function) {
  const int bytes = in.type().bytes();
  const uint64_t c = function == atomic_swap_if_equal ? warp.get(in.sources[2], lane) : 0;
  std::array<uint64_t, 8> old = {};
  bool has_changed = false;
  for (int i = 0; i < in.count; ++i) {
    std::byte* place = access.data(lane) + i * bytes;
    std::memcpy(&old[i], place, bytes);
    const uint64_t value =
        function({in.type(), old[i], warp.get(in.sources[1 + i], lane), c, access.region().space == Space::global});
    std::memcpy(place, &value, bytes);
    has_changed = has_changed || (value & ones(8 * bytes)) != old[i];
  }
  for (size_t i = 0; i < in.results.size(); ++i) warp.set(in.results[i], lane, old[i]);
  return has_changed;
}

void update_memory(Warp& warp, const Instruction& in, LaneMask lanes, UpdateFunction function) {
  const auto size = static_cast<uint32_t>(in.type().bytes() * in.count);
  for_each_access(warp, in, {Use::updates, in.space, size}, lanes, [&](const Access& access) {
    if (function == atomic_exchange && !in.has(Flag::result_is_used)) {
      access.note_read();
    } else {
      access.note_read_of_known("is updated atomically");
    }
    LaneMask unchanged = 0;
    for (const int lane : EachLane{access.lanes()}) {
      if (!update_lane(warp, in, access, lane, function)) unchanged |= lane_bit(lane);
    }
    access.note_write(unchanged);
  });
}

void decode_atomic(FunctionDecoder& decoder, Instruction& in) {
  require(in.type().bytes() * in.count <= 16, "an access of more than 16 bytes is not supported.");
  const bool compares = decoder.opcode().find(".cas") != std::string::npos;
  decoder.read_operands(compares ? "t = @ t t" : decoder.opcode().starts_with("red") ? "= @ x l?" : "x = @ x l?", in);
  in.set(Flag::relaxed);
  if (compares) in.set(Flag::compares);
  decoder.emit(std::move(in));
}

template <UpdateFunction kFunction>
constexpr Row atomic_row(std::string_view pattern) {
  return {
      .pattern = pattern,
      .execute = [](Warp& warp, const Instruction& in, LaneMask lanes) { update_memory(warp, in, lanes, kFunction); },
      .decode = decode_atomic};
}

constexpr Row fence_row(std::string_view pattern) {
  return {.pattern = pattern,
          .operands = "=",
          .execute = [](Warp& warp, const Instruction&, LaneMask) { warp.fence(); },
          .specialise = [](Instruction& in) { in.set(Flag::acq_rel); }};
}

constexpr auto kAtomicRows = std::to_array<Row>({
    atomic_row<atomic_add>("atom|red ORDERING? SCOPE? SPACE? add L2::cache_hint? u32|s32|u64|f32|f64"),
    atomic_row<atomic_add>("atom|red ORDERING? SCOPE? global? add L2::cache_hint? v2|v4 f32"),
    atomic_row<atomic_add>("atom|red ORDERING? SCOPE? SPACE? add noftz L2::cache_hint? v2|v4|v8? HALF|BRAIN"),
    atomic_row<atomic_extreme<false>>("atom|red ORDERING? SCOPE? SPACE? min L2::cache_hint? WORD"),
    atomic_row<atomic_extreme<true>>("atom|red ORDERING? SCOPE? SPACE? max L2::cache_hint? WORD"),
    atomic_row<atomic_and>("atom|red ORDERING? SCOPE? SPACE? and L2::cache_hint? b32|b64"),
    atomic_row<atomic_or>("atom|red ORDERING? SCOPE? SPACE? or L2::cache_hint? b32|b64"),
    atomic_row<atomic_xor>("atom|red ORDERING? SCOPE? SPACE? xor L2::cache_hint? b32|b64"),
    atomic_row<atomic_increment>("atom|red ORDERING? SCOPE? SPACE? inc L2::cache_hint? u32"),
    atomic_row<atomic_decrement>("atom|red ORDERING? SCOPE? SPACE? dec L2::cache_hint? u32"),
    atomic_row<atomic_exchange>("atom ORDERING? SCOPE? SPACE? exch L2::cache_hint? b32|b64"),
    atomic_row<atomic_swap_if_equal>("atom ORDERING? SCOPE? SPACE? cas BITS"),
    fence_row("membar cta|gl|sys"),
    fence_row("fence sc|acq_rel|acquire|release? SCOPE"),
    fence_row("fence acquire|release sync_restrict::* cluster"),
    hint("fence proxy alias", "="),
    // This fence can be left out, since the barrier that follows it orders the initialisation in the interpreter.
    hint("fence mbarrier_init release cluster", "="),
});

}  // namespace

UpdateFunction reduction_function(int choice) {
  return std::array<UpdateFunction, 8>{atomic_add,
                                       atomic_extreme<false>,
                                       atomic_extreme<true>,
                                       atomic_increment,
                                       atomic_decrement,
                                       atomic_and,
                                       atomic_or,
                                       atomic_xor}[choice];
}

std::span<const Row> atomic_rows() { return kAtomicRows; }

}  // namespace ulpscope::ptx
