#include "ulpscope/ulpscope.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <tuple>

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

// Programs that were built with an earlier release lay these out themselves. To change one, start a namespace v2.
TEST(Library, TheStructsKeepTheirMembers) {
  using Text = std::string;
  using Shape = std::vector<int64_t>;
  const auto [name, format, shape, data] = ulpscope::v1::TensorView{};
  testing::StaticAssertTypeEq<decltype(std::tuple(name, format, shape, data)),
                              std::tuple<Text, Text, Shape, const void*>>();
  const auto [source, views] = ulpscope::v1::Tensors(std::filesystem::path("dump") / "x.npy");
  testing::StaticAssertTypeEq<decltype(std::tuple(source, views)),
                              std::tuple<Text, std::vector<ulpscope::TensorView>>>();
  EXPECT_EQ(source, "dump/x.npy");

  const auto [passed, verdict, first_difference, text, json] =
      ulpscope::v1::Outcome{.passed = true, .verdict = "v", .first_difference = "f", .text = "t", .json = "j"};
  EXPECT_EQ(std::tuple(passed, verdict, first_difference, text, json), std::tuple(true, "v", "f", "t", "j"));
  const auto [stage, stored_as, extents, values] =
      ulpscope::v1::StageValues{.name = "n", .format = "f", .shape = {1}, .values = {2}};
  EXPECT_EQ(std::tuple(stage, stored_as, extents, values), std::tuple("n", "f", Shape{1}, std::vector{2.0}));
}

TEST(Library, AnExceptionIsInTheReport) {
  const std::string report = testing::TempDir() + "ulpscope_library_report.xml";
  EXPECT_THROW(diff_with({"--junit", report}, "f17"), std::runtime_error);
  std::stringstream text;
  text << std::ifstream(report).rdbuf();
  std::filesystem::remove(report);
  EXPECT_THAT(text.str(), testing::AllOf(testing::HasSubstr("<error"), testing::HasSubstr("is not a number format")));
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
