#include "ptx/machine/kernel_launch.h"

#include <fmt/core.h>

namespace ulpscope::ptx {
namespace {

constexpr size_t kMostPrinted = 1 << 20;

std::string dim3_text(const Dim3& index) { return fmt::format("({}, {}, {})", index[0], index[1], index[2]); }

}  // namespace

std::string LaunchShape::block_name(int64_t index) const { return "block " + dim3_text(coordinates(index, grid)); }

std::string LaunchShape::thread_name(int thread) const { return "thread " + dim3_text(coordinates(thread, block)); }

void KernelOutput::print(std::string_view text) {
  if (printed.size() > kMostPrinted) return;
  printed += text.substr(0, kMostPrinted - printed.size() + 1);
  if (printed.size() > kMostPrinted) printed += "\n[the rest of what the kernel prints is left out]\n";
}

void KernelOutput::take_from(KernelOutput& later) {
  print(later.printed);
  captures.append(later.captures);
  steps += later.steps;
  later = {};
}

}  // namespace ulpscope::ptx
