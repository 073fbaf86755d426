// cp.async. The bytes move at once, but the race detector holds them to be in flight until they are waited for.

#include <fmt/core.h>

#include <array>
#include <cstring>

#include "ptx/link/decoder.h"
#include "ptx/machine/access.h"

namespace ulpscope::ptx {
namespace {

using Chunk = std::array<std::byte, 16>;

struct Fetched {
  std::array<Chunk, kWarpSize> chunks = {};
  LaneMask marked = 0;
  // Empty if none is marked.
  std::vector<Mark> marks;
};

// The sources are the two addresses, and how many of the bytes are read. The rest are zeros.
template <uint32_t kSize>
void fetch(Warp& warp, const Instruction& in, LaneMask lanes, Fetched& fetched) {
  for (LaneMask alike = 0; (lanes &= ~alike) != 0;) {
    alike = warp.like_first(in.sources[2], lanes);
    const uint32_t length = warp.values(in.sources[2])[first_lane(alike)];
    if (length > kSize) {
      warp.fault(FaultKind::out_of_bounds, in, first_lane(alike),
                 fmt::format("reads {} bytes for a copy of {}.", length, kSize));
    }
    if (length == 0) continue;
    for_each_access(warp, in, {Use::reads, Space::global, length, kSize, 1}, alike, [&](const Access& access) {
      const LaneMask unknown = access.note_read();
      fetched.marked |= unknown;
      if (unknown != 0) fetched.marks.resize(kWarpSize);
      for (const int lane : EachLane{unknown}) fetched.marks[lane] = access.mark(lane);
      for (const int lane : EachLane{access.lanes()}) {
        length == kSize ? std::memcpy(&fetched.chunks[lane], access.data(lane), kSize)
                        : std::memcpy(&fetched.chunks[lane], access.data(lane), length);
      }
    });
  }
}

template <uint32_t kSize>
void begin_copy(Warp& warp, const Instruction& in, LaneMask lanes) {
  Fetched fetched;
  fetch<kSize>(warp, in, lanes, fetched);
  for_each_access(warp, in, {Use::writes, Space::shared, kSize}, lanes, [&](const Access& access) {
    LaneMask unchanged = 0;
    for (const int lane : EachLane{access.lanes()}) {
      if (std::memcmp(access.data(lane), &fetched.chunks[lane], kSize) == 0) unchanged |= lane_bit(lane);
      std::memcpy(access.data(lane), &fetched.chunks[lane], kSize);
    }
    access.note_write(unchanged, true);
    for (const int lane : EachLane{fetched.marked & access.lanes()}) access.write_mark(lane, fetched.marks[lane]);
    if (!warp.cluster().races().is_active() || access.region().space != Space::shared || in.waives(FaultKind::race))
      return;
    warp.block().note_copy();
    for (const int lane : EachLane{access.lanes()}) {
      CopyQueue& queue = warp.copies(lane);
      queue.copies.emplace_back(access.region().shared_offset + access.offsets()[lane], kSize, queue.open_group);
    }
  });
}

void decode_copy(FunctionDecoder& decoder, Instruction& in) {
  const size_t hints = in.choices[1] == 0 ? 1 : 0;
  const std::vector<SyntaxTerm>& terms = decoder.terms(3 + hints, 4 + hints);
  const int64_t size = terms[2].kind == SyntaxTerm::Kind::integer ? terms[2].value : 0;
  require(size == 16 || (in.choices[0] == 0 && (size == 4 || size == 8)),
          "cp.async copies 16 bytes, or with .ca 4 or 8.");
  decoder.add_address(terms[0], Space::shared, in);
  decoder.add_address(terms[1], Space::global, in);
  Linker& linker = decoder.linker();
  Operand length = linker.constant(size, 32);
  if (terms.size() > 3 + hints && decoder.is_predicate(terms[3])) {
    const Operand all = std::exchange(length, linker.new_register(32));
    decoder.emit("selp.b32", {length}, {linker.constant(0, 32), all, decoder.source(terms[3], bits_type(1))});
  } else if (terms.size() > 3 + hints) {
    length = decoder.source(terms[3], bits_type(32));
  }
  in.sources.push_back(length);
  in.set(Flag::copies);
  in.execute = size == 16 ? begin_copy<16> : size == 8 ? begin_copy<8> : begin_copy<4>;
  decoder.emit(std::move(in));
}

void commit_copies(Warp& warp, const Instruction& /*in*/, LaneMask lanes) {
  for (const int lane : EachLane{lanes}) ++warp.copies(lane).open_group;
}

// The source is how many of the latest groups may stay in flight.
void wait_for_copies(Warp& warp, const Instruction& in, LaneMask lanes) {
  if (in.sources.empty()) commit_copies(warp, in, lanes);
  for (const int lane : EachLane{lanes}) {
    CopyQueue& queue = warp.copies(lane);
    const uint64_t pending = in.sources.empty() ? 0 : warp.get(in.sources[0], lane);
    auto copy = queue.copies.begin();
    for (; copy != queue.copies.end() && queue.open_group - copy->group > pending; ++copy) {
      warp.cluster().races().land(copy->offset, copy->size);
    }
    queue.copies.erase(queue.copies.begin(), copy);
  }
}

constexpr auto kCopyRows = std::to_array<Row>({
    {.pattern = "cp async <ca|cg> SHARED global <L2::cache_hint>? PREFETCH?", .decode = decode_copy},
    {.pattern = "cp async commit_group", .operands = "=", .execute = commit_copies},
    {.pattern = "cp async wait_group", .operands = "= u", .execute = wait_for_copies},
    {.pattern = "cp async wait_all", .operands = "=", .execute = wait_for_copies},
});

}  // namespace

std::span<const Row> copy_rows() { return kCopyRows; }

}  // namespace ulpscope::ptx
