#include "measure/close/screen.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "measure/close/screen.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ulpscope::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// For a count that is a multiple of the lanes.
template <typename Tag, typename T>
HWY_INLINE bool vectors_pass(Tag d, const Screen<T>& screen, const T* actual, const T* expected, size_t count) {
  const auto rtol = hn::Set(d, screen.rtol);
  const auto atol = hn::Set(d, screen.atol);
  const auto cap = hn::Set(d, screen.cap);
  auto passed = hn::Eq(cap, cap);
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto a = hn::LoadU(d, actual + i);
    const auto e = hn::LoadU(d, expected + i);
    const auto distance = hn::Abs(a - e);
    passed = hn::And(passed, hn::Or(a == e, hn::And(distance <= cap, distance <= atol + rtol * hn::Abs(e))));
  }
  return hn::AllTrue(d, passed);
}

template <typename T>
HWY_INLINE bool elements_pass(const Screen<T>& screen, const T* actual, const T* expected, size_t count) {
  const hn::ScalableTag<T> d;
  const size_t whole = count - count % hn::Lanes(d);
  return vectors_pass(d, screen, actual, expected, whole) &&
         vectors_pass(hn::CappedTag<T, 1>(), screen, actual + whole, expected + whole, count - whole);
}

bool floats_pass(const Screen<float>& screen, const float* actual, const float* expected, size_t count) {
  return elements_pass(screen, actual, expected, count);
}

bool doubles_pass(const Screen<double>& screen, const double* actual, const double* expected, size_t count) {
  return elements_pass(screen, actual, expected, count);
}

}  // namespace ulpscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ulpscope {

HWY_EXPORT(floats_pass);
HWY_EXPORT(doubles_pass);

bool all_pass(const Screen<float>& screen, const float* actual, const float* expected, size_t count) {
  return HWY_DYNAMIC_DISPATCH(floats_pass)(screen, actual, expected, count);
}

bool all_pass(const Screen<double>& screen, const double* actual, const double* expected, size_t count) {
  return HWY_DYNAMIC_DISPATCH(doubles_pass)(screen, actual, expected, count);
}

}  // namespace ulpscope
#endif
