#pragma once

// What the bulk copies of plain bytes and of tensors share.

#include "ptx/instructions/bulk_transfer.h"
#include "ptx/link/decoder.h"

namespace ulpscope::ptx {

// The sources of a bulk copy. A tensor copy has its map in place of the other address, and its coordinates from
// kBulkSize on.
enum BulkSource : uint8_t { kBulkShared, kBulkOther, kBulkBarrier, kBulkBlocks, kBulkSize };

// Reads the first four sources. `rest` are the operands from the mbarrier on, if the copy has one.
void add_bulk_sources(FunctionDecoder& decoder, Instruction& in, const SyntaxTerm& shared, const SyntaxTerm& other,
                      std::span<const SyntaxTerm> rest);
// How many operands the modifiers add: an mbarrier, a mask of blocks and a cache policy.
size_t extra_bulk_operands(const FunctionDecoder& decoder);

// Writes the transfer to the tile in each block that the instruction names, and counts it at their mbarriers.
void deliver(Warp& warp, const Instruction& in, int lane, BulkTransfer& transfer, const SharedTile& tile);
// Returns the completion of the group that the thread's next cp.async.bulk.commit_group closes.
CompletionId open_bulk_group(Warp& warp, int lane);

}  // namespace ulpscope::ptx
