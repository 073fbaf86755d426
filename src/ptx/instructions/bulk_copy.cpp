// cp.async.bulk and cp.reduce.async.bulk of plain bytes, st.async and red.async, and the proxy fence.

#include "ptx/instructions/bulk_copy.h"

#include <fmt/core.h>

#include <array>
#include <cstring>
#include <utility>

#include "ptx/instructions/memory_barrier.h"

namespace ulpscope::ptx {
namespace {

uint32_t bulk_size(const Warp& warp, const Instruction& in, int lane) {
  const uint32_t size = warp.values(in.sources[kBulkSize])[lane];
  if (size % kChunk != 0)
    warp.fault(FaultKind::misaligned, in, lane,
               fmt::format("copies {} bytes in bulk, which is no multiple of 16.", size));
  if (size > kSharedAddressBits)
    warp.fault(FaultKind::out_of_bounds, in, lane,
               fmt::format("copies {} bytes, more than shared memory holds.", size));
  return size;
}

std::vector<GlobalChunk> pieces_from(uint64_t address, uint32_t size) {
  std::vector<GlobalChunk> pieces(size / kChunk);
  for (size_t i = 0; i < pieces.size(); ++i) pieces[i] = {address + i * kChunk, kChunk};
  return pieces;
}

BulkReduction reduction_of(const Instruction& in) {
  return in.has(Flag::relaxed) ? BulkReduction{reduction_function(in.choices[0]), &in.type(), true} : BulkReduction();
}

void load_in_bulk(Warp& warp, const Instruction& in, LaneMask lanes) {
  for (const int lane : EachLane{lanes}) {
    const uint32_t size = bulk_size(warp, in, lane);
    if (size == 0) continue;
    BulkTransfer transfer(warp, in, lane, size);
    transfer.read_global(pieces_from(address_source(warp, in, kBulkOther, lane), size));
    deliver(warp, in, lane, transfer, {address_source(warp, in, kBulkShared, lane)});
  }
}

void store_in_bulk(Warp& warp, const Instruction& in, LaneMask lanes) {
  for (const int lane : EachLane{lanes}) {
    const uint32_t size = bulk_size(warp, in, lane);
    if (size == 0) continue;
    BulkTransfer transfer(warp, in, lane, size);
    transfer.read_shared({address_source(warp, in, kBulkShared, lane)}, open_bulk_group(warp, lane));
    transfer.write_global(pieces_from(address_source(warp, in, kBulkOther, lane), size), reduction_of(in));
  }
}

void copy_between_blocks(Warp& warp, const Instruction& in, LaneMask lanes) {
  for (const int lane : EachLane{lanes}) {
    const uint32_t size = bulk_size(warp, in, lane);
    if (size == 0) continue;
    BulkTransfer transfer(warp, in, lane, size);
    copy_in_transaction(
        warp, in, lane, address_source(warp, in, kBulkBarrier, lane), size, [&](CompletionId completion) {
          transfer.read_shared({address_source(warp, in, kBulkOther, lane)}, completion);
          transfer.write_shared({address_source(warp, in, kBulkShared, lane)}, completion, reduction_of(in));
        });
  }
}

// The sources are the address, the mbarrier and the values.
void store_asynchronously(Warp& warp, const Instruction& in, LaneMask lanes) {
  const int width = in.type().bytes();
  const auto size = static_cast<uint32_t>(width * in.count);
  const BulkReduction reduction = reduction_of(in);
  for (const int lane : EachLane{lanes}) {
    BulkTransfer transfer(warp, in, lane, size);
    Mark mark;
    for (int i = 0; i < in.count; ++i) {
      const uint64_t value = warp.get(in.sources[2 + i], lane);
      std::memcpy(transfer.bytes().data() + i * width, &value, width);
      mark.add(warp.mark_of(in.sources[2 + i], lane), i * width);
    }
    transfer.set_mark(0, mark);
    copy_in_transaction(warp, in, lane, address_source(warp, in, 1, lane), size, [&](CompletionId completion) {
      transfer.write_shared({address_source(warp, in, 0, lane), size}, completion, reduction);
    });
  }
}

void decode_asynchronous_store(FunctionDecoder& decoder, Instruction& in) {
  decoder.use_async_proxy();
  require(in.type().bytes() * in.count <= 16, "an access of more than 16 bytes is not supported.");
  const std::vector<SyntaxTerm>& terms = decoder.terms(3, 3);
  decoder.add_address(terms[0], Space::shared, in);
  decoder.add_address(terms[2], Space::shared, in);
  for (const SyntaxTerm& item : FunctionDecoder::elements(terms[1], in.count))
    in.sources.push_back(decoder.source(item, in.type()));
  decoder.emit(std::move(in));
}

void decode_bulk_copy(FunctionDecoder& decoder, Instruction& in) {
  const size_t count = 3 + extra_bulk_operands(decoder);
  const std::span<const SyntaxTerm> terms = decoder.terms(count, count);
  const bool stores = in.execute == store_in_bulk;
  add_bulk_sources(decoder, in, terms[stores ? 1 : 0], terms[stores ? 0 : 1], terms.subspan(3));
  in.sources.push_back(decoder.source(terms[2], bits_type(32)));
  decoder.emit(std::move(in));
}

void commit_bulk_group(Warp& warp, const Instruction& /*in*/, LaneMask lanes) {
  for (auto& [lane, groups] : warp.bulk_groups()) {
    if (has_lane(lanes, lane)) groups.committed.push_back(std::exchange(groups.open, 0));
  }
}

// The source is how many of the latest groups may stay in flight.
void wait_for_bulk_groups(Warp& warp, const Instruction& in, LaneMask lanes) {
  for (auto& [lane, groups] : warp.bulk_groups()) {
    for (; has_lane(lanes, lane) && groups.committed.size() > warp.get(in.sources[0], lane);
         groups.committed.pop_front())
      warp.cluster().async().complete(groups.committed.front(), warp.thread_id(lane));
  }
}

void fence_async_proxy(Warp& warp, const Instruction& /*in*/, LaneMask lanes) {
  warp.cluster().order().fence_proxy(warp.id(), lanes, lanes == warp.alive());
}

constexpr Row bulk_row(std::string_view pattern, Handler execute) {
  return {.pattern = pattern, .execute = execute, .decode = decode_bulk_copy};
}

constexpr Row asynchronous_store_row(std::string_view pattern) {
  return {.pattern = pattern, .execute = store_asynchronously, .decode = decode_asynchronous_store, .known_sources = 2};
}

constexpr auto kBulkCopyRows = std::to_array<Row>({
    bulk_row("cp async bulk ANY_SHARED global TRANSACTION multicast::cluster? L2::cache_hint?", load_in_bulk),
    bulk_row("cp async bulk shared::cluster SHARED TRANSACTION", copy_between_blocks),
    bulk_row("cp async bulk global SHARED bulk_group L2::cache_hint?", store_in_bulk),
    bulk_row("cp reduce async bulk shared::cluster SHARED TRANSACTION <REDUCTION> WORD|b32|b64", copy_between_blocks),
    bulk_row("cp reduce async bulk global SHARED bulk_group L2::cache_hint? <REDUCTION> WORD|b32|b64", store_in_bulk),
    bulk_row("cp reduce async bulk global SHARED bulk_group L2::cache_hint? <add|min|max> noftz? ANY_FLOAT",
             store_in_bulk),
    asynchronous_store_row("st async weak? shared::cluster TRANSACTION v2|v4? WORD|b32|b64|f32|f64"),
    asynchronous_store_row("red async <REDUCTION> relaxed cluster shared::cluster TRANSACTION WORD|b32"),
    {.pattern = "cp async bulk commit_group", .operands = "=", .execute = commit_bulk_group},
    {.pattern = "cp async bulk wait_group read?", .operands = "= u", .execute = wait_for_bulk_groups},
    hint("cp async bulk prefetch L2 global L2::cache_hint?", ""),
    {.pattern = "fence proxy async ANY_SHARED?", .operands = "=", .execute = fence_async_proxy},
    {.pattern = "fence proxy async::generic acquire|release sync_restrict::* cluster",
     .operands = "=",
     .execute = fence_async_proxy},
    hint("fence proxy async global", "="),
});

}  // namespace

size_t extra_bulk_operands(const FunctionDecoder& decoder) {
  return std::ranges::count_if(std::array{"mbarrier::complete_tx::bytes", "multicast::cluster", "L2::cache_hint"},
                               [&](std::string_view modifier) { return decoder.has_modifier(modifier); });
}

void add_bulk_sources(FunctionDecoder& decoder, Instruction& in, const SyntaxTerm& shared, const SyntaxTerm& other,
                      std::span<const SyntaxTerm> rest) {
  decoder.use_async_proxy();
  decoder.add_address(shared, Space::shared, in);
  decoder.add_address(other, in.execute == copy_between_blocks ? Space::shared : Space::generic, in);
  const bool has_barrier = decoder.has_modifier("mbarrier::complete_tx::bytes");
  decoder.add_address(has_barrier ? rest[0] : SyntaxTerm{.kind = SyntaxTerm::Kind::address}, Space::shared, in);
  // A mask of blocks is never wider than 16 bits, so a 32-bit constant stands for no mask.
  in.sources.push_back(decoder.has_modifier("multicast::cluster") ? decoder.source(rest[1], bits_type(16))
                                                                  : decoder.linker().constant(0, 32));
  if (decoder.has_modifier("reduce")) in.set(Flag::relaxed);
}

void deliver(Warp& warp, const Instruction& in, int lane, BulkTransfer& transfer, const SharedTile& tile) {
  const uint64_t barrier = address_source(warp, in, kBulkBarrier, lane);
  const auto deliver_at = [&](const SharedTile& own_tile, uint64_t own_barrier) {
    copy_in_transaction(warp, in, lane, own_barrier, transfer.bytes().size(),
                        [&](CompletionId completion) { transfer.write_shared(own_tile, completion); });
  };
  if (in.sources[kBulkBlocks].bits != 16) return deliver_at(tile, barrier);
  const BlockMemory& memory = warp.block().memory();
  for (const int rank : EachLane{warp.values(in.sources[kBulkBlocks])[lane]}) {
    if (rank >= warp.cluster().size()) {
      warp.fault(FaultKind::out_of_bounds, in, lane,
                 fmt::format("multicasts to the block of rank {} in a cluster of {}.", rank, warp.cluster().size()));
    }
    deliver_at({memory.address_in(rank, tile.address), tile.alignment, tile.swizzle}, memory.address_in(rank, barrier));
  }
}

CompletionId open_bulk_group(Warp& warp, int lane) {
  CompletionId& open = warp.bulk_groups()[lane].open;
  warp.cluster().async().open(open);
  return open;
}

std::span<const Row> bulk_copy_rows() { return kBulkCopyRows; }

}  // namespace ulpscope::ptx
