#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <string>
#include <string_view>

#include "base/error.h"

namespace ulpscope::testing {

// Runs `body` once for each SIMD target that was compiled and that this CPU has.
template <typename Body>
void for_each_simd_target(const Body& body) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

// Whether `body` throws an Error whose message contains `words`.
template <typename Body>
::testing::AssertionResult fails_with(std::string_view words, const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(words) != std::string_view::npos) return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << "the message was: " << error.what();
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace ulpscope::testing
