#include "ptx/machine/memory.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "ptx/program/addresses.h"

namespace ulpscope::ptx {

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
  const std::string own = quote(demangled(variable->name));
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

BlockMemory::BlockMemory(const MemoryPlan& plan)
    : program_(plan.program),
      shared_(program_.shared_bytes + plan.dynamic_shared),
      local_(program_.local_bytes * plan.threads),
      read_only_(plan.parameters),
      shared_states_(plan.checks_faults ? shared_.size() : 0),
      local_states_(plan.checks_faults ? local_.size() : 0) {
  for (const auto& [slot, allocation] : plan.global) map_global(slot, *allocation, plan.footprints);

  std::vector<int64_t> offsets;
  for (const Variable& variable : program_.variables) {
    offsets.push_back(variable.is_dynamic ? program_.shared_bytes : variable.offset);
    if (variable.space != Space::constant) continue;
    offsets.back() = std::ssize(read_only_);
    read_only_.insert(read_only_.end(), variable.initial.begin(), variable.initial.end());
    read_only_.resize(offsets.back() + variable.size);
    const auto given = plan.constants.find(offsets.size() - 1);
    if (given != plan.constants.end()) std::ranges::copy(given->second, read_only_.begin() + offsets.back());
  }
  variables_.resize(offsets.size());
  for (size_t slot = 1; slot < offsets.size(); ++slot) {
    const Variable& variable = program_.variables[slot];
    const bool is_shared = variable.space == Space::shared;
    variables_[slot] = {.data = (is_shared ? shared_ : read_only_).data() + offsets[slot],
                        .states = is_shared && plan.checks_faults ? shared_states_.data() + offsets[slot] : nullptr,
                        .base = window_address(slot),
                        .size = variable.is_dynamic ? plan.dynamic_shared : static_cast<uint64_t>(variable.size),
                        .space = variable.space,
                        .shared_offset = static_cast<uint32_t>(offsets[slot]),
                        .variable = &variable};
  }
  for (const Variable& variable : program_.locals) {
    const int64_t offset = variable.offset * plan.threads;
    locals_.push_back({.data = local_.data() + offset,
                       .states = plan.checks_faults ? local_states_.data() + offset : nullptr,
                       .base = window_address(kFirstLocalSlot + locals_.size()),
                       .size = static_cast<uint64_t>(variable.size),
                       .space = Space::local,
                       .stride = static_cast<uint32_t>(variable.size),
                       .variable = &variable});
  }
}

void BlockMemory::map_global(size_t slot, Allocation& allocation, Footprints& footprints) {
  std::vector<Region>& regions = slot < kFirstVariableSlot ? buffers_ : globals_;
  const size_t index = slot < kFirstVariableSlot ? slot : slot - kFirstVariableSlot;
  regions.resize(std::max(regions.size(), index + 1));
  regions[index] = {.data = allocation.data.data(),
                    .states = allocation.states.empty() ? nullptr : allocation.states.data(),
                    .base = global_address(slot),
                    .size = allocation.data.size(),
                    .space = Space::global,
                    .allocation = &allocation};
  if (!allocation.may_change) return;
  regions[index].footprint = &footprints.try_emplace(&allocation, allocation.data.size()).first->second;
}

void BlockMemory::start_block() {
  std::ranges::fill(shared_states_, ByteState::unwritten);
  std::ranges::fill(local_states_, ByteState::unwritten);
  for (const Region& region : variables_) {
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
