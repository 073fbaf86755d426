#include "ptx/machine/special_registers.h"

#include "ptx/program/lanes.h"

namespace ulpscope::ptx {
namespace {

using Place = const ThreadPlace&;

uint32_t own_bit(Place at) { return lane_bit(at.thread % kWarpSize); }

uint32_t rank_in_cluster(Place at) {
  const auto own = [&](int axis) { return at.block_index[axis] % at.cluster[axis]; };
  return own(0) + at.cluster[0] * (own(1) + at.cluster[1] * own(2));
}

constexpr auto kSpecialRegisters = std::to_array<SpecialRegister>({
    {"%tid.x", [](Place at) { return coordinates(at.thread, at.block)[0]; }},
    {"%tid.y", [](Place at) { return coordinates(at.thread, at.block)[1]; }},
    {"%tid.z", [](Place at) { return coordinates(at.thread, at.block)[2]; }},
    {"%ntid.x", [](Place at) { return at.block[0]; }},
    {"%ntid.y", [](Place at) { return at.block[1]; }},
    {"%ntid.z", [](Place at) { return at.block[2]; }},
    {"%ctaid.x", [](Place at) { return at.block_index[0]; }, true},
    {"%ctaid.y", [](Place at) { return at.block_index[1]; }, true},
    {"%ctaid.z", [](Place at) { return at.block_index[2]; }, true},
    {"%nctaid.x", [](Place at) { return at.grid[0]; }},
    {"%nctaid.y", [](Place at) { return at.grid[1]; }},
    {"%nctaid.z", [](Place at) { return at.grid[2]; }},
    {"%clusterid.x", [](Place at) { return at.block_index[0] / at.cluster[0]; }, true},
    {"%clusterid.y", [](Place at) { return at.block_index[1] / at.cluster[1]; }, true},
    {"%clusterid.z", [](Place at) { return at.block_index[2] / at.cluster[2]; }, true},
    {"%nclusterid.x", [](Place at) { return at.grid[0] / at.cluster[0]; }},
    {"%nclusterid.y", [](Place at) { return at.grid[1] / at.cluster[1]; }},
    {"%nclusterid.z", [](Place at) { return at.grid[2] / at.cluster[2]; }},
    {"%cluster_ctaid.x", [](Place at) { return at.block_index[0] % at.cluster[0]; }, true},
    {"%cluster_ctaid.y", [](Place at) { return at.block_index[1] % at.cluster[1]; }, true},
    {"%cluster_ctaid.z", [](Place at) { return at.block_index[2] % at.cluster[2]; }, true},
    {"%cluster_nctaid.x", [](Place at) { return at.cluster[0]; }},
    {"%cluster_nctaid.y", [](Place at) { return at.cluster[1]; }},
    {"%cluster_nctaid.z", [](Place at) { return at.cluster[2]; }},
    {"%cluster_ctarank", rank_in_cluster, true},
    {"%cluster_nctarank", [](Place at) -> uint32_t { return volume(at.cluster); }},
    {"%is_explicit_cluster", [](Place at) -> uint32_t { return volume(at.cluster) > 1 ? 1 : 0; }, false, 1},
    {"%laneid", [](Place at) -> uint32_t { return at.thread % kWarpSize; }},
    {"%warpid", [](Place at) -> uint32_t { return at.thread / kWarpSize; }},
    {"%nwarpid", [](Place) { return 64U; }},
    {"%smid", [](Place) { return 0U; }},
    {"%nsmid", [](Place) { return 1U; }},
    {"%lanemask_eq", own_bit},
    {"%lanemask_lt", [](Place at) { return own_bit(at) - 1; }},
    {"%lanemask_le", [](Place at) { return 2 * own_bit(at) - 1; }},
    {"%lanemask_gt", [](Place at) { return ~(2 * own_bit(at) - 1); }},
    {"%lanemask_ge", [](Place at) { return ~(own_bit(at) - 1); }},
    {"%dynamic_smem_size", [](Place at) { return at.dynamic_shared; }},
    {"%total_smem_size", [](Place at) { return at.static_shared + at.dynamic_shared; }},
    // Where cooperative groups look for the workspace of a grid's barrier.
    {"%envreg1", [](Place at) { return static_cast<uint32_t>(at.grid_workspace >> 32); }},
    {"%envreg2", [](Place at) { return static_cast<uint32_t>(at.grid_workspace); }},
});

}  // namespace

std::span<const SpecialRegister> special_registers() { return kSpecialRegisters; }

}  // namespace ulpscope::ptx
