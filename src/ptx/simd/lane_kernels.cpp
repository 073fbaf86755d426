#include "ptx/simd/lane_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ptx/simd/lane_kernels.cpp"
#include <hwy/foreach_target.h>
// The rest must follow foreach_target.h.
#include <hwy/highway.h>

#include "ptx/simd/float_kernels_inl.h"
#include "ptx/simd/fragment_tools_inl.h"
#include "ptx/simd/integer_kernels_inl.h"
#include "ptx/simd/lane_tools_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ulpscope::ptx::HWY_NAMESPACE {

const LaneKernels* kernels_of_target() {
  static const LaneKernels kKernels = [] {
    KernelTable table;
    add_integer_kernels(table);
    add_float_kernels(table);
    return std::move(table.kernels);
  }();
  return &kKernels;
}

}  // namespace ulpscope::ptx::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ulpscope::ptx {

HWY_EXPORT(tools_of_target);
HWY_EXPORT(kernels_of_target);
HWY_EXPORT(fragment_tools_of_target);
HWY_EXPORT(multiply_integers_on_target);

const LaneTools& lane_tools() { return *HWY_DYNAMIC_DISPATCH(tools_of_target)(); }
const LaneKernels& lane_kernels() { return *HWY_DYNAMIC_DISPATCH(kernels_of_target)(); }
FragmentTools fragment_tools(Format format) { return HWY_DYNAMIC_DISPATCH(fragment_tools_of_target)(format); }
void multiply_integer_tile(const IntegerTile& tile) { HWY_DYNAMIC_DISPATCH(multiply_integers_on_target)(tile); }

}  // namespace ulpscope::ptx
#endif
