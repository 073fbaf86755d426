#include "ptx/machine/memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "ptx/machine/block.h"

namespace ulpscope::ptx {

// Buffers are large, and memcmp is quick.
bool is_all_written(std::span<const ByteState> states) {
  return states.empty() ||
         (states[0] == ByteState::written && std::memcmp(states.data(), states.data() + 1, states.size() - 1) == 0);
}

std::string element_text(int64_t index, const Shape& shape) {
  Shape position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    position[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return shape_text(position);
}

std::string Region::name() const {
  if (allocation != nullptr) return allocation->name;
  const std::string own = quote(demangled(variable->name)) + (owner != nullptr ? " of " + owner->name() : "");
  if (variable->is_dynamic) return "dynamic shared memory " + own;
  if (space == Space::parameter) return "parameter " + own;
  if (variable->name.starts_with("__local_depot")) return "the function's local variables " + own;
  return fmt::format("{} variable {}", space == Space::constant ? "constant" : space_name(space), own);
}

std::string Region::place(int64_t offset) const {
  std::string text = fmt::format("byte {} of {}", offset, name());
  if (allocation == nullptr || allocation->shape.empty() || static_cast<uint64_t>(offset) >= size) return text;
  return fmt::format("{} (element {})", text, element_text(offset / allocation->element_bytes, allocation->shape));
}

GlobalView::GlobalView(const GlobalMemory& memory) : slots_(memory.size()) {
  for (size_t slot = 0; slot < memory.size(); ++slot) {
    Allocation* allocation = memory[slot];
    if (allocation == nullptr) continue;
    slots_[slot] = {.data = allocation->data.data(),
                    .states = allocation->states.empty() ? nullptr : allocation->states.data(),
                    .base = global_address(slot),
                    .size = allocation->data.size(),
                    .space = Space::global,
                    .footprint = allocation->may_change ? &footprints_.emplace_back(allocation->data.size()) : nullptr,
                    .allocation = allocation};
    if (!allocation->is_host_visible) continue;
    on_host_.emplace_back(slots_[slot]).base = reinterpret_cast<uintptr_t>(allocation->data.data());
  }
  std::ranges::sort(on_host_, {}, &Region::base);
}

const Region& GlobalView::host_region_at(uint64_t address) const {
  // An address a little past the end is more likely an overrun than a pointer to other memory of the host.
  constexpr uint64_t kNear = 4096;
  const auto after = std::ranges::upper_bound(on_host_, address, {}, &Region::base);
  return after != on_host_.begin() && address - after[-1].base < after[-1].size + kNear ? after[-1] : kNoRegion;
}

bool GlobalView::absorb(GlobalView& other) {
  for (size_t i = 0; i < footprints_.size(); ++i) {
    if (footprints_[i].absorb(other.footprints_[i])) return true;
  }
  return false;
}

size_t shared_stride(const KernelLaunch& launch) {
  if (std::ranges::count(launch.program.variables, Space::shared, &Variable::space) == 0) return 0;
  return (launch.program.dynamic_shared_offset + launch.shape.dynamic_shared + kChunk - 1) / kChunk * kChunk;
}

BlockMemory::BlockMemory(const KernelLaunch& launch, const GlobalView& global, int rank)
    : global_(global),
      rank_(rank),
      own_slots_(launch.program.variables.size()),
      shared_(shared_stride(launch) + kWordOverread),
      local_(launch.program.local_bytes * volume(launch.shape.block)),
      read_only_(launch.parameters),
      shared_states_(launch.checks_faults ? shared_.size() : 0),
      local_states_(launch.checks_faults ? local_.size() : 0),
      variables_(own_slots_) {
  const Program& program = launch.program;
  std::vector<int64_t> offsets;
  for (const Variable& variable : program.variables) {
    offsets.push_back(variable.offset);
    if (variable.space != Space::constant) continue;
    offsets.back() = std::ssize(read_only_);
    const auto given = launch.constants.find(offsets.size() - 1);
    const std::span<const std::byte> values = given != launch.constants.end() ? given->second : variable.initial;
    read_only_.insert(read_only_.end(), values.begin(), values.end());
    read_only_.resize(offsets.back() + variable.size);
  }
  for (size_t slot = 1; slot < offsets.size(); ++slot) {
    const Variable& variable = program.variables[slot];
    const bool is_shared = variable.space == Space::shared;
    variables_[slot] = {
        .data = (is_shared ? shared_ : read_only_).data() + offsets[slot],
        .states = is_shared && launch.checks_faults ? shared_states_.data() + offsets[slot] : nullptr,
        .base = window_address(slot) + (is_shared ? offsets[slot] : 0),
        .size = variable.is_dynamic ? launch.shape.dynamic_shared : static_cast<uint64_t>(variable.size),
        .space = variable.space,
        .shared_offset = static_cast<uint32_t>(rank * shared_stride(launch) + offsets[slot]),
        .variable = &variable};
  }
  for (const Variable& variable : program.locals) {
    const int64_t offset = variable.offset * volume(launch.shape.block);
    locals_.push_back({.data = local_.data() + offset,
                       .states = launch.checks_faults ? local_states_.data() + offset : nullptr,
                       .base = window_address(kFirstLocalSlot + locals_.size()),
                       .size = static_cast<uint64_t>(variable.size),
                       .space = Space::local,
                       .stride = static_cast<uint32_t>(variable.size),
                       .variable = &variable});
  }
}

void BlockMemory::add_neighbour(const BlockMemory& neighbour, Block* owner) {
  const uint64_t shift = variables_.size() << kWindowSlotBits;
  for (size_t slot = 0; slot < own_slots_; ++slot) {
    Region region = neighbour.variables_[slot].space == Space::shared ? neighbour.variables_[slot] : kNoRegion;
    region.base += shift;
    region.owner = owner;
    variables_.push_back(region);
  }
}

const Region& BlockMemory::shared_region_at(uint32_t address) const {
  for (const Region& region : std::span(variables_).first(own_slots_)) {
    if (region.space == Space::shared && address - (region.base & kSharedAddressBits) < region.size) return region;
  }
  return kNoRegion;
}

const Region& BlockMemory::spare_region(uint32_t size) {
  spare_bytes_.assign(size, std::byte{0});
  return spare_ = {.data = spare_bytes_.data(), .size = size};
}

uint64_t BlockMemory::address_in(int rank, uint64_t address) const {
  const size_t slot = static_cast<uint32_t>(address) >> kWindowSlotBits;
  const size_t moved = slot % own_slots_ + (rank == rank_ ? 0 : (rank + 1) * own_slots_);
  return address + ((moved - slot) << kWindowSlotBits);
}

int BlockMemory::rank_of(uint64_t address) const {
  const size_t slot = static_cast<uint32_t>(address) >> kWindowSlotBits;
  return slot < own_slots_ ? rank_ : static_cast<int>(slot / own_slots_) - 1;
}

void BlockMemory::start_block() {
  std::ranges::fill(shared_states_, ByteState::unwritten);
  std::ranges::fill(local_states_, ByteState::unwritten);
  for (const Region& region : std::span(variables_).first(own_slots_)) {
    if (region.variable == nullptr || !region.variable->starts_as_zeros) continue;
    std::fill_n(region.data, region.size, std::byte{0});
    if (region.states != nullptr) std::fill_n(region.states, region.size, ByteState::written);
  }
}

void BlockMemory::forget_local(size_t local, int first_thread, LaneMask lanes) {
  const Region& region = locals_[local];
  if (region.states == nullptr) return;
  for (const int lane : EachLane{lanes}) {
    std::fill_n(region.states + (first_thread + lane) * region.size, region.size, ByteState::unwritten);
  }
}

}  // namespace ulpscope::ptx
