// Whole commands give the same bits on each SIMD target and with any number of threads.

#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <vector>

#include "support/samples.h"
#include "support/testing.h"
#include "ulpscope/ulpscope.h"

namespace ulpscope {
namespace {

// Runs a model in `precision`, and checks the result with a slight gain as its port, so that causes are sought too.
void expect_one_answer(const std::string& model, const Tensors& inputs, const std::string& precision) {
  std::optional<std::vector<double>> first_values;
  std::optional<std::string> first_report;
  testing::for_each_simd_target([&] {
    for (const char* threads : {"1", "3"}) {
      const Options options = {"--precision", precision, "--threads", threads};
      StageValues output = run(model, inputs, options).front();
      if (!first_values) first_values = output.values;
      EXPECT_TRUE(testing::same_bits(output.values, *first_values)) << precision << " on " << threads;
      for (double& value : output.values) value *= 1.02;
      const Outcome outcome = check(model, {{output.name, "f64", output.shape, output.values.data()}}, inputs, options);
      if (!first_report) first_report = outcome.json;
      EXPECT_EQ(outcome.json, *first_report) << precision << " on " << threads;
    }
  });
}

TEST(SameBits, OfATransformer) {
  for (const char* precision : {"f32", "f16,unit=hopper"}) {
    expect_one_answer(ULPSCOPE_EXAMPLES "/demo/model.onnx", ULPSCOPE_EXAMPLES "/demo/input.f32", precision);
  }
}

TEST(SameBits, OfTensorsThatAreSplitAmongThreads) {
  constexpr int64_t kRows = 701;
  constexpr int64_t kWidth = 75;
  const std::vector<double> x = testing::Samples(0).values(Format::f32, testing::Mix::ordinary, kRows * kWidth);
  expect_one_answer(ULPSCOPE_EXAMPLES "/wgsl/model.onnx", {{"x", "f64", {kRows, kWidth}, x.data()}}, "bf16");
}

}  // namespace
}  // namespace ulpscope
