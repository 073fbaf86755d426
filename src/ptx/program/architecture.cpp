#include "ptx/program/architecture.h"

#include "base/error.h"
#include "base/text.h"

namespace ulpscope::ptx {
namespace {

// The rows are in rising order of compute capability. nvcc 13 compiles for nothing older than sm_75.
constexpr auto kArchitectures = std::to_array<Architecture>({
    {"volta", "V100", 70, "sm_75", 96 << 10, 96 << 10, 2048, 80},
    {"turing", "T4", 75, "sm_75", 64 << 10, 64 << 10, 1024, 40},
    {"ampere", "A100", 80, "sm_80", 163 << 10, 164 << 10, 2048, 108},
    {"ada", "L40S", 89, "sm_89", 99 << 10, 100 << 10, 1536, 142},
    {"hopper", "H100", 90, "sm_90a", 227 << 10, 228 << 10, 2048, 132},
    {"blackwell", "B200", 100, "sm_100a", 227 << 10, 228 << 10, 2048, 148},
    {"blackwell-rtx", "RTX PRO 6000", 120, "sm_120a", 99 << 10, 100 << 10, 1536, 188},
});

}  // namespace

const Architecture& architecture_of(const MatrixUnit* unit) {
  // A unit such as hopper-wgmma belongs to the last architecture that its name starts with.
  const Architecture* found = &architecture_of_target(90);
  for (const Architecture& one : kArchitectures) {
    if (unit != nullptr && unit->name.starts_with(one.name)) found = &one;
  }
  return *found;
}

const MatrixUnit& parse_nvidia_unit(std::string_view name) {
  const MatrixUnit& unit = parse_unit(name);
  require(unit.name.starts_with(architecture_of(&unit).name), "the unit {} is not one of NVIDIA's.", quote(name));
  return unit;
}

const Architecture& architecture_of_target(int target) {
  return *(std::ranges::upper_bound(kArchitectures.begin() + 1, kArchitectures.end(), target, {},
                                    &Architecture::capability) -
           1);
}

}  // namespace ulpscope::ptx
