// Turns a function of one thread's operands into a LaneKernel. Compiled once for each SIMD target.
//
// The loops have 32 steps and no branches, which is all that the compiler needs to vectorise them. Highway's own
// operations would not do: many instructions mix widths, or have no counterpart there.
#if defined(ULPSCOPE_PTX_SIMD_LANE_LOOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ULPSCOPE_PTX_SIMD_LANE_LOOP_INL_H
#undef ULPSCOPE_PTX_SIMD_LANE_LOOP_INL_H
#else
#define ULPSCOPE_PTX_SIMD_LANE_LOOP_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <bit>
#include <string_view>
#include <type_traits>
#include <utility>

#include "ptx/simd/lane_kernels.h"

// A result may be the same register as a source, but no lane depends on another.
#undef ULPSCOPE_FOR_LANES
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared.
#if HWY_COMPILER_CLANG
#define ULPSCOPE_FOR_LANES(i) _Pragma("clang loop vectorize(assume_safety)") for (int i = 0; i < kWarpSize; ++i)
#else
#define ULPSCOPE_FOR_LANES(i) _Pragma("GCC ivdep") for (int i = 0; i < kWarpSize; ++i)
#endif
// NOLINTEND(bugprone-macro-parentheses)

HWY_BEFORE_NAMESPACE();
namespace ulpscope::ptx::HWY_NAMESPACE {

using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;

template <typename T>
using Stored = std::conditional_t<sizeof(T) == 8, u64, u32>;

template <typename T>
HWY_INLINE T from_register(const void* values, int lane) {
  const Stored<T> bits = static_cast<const Stored<T>*>(values)[lane];
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<T>(bits);
  } else {
    return static_cast<T>(bits);
  }
}

template <typename T>
HWY_INLINE Stored<T> to_register(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<Stored<T>>(value);
  } else if constexpr (std::is_same_v<T, bool>) {
    return value ? 1 : 0;
  } else {
    return static_cast<std::make_unsigned_t<T>>(value);
  }
}

template <typename Function, typename Signature, typename Indices>
struct LaneLoop;

template <typename Function, typename Result, typename... Sources, size_t... kIndices>
struct LaneLoop<Function, Result(Sources...), std::index_sequence<kIndices...>> {
  HWY_FLATTEN static void run(void* result, const void* a, const void* b, const void* c, const void* d) {
    const void* const sources[] = {a, b, c, d};
    auto* const results = static_cast<Stored<Result>*>(result);
    ULPSCOPE_FOR_LANES(i) results[i] = to_register(Function()(from_register<Sources>(sources[kIndices], i)...));
  }
};

template <typename Function, typename Result, typename... Sources>
constexpr LaneKernel kernel_of(Result (Function::* /*call*/)(Sources...) const) {
  return LaneLoop<Function, Result(Sources...), std::index_sequence_for<Sources...>>::run;
}

// The types of the lambda's parameters and result say how the registers are read and written.
template <typename Function>
constexpr LaneKernel each(Function /*function*/) {
  return kernel_of<Function>(&Function::operator());
}

}  // namespace ulpscope::ptx::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
