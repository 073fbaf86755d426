#include "device/device.h"

#include <algorithm>
#include <utility>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"
#include "ptx/machine/grid.h"
#include "ptx/machine/races.h"

namespace ulpscope::ptx {
namespace {

// More than 8 is not portable, but Hopper allows it.
constexpr int kLargestCluster = 16;

bool fits_within(const Dim3& extents, const Dim3& limits) {
  return std::ranges::equal(extents, limits,
                            [](uint32_t extent, uint32_t limit) { return extent >= 1 && extent <= limit; });
}

template <typename Extents>
std::string extents_text(const Extents& extents) {
  return fmt::format("[{}, {}, {}]", extents[0], extents[1], extents[2]);
}

void fit_cluster(const Kernel& kernel, const Architecture& architecture, LaunchShape& shape) {
  const Function& entry = *kernel.program.entry;
  if (const auto& wanted = entry.required_cluster) {
    require(volume(shape.cluster) == 1 || std::ranges::equal(shape.cluster, *wanted),
            "{} is compiled for clusters of {} blocks.", quote(kernel.name()), extents_text(*wanted));
    std::ranges::copy(*wanted, shape.cluster.begin());
  }
  require(fits_within(shape.cluster, {kLargestCluster, kLargestCluster, kLargestCluster}) &&
              volume(shape.cluster) <= kLargestCluster,
          "a cluster has from 1 to {} blocks, not {}.", kLargestCluster, extents_text(shape.cluster));
  if (volume(shape.cluster) == 1) return;
  require(architecture.has_clusters(), "clusters need Hopper or later, and the unit is {}.", architecture.name);
  for (size_t axis = 0; axis < shape.grid.size(); ++axis) {
    if (entry.counts_clusters) shape.grid[axis] *= shape.cluster[axis];
    require(shape.grid[axis] % shape.cluster[axis] == 0, "clusters of {} blocks do not divide the grid {}.",
            extents_text(shape.cluster), extents_text(shape.grid));
  }
  const int64_t warps = (volume(shape.block) + kWarpSize - 1) / kWarpSize * volume(shape.cluster);
  require(std::cmp_less_equal(warps * kWarpSize, Stamp::kThreadBits + 1),
          "the interpreter takes clusters of at most {} threads.", Stamp::kThreadBits + 1);
  require(std::cmp_less_equal(kernel.program.variables.size() * (volume(shape.cluster) + 1), kFirstLocalSlot),
          "{} has too many parameters and variables for the interpreter to run it in clusters.", quote(kernel.name()));
}

std::vector<std::byte> parameter_bytes(const Kernel& kernel, KernelArguments arguments) {
  std::vector<size_t> sizes;
  for (const std::span<const std::byte> argument : arguments) sizes.push_back(argument.size());
  check_arguments(kernel, sizes);
  std::vector<std::byte> bytes(kernel.program.parameter_bytes);
  for (size_t i = 0; i < arguments.size(); ++i)
    std::ranges::copy(arguments[i], bytes.begin() + kernel.parameters()[i].offset);
  return bytes;
}

// Tells the machine which allocations a launch is likely to write, and learns from those that it did.
class WriteGuess {
 public:
  WriteGuess(Kernel& kernel, DeviceMemory& memory, std::span<const std::byte> parameters)
      : kernel_(kernel), table_(memory.table()) {
    for (size_t slot = 0; slot < table_.size(); ++slot) {
      if (table_[slot] != nullptr) table_[slot]->may_change = kernel.written_slots.contains(slot);
    }
    for (size_t word = 0; word < parameters.size() / sizeof(Address); ++word) {
      Allocation* allocation = memory.find(load_unaligned<Address>(&parameters[word * sizeof(Address)])).allocation;
      if (allocation == nullptr) continue;
      const bool is_filled = is_all_written(allocation->states);
      // A fully written allocation can drop its byte states, so that reading it needs no checks.
      if (is_filled && !allocation->is_scratch) allocation->states = {};
      allocation->may_change = allocation->may_change || !is_filled || kernel.written_words.contains(word);
      arguments_.emplace_back(word, allocation);
    }
    for (const Allocation* allocation : table_) guessed_.push_back(allocation != nullptr && allocation->may_change);
  }

  void learn() {
    for (size_t slot = 0; slot < table_.size(); ++slot) {
      if (table_[slot] == nullptr || !table_[slot]->may_change || guessed_[slot]) continue;
      const auto found = std::ranges::find(arguments_, table_[slot], &std::pair<size_t, Allocation*>::second);
      found != arguments_.end() ? kernel_.written_words.insert(found->first) : kernel_.written_slots.insert(slot);
    }
  }

