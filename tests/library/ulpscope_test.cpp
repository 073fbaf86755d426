#include "ulpscope/ulpscope.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <stdexcept>

namespace {

constexpr std::array<float, 3> kReference = {1, 2, 3};
// 1, 2 and the f16 above 3.
constexpr std::array<uint16_t, 3> kPort = {0x3C00, 0x4000, 0x4201};

ulpscope::Outcome diff_with(const ulpscope::Options& options, const char* format = "f16") {
  return ulpscope::diff({{"y", "f32", {3}, kReference.data()}}, {{"y", format, {3}, kPort.data()}}, options);
}

TEST(Library, OptionsAreTheWordsOfACommandLine) {
  EXPECT_TRUE(diff_with({"--allow-missing", "--ulp", "1", "--threads=1"}).passed);
  const ulpscope::Outcome outcome = diff_with({"--ulp=0"});
  EXPECT_FALSE(outcome.passed);
  EXPECT_EQ(outcome.verdict, "differs");
  EXPECT_EQ(outcome.first_difference, "y");
}

TEST(Library, BadArgumentsThrowWithAMessage) {
  const auto says = [](const char* words) {
    return testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr(words));
  };
  EXPECT_THAT([] { diff_with({"--ulp"}); }, says("--ulp needs a value"));
  EXPECT_THAT([] { diff_with({"--precision", "f16"}); }, says("no option \"--precision\""));
  EXPECT_THAT([] { diff_with({}, "f17"); }, says("port: tensor \"y\": \"f17\" is not a number format"));
  EXPECT_THAT([] { ulpscope::diff({{"y", "f32", {3}, nullptr}}, "absent"); }, says("is null"));
}

}  // namespace
