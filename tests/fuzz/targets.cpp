#include "fuzz/targets.h"

#include <algorithm>
#include <array>
#include <vector>

#include "api/model.h"
#include "base/error.h"
#include "base/kernel_fault.h"
#include "check/recorded/limits.h"
#include "device/fat_binary.h"
#include "io/file.h"
#include "io/source.h"
#include "launch/launch_file.h"
#include "layout/description.h"
#include "layout/index_map.h"
#include "layout/packing.h"
#include "layout/verify.h"
#include "numeric/precision.h"
#include "pairing/name_map.h"

namespace ulpscope::fuzz {
namespace {

// A few bytes can rightly ask for hours of work, so larger tensors are only sampled, and larger inputs not run.
constexpr int64_t kMostElements = 1 << 14;

void read_both_ends(const Tensor& tensor) {
  std::vector<double> values(std::min(tensor.size(), kMostElements));
  tensor.read(0, values);
  tensor.read(tensor.size() - std::ssize(values), values);
}

void use_source(const std::string& path) {
  for (const NamedTensor& entry : load_source(path).entries) read_both_ends(entry.tensor);
}

Tensor ones(Format format, const Shape& shape) {
  require(element_count(shape) <= kMostElements, "too large to try.");
  return Tensor::from_values(format, shape, std::vector<double>(element_count(shape), 1));
}

void run_on_ones(const std::string& path) {
  std::unique_ptr<Model> model = load_model(path);
  std::vector<Tensor> inputs;
  for (const InputInfo& input : model->inputs()) {
    Shape shape;
    for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>(1)))
      shape.push_back(axis.extent.value_or(2));
    inputs.push_back(input.fallback ? *input.fallback : ones(input.format, shape));
  }
  std::vector<std::string> notes;
  if (auto fitted = model->fitted_to(inputs, notes)) model = std::move(fitted);
  run_stages(
      *model, inputs, Precision::declared(), [](size_t) { return true; },
      [](size_t, const Tensor& value) { read_both_ends(value); });
}

void use_ptx(const std::string& /*path*/) {
  try {
    run_on_ones("launch.toml");
  } catch (const KernelFault&) {  // NOLINT(bugprone-empty-catch): most changed kernels have one.
  }
}

void use_fat_binary(const std::string& path) {
  const Bytes contents = map_file(path);
  const std::vector<ptx::EmbeddedPtx> all = ptx::read_fat_binary(contents.span());
  for (const int capability : {75, 90, 100}) {
    if (const ptx::EmbeddedPtx* chosen = ptx::choose_ptx(all, capability)) chosen->text();
  }
}

void use_package(const std::string& /*path*/) { run_on_ones("model.mlpackage"); }

// It stops before the files that the launch names, which could be any.
void use_launch(const std::string& path) {
  const Launch launch = LaunchFile(path, {}).launch({{"n", 70}});
  const std::vector<uint64_t> addresses(launch.buffers.size());
  for (const Pass& pass : launch.passes) {
    for (const PassArgument& argument : pass.arguments) argument.bytes(addresses);
  }
}

void use_layout(const std::string& path) {
  const Layout layout = read_layout(path);
  layout_toml(layout);
  const Shape shape = padded_shape(layout, Shape(layout.axes.size(), 3));
  const Tensor plain = ones(Format::i8, shape);
  prove_layout(layout, shape);
  read_both_ends(unpack(layout, pack(layout, plain).tensor, shape));
}

void use_name_map(const std::string& path) {
  for (const MapLine& line : parse_name_map(map_file(path).text())) line.translate("blk.0.attn.blk.0.attn");
}

constexpr auto kTargets = std::to_array<Target>({
    {"npy", "input.npy", use_source},
    {"npz", "input.npz", use_source},
    {"safetensors", "input.safetensors", use_source},
    {"pickle", "input.pt", use_source},
    {"gguf", "input.gguf", use_source},
    {"png", "input.png", use_source},
    {"text", "input.txt", use_source},
    {"dump", "input.ulpdump", use_source},
    {"json", "input.json", use_source},
    {"onnx", "input.onnx", run_on_ones},
    {"coreml", "model.mlpackage/Data/com.apple.CoreML/model.mlmodel", use_package},
    {"ptx", "input.ptx", use_ptx},
    {"fatbin", "input.fatbin", use_fat_binary},
    {"launch", "input.toml", use_launch},
    {"layout", "input.toml", use_layout},
    {"precision", "input.toml", [](const std::string& path) { parse_precision(path); }},
    {"limits", "input.toml", [](const std::string& path) { read_limits(path); }},
    {"map", "input.map", use_name_map},
});

}  // namespace

std::span<const Target> targets() { return kTargets; }

}  // namespace ulpscope::fuzz
