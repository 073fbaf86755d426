#include "api/bitnet.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "api/checkpoint.h"
#include "base/error.h"
#include "io/encodings.h"
#include "io/save.h"
#include "layout/bitnet.h"
#include "numeric/convert.h"

namespace ulpscope {
namespace {

// The kernel's eight threads of a row each take 16 activations a step.
constexpr int64_t kKernelStep = 128;

std::optional<std::vector<double>> numbers_with_commas(std::string_view text) {
  std::vector<double> numbers;
  for (size_t start = 0; start <= text.size();) {
    const std::string_view item = text.substr(start, text.find(',', start) - start);
    const auto [end, error] = std::from_chars(item.data(), item.data() + item.size(), numbers.emplace_back());
    if (error != std::errc{} || end != item.data() + item.size()) return std::nullopt;
    start += item.size() + 1;
  }
  return numbers;
}

Tensor load_described_tensor(const std::string& source) {
  const NamedTensor entry = load_single_tensor(source);
  require(!entry.headerless, "{}: nothing says what its bytes are. Add a format, as in FILE:bf16.", source);
  return entry.tensor;
}

std::vector<double> load_bf16_scales(const std::string& text, std::string_view option, Trace& result) {
  std::optional<std::vector<double>> scales = numbers_with_commas(text);
  if (!scales) {
    const Tensor tensor = load_described_tensor(text);
    const bool holds_bits = !is_float(tensor.format()) && bytes_of(tensor.format()) == 2;
    if (holds_bits) result.notes.push_back(fmt::format("took the 16-bit integers of {} for bf16 bits", option));
    scales = (holds_bits ? reinterpreted(tensor, Format::bf16, tensor.shape()) : tensor).values();
  }
  if (!holds_all(Format::bf16, *scales)) result.notes.push_back(fmt::format("rounded {} to bf16", option));
  return *scales;
}

Tensor scale_vector(const std::vector<double>& scales) {
  return Tensor::from_values(Format::bf16, {std::ssize(scales)}, scales);
}

bitnet::Quantized load_activations(const BitnetMultiplyRequest& request, Trace& result) {
  const Tensor input = load_described_tensor(request.input);
  if (request.input_scale.empty()) {
    require(is_float(input.format()), "the input is already quantised, so it needs --input-scale.");
    return bitnet::quantize_activations(input);
  }
  const std::vector<double> values = input.values();
  require(holds_all(Format::i8, values) && std::ranges::none_of(values, [](double x) { return std::isnan(x); }),
          "with --input-scale the input must be whole numbers from -128 to 127. Leave it out to have them quantised.");
  return {Tensor::from_values(Format::i8, input.shape(), values),
          scale_vector(load_bf16_scales(request.input_scale, "--input-scale", result))};
}

}  // namespace

Trace bitnet_quantize(const BitnetQuantizeRequest& request) {
  require(!request.activations || request.groups.empty(),
          "--groups is for weights: each row of activations has a scale.");
  require(holds_several_tensors(request.output),
          "{} cannot hold both values and scales. Write a .safetensors or .npz file.", request.output);
  return rewrite_checkpoint(request.source, request.only, request.output, [&](const NamedTensor& entry, Trace& result) {
    const bitnet::Quantized quantized = request.activations ? bitnet::quantize_activations(entry.tensor)
                                                            : bitnet::quantize_weights(entry.tensor, request.groups);
    result.entries.push_back({entry.name, quantized.values});
    result.entries.push_back({entry.name + "_scale", quantized.scales});
  });
}

Trace bitnet_multiply(const BitnetMultiplyRequest& request) {
  Trace result;
  const bitnet::Quantized activations = load_activations(request, result);
  std::vector<double> scales = load_bf16_scales(request.weight_scale, "--weight-scale", result);
  if (request.groups.empty()) {
    const size_t given = scales.size();
    while (scales.size() > 1 && scales.back() == 0) scales.pop_back();
    if (scales.size() < given) result.notes.emplace_back("took the zeros at the end of --weight-scale for padding");
    if (scales.size() > 1) {
      result.notes.push_back(
          fmt::format("the {} weight scales share the rows equally, as in the kernel; see --groups", scales.size()));
    }
  }
  const bitnet::Product product =
      bitnet::multiply(load_single_tensor(request.packed).tensor, scale_vector(scales), request.groups, activations);
  if (activations.values.shape().back() % kKernelStep != 0) {
    result.notes.push_back(fmt::format("the GPU kernel itself needs K to be a multiple of {}", kKernelStep));
  }
  result.entries.push_back({"out", product.output});
  if (holds_several_tensors(request.output)) result.entries.push_back({"acc", product.sums});
  save_trace(result, request.output);
  return result;
}

}  // namespace ulpscope
