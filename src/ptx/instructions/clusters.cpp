// The barrier of a cluster, and addresses in the shared memory of its other blocks.

#include <array>

#include "ptx/link/decoder.h"
#include "ptx/machine/cluster.h"

namespace ulpscope::ptx {
namespace {

void test_cluster_barrier(Warp& warp, const Instruction& in, LaneMask lanes) {
  const bool has_passed = warp.cluster().has_passed(warp, in, lanes);
  warp.set_all(in.results[0], lanes, has_passed ? 0 : 1);
  if (!has_passed) warp.yield_at_next_loop();
}

void decode_cluster_wait(FunctionDecoder& decoder, Instruction& in) {
  const uint32_t after = decoder.branch_on_guard();
  const uint32_t again = decoder.new_label();
  const Operand must_wait = in.results.emplace_back(decoder.linker().new_register(1));
  decoder.place(again);
  decoder.emit(std::move(in));
  decoder.branch(again, must_wait);
  decoder.place(after);
}

// Kernels map an address for every lane, and then use only those whose rank exists. So a rank that does not exist gives
// a null address, and no fault.
void map_address(Warp& warp, const Instruction& in, LaneMask lanes) {
  for (const int lane : EachLane{lanes}) {
    const uint64_t rank = warp.get(in.sources[1], lane);
    const uint64_t address = warp.get(in.sources[0], lane);
    const bool exists = std::cmp_less(rank, warp.cluster().size());
    warp.set(in.results[0], lane, exists ? warp.block().memory().address_in(static_cast<int>(rank), address) : 0);
  }
}

void find_rank(Warp& warp, const Instruction& in, LaneMask lanes) {
  for (const int lane : EachLane{lanes})
    warp.set(in.results[0], lane, warp.block().memory().rank_of(warp.get(in.sources[0], lane)));
}

void order_memory(Instruction& in) { in.set(Flag::acq_rel); }

constexpr auto kClusterRows = std::to_array<Row>({
    {.pattern = "barrier cluster arrive release|relaxed? aligned?",
     .operands = "=",
     .execute = [](Warp& warp, const Instruction& in, LaneMask lanes) { warp.cluster().arrive(warp, in, lanes); },
     .specialise = order_memory},
    {.pattern = "barrier cluster wait acquire? aligned?",
     .operands = "=",
     .execute = test_cluster_barrier,
     .decode = decode_cluster_wait,
     .specialise = order_memory},
    {.pattern = "mapa shared::cluster? u32|u64", .operands = "t = t u", .execute = map_address},
    {.pattern = "getctarank shared::cluster? u32|u64", .operands = "u = t", .execute = find_rank},
    // The interpreter has no limit on registers.
    hint("setmaxnreg inc|dec sync aligned u32", "= u"),
});

}  // namespace

std::span<const Row> cluster_rows() { return kClusterRows; }

}  // namespace ulpscope::ptx