 private:
  Kernel& kernel_;
  const GlobalMemory& table_;
  std::vector<std::pair<size_t, Allocation*>> arguments_;
  std::vector<bool> guessed_;
};

}  // namespace

Device::Device(DeviceOptions options) : options_(std::move(options)) { reset_variables(); }

LoadedModule& Device::load(std::shared_ptr<const Module> module) {
  const size_t first_slot = memory_.reserve(module->variables.size());
  return modules_.emplace_back(LoadedModule{std::move(module), first_slot});
}

LinkOptions Device::link_options(const LoadedModule& module) const {
  return {.unit = options_.unit, .first_slot = module.first_slot, .waivers = options_.waivers};
}

Kernel& Device::kernel(LoadedModule& module, std::string_view symbol) {
  const auto found = module.kernels.find(symbol);
  if (found != module.kernels.end()) return found->second;
  return module.kernels.emplace(symbol, Kernel{module, link_program(module.source, symbol, link_options(module))})
      .first->second;
}

void Device::add_variable(size_t slot, const Variable& variable) {
  if (memory_.table()[slot] != nullptr) return;
  const Allocation& allocation =
      memory_.put(slot, {.name = "variable " + quote(demangled(variable.name))}, variable.size);
  std::ranges::copy(variable.initial, allocation.data.begin());
}

Address Device::variable(const LoadedModule& module, std::string_view symbol) {
  const auto found = module.source->variable_index.find(symbol);
  require(found != module.source->variable_index.end(), "{} has no variable {}.", module.source->name, quote(symbol));
  const size_t slot = module.first_slot + found->second;
  if (memory_.table()[slot] != nullptr) return global_address(slot);
  const Program program = link_variable(module.source, module.source->variables[found->second], link_options(module));
  for (const auto& [other, variable] : program.globals) add_variable(other, variable);
  if (!program.globals.contains(slot)) add_variable(slot, program.variables[1]);
  return global_address(slot);
}

void Device::reset_variables() {
  for (const LoadedModule& module : modules_) {
    for (size_t slot = module.first_slot; slot < module.first_slot + module.source->variables.size(); ++slot) {
      const auto& variable = memory_.table()[slot];
      // The host holds pointers into __managed__ variables.
      if (variable == nullptr || !variable->is_host_visible) memory_.clear(slot);
    }
  }
  memory_.put(global_slot(kGridWorkspace), {.name = "the grid's workspace"}, kGridWorkspaceBytes);
}

GivenConstants Device::given_constants(const Kernel& kernel) {
  GivenConstants constants;
  const auto& indices = kernel.module.source->variable_index;
  for (size_t slot = 1; slot < kernel.program.variables.size(); ++slot) {
    const Variable& variable = kernel.program.variables[slot];
    const auto found = indices.find(variable.name);
    if (variable.space != Space::constant || found == indices.end()) continue;
    if (const Allocation* given = memory_.table()[kernel.module.first_slot + found->second])
      constants[slot] = given->data;
  }
  return constants;
}

LaunchShape Device::fitted(const Kernel& kernel, LaunchShape shape) const {
  const Function& entry = *kernel.program.entry;
  const int64_t threads = volume(shape.block);
  require(fits_within(shape.block, kLargestBlock) && threads <= kMostBlockThreads,
          "a block has at most {} threads, and from 1 to 64 along z, not {}.", kMostBlockThreads,
          extents_text(shape.block));
  require(fits_within(shape.grid, kLargestGrid), "a grid has from [1, 1, 1] to {} blocks, not {}.",
          extents_text(kLargestGrid), extents_text(shape.grid));
  if (const auto& most = entry.largest_block) {
    const int64_t allowed = (*most)[0] * (*most)[1] * (*most)[2];
    if (threads > allowed)
      fail("{} is compiled for blocks of at most {} threads, not {}.", quote(kernel.name()), allowed, threads);
  }
  if (const auto& wanted = entry.required_block; wanted && !std::ranges::equal(shape.block, *wanted))
    fail("{} is compiled for block = {}.", quote(kernel.name()), extents_text(*wanted));
  const int64_t shared = kernel.program.dynamic_shared_offset - kReservedSharedBytes + shape.dynamic_shared;
  if (shared > architecture().block_shared_bytes) {
    fail("{} needs {} bytes of shared memory, and {} gives a block at most {}.", quote(kernel.name()), shared,
         architecture().name, architecture().block_shared_bytes);
  }
  fit_cluster(kernel, architecture(), shape);
  return shape;
}

void Device::launch(Kernel& kernel, const LaunchShape& shape, KernelArguments arguments, KernelOutput& output,
                    std::optional<GlobalByte> watched) {
  for (const auto& [slot, variable] : kernel.program.globals) add_variable(slot, variable);
  const int64_t shared = kernel.program.shared_bytes + shape.dynamic_shared;
  const KernelLaunch launch = {.program = kernel.program,
                               .global = memory_.table(),
                               .parameters = parameter_bytes(kernel, arguments),
                               .constants = given_constants(kernel),
                               .shape = fitted(kernel, shape),
                               .resident_blocks = int64_t{architecture().multiprocessors} *
                                                  architecture().occupancy(volume(shape.block), shared),
                               .step_limit = options_.step_limit,
                               .checks_faults = options_.checks_faults,
                               .captures_mma = options_.captures_mma,
                               .stores_replicas = options_.stores_replicas,
                               .watched = watched};
  WriteGuess guess(kernel, memory_, launch.parameters);
  run_grid(launch, output);
  guess.learn();
}

void check_arguments(const Kernel& kernel, std::span<const size_t> sizes) {
  const std::span<const Variable> parameters = kernel.parameters();
  if (parameters.size() != sizes.size())
    fail("{} takes {} arguments, not {}.", quote(kernel.name()), parameters.size(), sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (std::cmp_not_equal(parameters[i].size, sizes[i]))
      fail("argument {} of {} takes {} bytes, not {}.", i + 1, quote(kernel.name()), parameters[i].size, sizes[i]);
  }
}

std::string printable_output(std::string_view printed) {
  std::vector<std::string> lines;
  for (const std::string_view line : split_at(printed, '\n')) {
    std::vector<std::string> cells;
    for (const std::string_view cell : split_at(line, '\t')) cells.push_back(printable(cell));
    lines.push_back(join(cells, "\t"));
  }
  return join(lines, "\n");
}

}  // namespace ulpscope::ptx
