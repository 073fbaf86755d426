// Compiled once for each SIMD target: include it after <hwy/foreach_target.h>.
#if defined(ULPSCOPE_NUMERIC_FUSED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ULPSCOPE_NUMERIC_FUSED_INL_H
#undef ULPSCOPE_NUMERIC_FUSED_INL_H
#else
#define ULPSCOPE_NUMERIC_FUSED_INL_H
#endif

#include <hwy/highway.h>

#include <cmath>

HWY_BEFORE_NAMESPACE();
namespace ulpscope::HWY_NAMESPACE {

// a * b + c with one rounding on every target. Highway's MulAdd rounds twice where the CPU has no such instruction.
template <typename V>
HWY_INLINE V fused(V a, V b, V c) {
  namespace hn = hwy::HWY_NAMESPACE;
#if HWY_NATIVE_FMA
  return hn::MulAdd(a, b, c);
#else
  const hn::DFromV<V> d;
  HWY_ALIGN hn::TFromV<V> lanes[3][hn::MaxLanes(d)];
  hn::Store(a, d, lanes[0]);
  hn::Store(b, d, lanes[1]);
  hn::Store(c, d, lanes[2]);
  for (size_t i = 0; i < hn::Lanes(d); ++i) lanes[2][i] = std::fma(lanes[0][i], lanes[1][i], lanes[2][i]);
  return hn::Load(d, lanes[2]);
#endif
}

}  // namespace ulpscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
