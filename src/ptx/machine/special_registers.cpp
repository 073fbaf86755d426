#include "ptx/machine/special_registers.h"

#include "ptx/program/addresses.h"
#include "ptx/program/lanes.h"

namespace ulpscope::ptx {
namespace {

using Place = const ThreadPlace&;

uint32_t own_bit(Place at) { return lane_bit(at.thread % kWarpSize); }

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
    {"%envreg1", [](Place) { return static_cast<uint32_t>(kGridWorkspace >> 32); }},
    {"%envreg2", [](Place) { return static_cast<uint32_t>(kGridWorkspace); }},
});

}  // namespace

std::span<const SpecialRegister> special_registers() { return kSpecialRegisters; }

}  // namespace ulpscope::ptx
