#pragma once

// `check`, `diff` and `run` for a C++17 program, such as a port's own unit test. Link with ulpscope::ulpscope.
//
//   const auto outcome = ulpscope::check("model.onnx", {{"output", "f16", {24, 32}, y.data()}}, "inputs.npz",
//                                        {"--precision", "f16"});
//   EXPECT_TRUE(outcome.passed) << outcome.text;
//
// Input that cannot be used, and a kernel's fault in `run`, throw a std::runtime_error with the command's
// message. Any number of threads may call at once.

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace ulpscope {
inline namespace v1 {

// Row-major elements in the caller's memory. They are not copied, and must stay as they are until the call returns.
struct TensorView {
  std::string name;
  // The name of a format, such as "f32", "bf16", "e4m3" or "i64". A format of fewer than 8 bits takes a byte for each
  // element.
  std::string format;
  std::vector<std::int64_t> shape;
  const void* data = nullptr;
};

// A set of tensors, given either as a command-line argument such as a path, or as views in the order of execution.
struct Tensors {
  Tensors() = default;
  Tensors(const char* path) : source(path) {}
  Tensors(std::string path) : source(std::move(path)) {}
  Tensors(const std::filesystem::path& path) : source(path.string()) {}
  Tensors(std::vector<TensorView> tensors) : views(std::move(tensors)) {}
  Tensors(std::initializer_list<TensorView> tensors) : views(tensors) {}

  std::string source;
  std::vector<TensorView> views;
};

// The words of a command line, such as {"--precision", "f16", "--allow-missing"}.
using Options = std::vector<std::string>;

struct Outcome {
  // This is false if the verdict is "differs" or "undecided".
  bool passed = false;
  // The verdict is "identical", "rounding", "within_tolerance", "undecided" or "differs".
  std::string verdict;
  // The reference's name for the first stage that differs. It is empty if no stage differs.
  std::string first_difference;
  // The report as the command prints it, without and with --json.
  std::string text;
  std::string json;
};

struct StageValues {
  std::string name;
  // The format that the values were stored in.
  std::string format;
  std::vector<std::int64_t> shape;
  // The elements in row-major order. They are exact, except for integers beyond 2^53.
  std::vector<double> values;
};

// Says for each stage of a port whether rounding explains its difference from a model.
Outcome check(const std::string& model, const Tensors& port, const Tensors& inputs, const Options& options = {});

// Compares two sets of tensors.
Outcome diff(const Tensors& reference, const Tensors& port, const Options& options = {});

// Evaluates a model, and returns its outputs, or what --stages asks for.
std::vector<StageValues> run(const std::string& model, const Tensors& inputs, const Options& options = {});

}  // namespace v1
}  // namespace ulpscope

#pragma GCC visibility pop
