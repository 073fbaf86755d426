#include "ptx/simd/kernel_table.h"

#include "ptx/syntax/types.h"

namespace ulpscope::ptx {

void KernelTable::add(const char* opcodes, LaneKernel kernel) {
  for (const std::string_view opcode : split_at(opcodes, ' ')) {
    const size_t at = opcode.find('T');
    if (at == std::string_view::npos) {
      kernels.emplace(opcode, kernel);
      continue;
    }
    for (const std::string_view type : types) kernels.emplace(std::string(opcode).replace(at, 1, type), kernel);
  }
}

void KernelTable::alias(const char* opcodes, const char* original) { add(opcodes, kernels.at(original)); }

}  // namespace ulpscope::ptx
