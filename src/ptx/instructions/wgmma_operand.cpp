#include "ptx/instructions/wgmma_operand.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/bytes.h"
#include "numeric/convert.h"
#include "ptx/machine/access.h"
#include "ptx/machine/shared_races.h"
#include "ptx/program/tensor_map.h"

namespace ulpscope::ptx {
namespace {

constexpr int kMostLines = 256;
// A core matrix has 8 chunks.
constexpr int kCoreRows = 8;

struct MatrixDescriptor {
  explicit MatrixDescriptor(uint64_t bits)
      : start((bits & 0x3FFF) << 4),
        leading((bits >> 16 & 0x3FFF) << 4),
        stride((bits >> 32 & 0x3FFF) << 4),
        base_offset(bits >> 49 & 7),
        // The descriptor counts the swizzles down from 128 bytes.
        swizzle((4 - (bits >> 62)) % 4) {}

  uint32_t row_bytes() const { return kChunk << swizzle; }
  uint32_t at(uint32_t offset) const { return swizzled(start + offset, swizzle, base_offset); }

  // The address of one of the two chunks of a line.
  uint32_t along_k(uint32_t line, uint32_t half) const {
    return at(line / kCoreRows * stride + line % kCoreRows * row_bytes() + half * (swizzle == 0 ? leading : kChunk));
  }

  // The address of the chunk that holds element k of the 8 lines of `group`.
  uint32_t across_lines(uint32_t group, uint32_t k) const {
    const uint32_t row = k % kCoreRows * row_bytes();
    if (swizzle == 0) return at(group * stride + row + k / kCoreRows * leading);
    return at(group % (1U << swizzle) * kChunk + (group >> swizzle) * leading + row + k / kCoreRows * stride);
  }

  uint32_t start;
  uint32_t leading;
  uint32_t stride;
  uint32_t base_offset;
  uint32_t swizzle;
};

// A core matrix is laid out as a register of a fragment is.
void unpack_along_k(const Region& region, std::span<const uint32_t> offsets, const SharedFactor& factor,
                    float* values) {
  const int depth = kLineBytes / bytes_of(factor.format);
  const FragmentTools tools = fragment_tools(factor.format);
  for (int line = 0; line < factor.lines; line += kCoreRows) {
    const int width = std::min(kTileLines, factor.lines - line / kTileLines * kTileLines);
    for (int half = 0; half < 2; ++half) {
      alignas(64) std::array<uint32_t, kWarpSize> core;
      for (size_t row = 0; row < kCoreRows; ++row)
        std::memcpy(&core[4 * row], region.data + offsets[2 * (line + row) + half], kChunk);
      tools.unpack(core.data(), values + tile_position(factor.lines, depth, line, half * depth / 2),
                   {depth / 8 * width, width});
    }
  }
}

void unpack_across_lines(const Region& region, std::span<const uint32_t> offsets, const SharedFactor& factor,
                         float* values) {
  alignas(64) std::array<uint16_t, size_t{kMostLines} * 16> codes;
  for (int chunk = 0; chunk < 2 * factor.lines; ++chunk)
    std::memcpy(&codes[tile_position(factor.lines, 16, chunk / 16 * 8, chunk % 16)], region.data + offsets[chunk],
                kChunk);
  decode_array(std::as_bytes(std::span(codes)).data(), factor.format, std::span(values, size_t{16} * factor.lines));
}

void mark_lines(Warp& warp, const Instruction& in, const SharedFactor& factor, const Region& region,
                std::span<const uint32_t> offsets, std::vector<Mark>& marks) {
  marks.clear();
  for (size_t chunk = 0; region.states != nullptr && chunk < offsets.size(); ++chunk) {
    if (load_unaligned<Mark::Bits>(region.states + offsets[chunk]) == 0) continue;
    const Mark mark = mark_of_bytes(warp, in, 0, region, offsets[chunk], kChunk);
    marks.resize(factor.lines);
    if (!factor.is_transposed) marks[chunk / 2].add(mark);
    for (int i = 0; factor.is_transposed && i < 8; ++i) marks[chunk / 16 * 8 + i].add(mark.part(2 * i, 2));
  }
}

}  // namespace

void read_shared_factor(std::span<Warp> warps, const Instruction& in, const SharedFactor& factor,
                        CompletionId completion, float* values, std::vector<Mark>& marks) {
  Warp& warp = warps[0];
  const MatrixDescriptor descriptor(factor.descriptor);
  const Region& region = warp.block().memory().shared_region_at(descriptor.start);
  if (region.space != Space::shared) {
    warp.fault(
        FaultKind::out_of_bounds, in, 0,
        fmt::format("gives wgmma a descriptor whose address, {:#x}, is in no shared variable.", descriptor.start));
  }
  std::array<uint32_t, 2 * kMostLines> all_offsets;
  const std::span offsets = std::span(all_offsets).first(2 * static_cast<size_t>(factor.lines));
  for (uint32_t chunk = 0; chunk < offsets.size(); ++chunk) {
    const uint32_t address = factor.is_transposed
                                 ? descriptor.across_lines(factor.first_line / 8 + chunk / 16, chunk % 16)
                                 : descriptor.along_k(factor.first_line + chunk / 2, chunk % 2);
    offsets[chunk] = address - (region.base & kSharedAddressBits);
    if (uint64_t{offsets[chunk]} + kChunk <= region.size) continue;
    warp.fault(FaultKind::out_of_bounds, in, 0,
               fmt::format("makes wgmma read out of bounds, at byte {} of {}, which has {} bytes.",
                           static_cast<int32_t>(offsets[chunk]), region.name(), region.size));
  }
  note_async_access({in, warps, 0, region, offsets, Use::reads, completion});
  mark_lines(warp, in, factor, region, offsets, marks);
  (factor.is_transposed ? unpack_across_lines : unpack_along_k)(region, offsets, factor, values);
}

}  // namespace ulpscope::ptx
