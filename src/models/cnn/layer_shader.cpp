#include <fmt/core.h>

#include <array>

#include "base/text.h"
#include "models/cnn/export.h"

namespace ulpscope::cnn {
namespace {

constexpr int64_t kMatricesPerTap = kInputChannels / kLayerChannels;

// Invocations outside the image leave last. Until a branch has split them, lavapipe loads a weight once for all its
// lanes, which is three times as fast.
constexpr std::string_view kLayerShader =
    R"(// CNN v2, layer {layer} of {layers}, from `ulpscope export wgsl`. Dispatch ceil(width / 8) x ceil(height / 8) workgroups.
// A texel is eight f16 values. The static features are those of mip level {mip_level}.

const KERNEL_SIZE: u32 = {kernel}u;
const KERNEL_RADIUS: i32 = {radius};
const IN_CHANNELS: u32 = 12u;
const OUT_CHANNELS: u32 = 4u;

@group(0) @binding(0) var static_features: texture_2d<u32>;
@group(0) @binding(1) var layer_input: texture_2d<u32>;
@group(0) @binding(2) var output_tex: texture_storage_2d<rgba32uint, write>;
{weight_file}
fn unpack4(words: vec2u) -> vec4f {{
  return vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
}}
{add_product}
// Adds one tap of the kernel. Its matrices are those of the previous layer, the colours and the position. Each has a
// column for an input channel.
fn add_tap(sum: vec4f, at: vec2i, a: mat4x4f, b: mat4x4f, c: mat4x4f) -> vec4f {{
  let inside = clamp(at, vec2i(0), vec2i(textureDimensions(static_features)) - 1);
  let previous = textureLoad(layer_input, inside, 0);
  let features = textureLoad(static_features, inside, 0);
  let total = {total};
  return {padded_total};
}}

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u{more_parameters}) {{
{prologue}  let pixel = vec2i(id.xy);
  var sum = vec4f(0.0);
{taps}  let result = {activation};
  if any(id.xy >= textureDimensions(static_features)) {{
    return;
  }}
  textureStore(output_tex, pixel, vec4u(pack2x16float(result.xy), pack2x16float(result.zw), 0u, 0u));
}}
)";

constexpr std::string_view kTotalOfMatrices =
    "sum + a * unpack4(previous.xy) + b * unpack4(features.xy) + c * unpack4(features.zw)";
constexpr std::string_view kTotalInOrder =
    "add_product(add_product(add_product(sum, a, previous.xy), b, features.xy), c, features.zw)";
constexpr std::string_view kProductInOrder = R"(
// One channel after another, in upstream's order.
fn add_product(sum: vec4f, m: mat4x4f, words: vec2u) -> vec4f {
  let x = unpack4(words);
  return sum + m[0] * x.x + m[1] * x.y + m[2] * x.z + m[3] * x.w;
}
)";

// A workgroup unpacks the weights once. Straight from the buffer, each invocation would load and unpack them all.
constexpr std::string_view kWeightFileReader = R"(// The whole of cnn_v2_weights.bin, with its header.
@group(0) @binding(3) var<storage, read> weight_file: array<u32>;

const LAYER: u32 = {layer}u;
const TAPS: u32 = KERNEL_SIZE * KERNEL_SIZE;

var<workgroup> weights: array<mat4x4f, 3u * TAPS>;
{rounding}
// `index` counts f16 values from the start of the file.
fn read_weight(index: u32) -> f32 {{
  return {weight};
}}

// The file's order is output channel, input channel, tap.
fn load_weights(invocation: u32) {{
  let header_words = select(5u, 4u, weight_file[1] == 1u);
  let first = 2u * (header_words + 5u * weight_file[2]) + weight_file[header_words + 5u * LAYER + 3u];
  let step = IN_CHANNELS * TAPS;
  for (var column = invocation; column < step; column += 64u) {{
    let at = first + column % IN_CHANNELS * TAPS + column / IN_CHANNELS;
    weights[column / 4u][column % 4u] =
        vec4f(read_weight(at), read_weight(at + step), read_weight(at + 2u * step), read_weight(at + 3u * step));
  }}
  workgroupBarrier();
}}
)";

// An f16 is m 2^(e - 25), so a million times it is 15625 m 2^(e - 19): whole from e = 19, and exact in a u32.
constexpr std::string_view kSixDecimals = R"(
// An f16 as upstream prints it: rounded to six decimals, with ties to even.
fn with_six_decimals(code: u32) -> f32 {
  let exponent = extractBits(code, 10u, 5u);
  if exponent >= 19u {
    return unpack2x16float(code).x;
  }
  let scaled = 15625u * (extractBits(code, 0u, 10u) + select(1024u, 0u, exponent == 0u));
  let shift = 19u - max(exponent, 1u);
  let millionths = (scaled + (1u << (shift - 1u)) - 1u + extractBits(scaled, shift, 1u)) >> shift;
  return f32(millionths) / select(1e6, -1e6, code >= 0x8000u);
}
)";

std::string weight_file_reader(size_t layer, bool is_compatible) {
  return fmt::format(
      kWeightFileReader, fmt::arg("layer", layer), fmt::arg("rounding", is_compatible ? kSixDecimals : ""),
      fmt::arg("weight", is_compatible
                             ? "with_six_decimals(extractBits(weight_file[index / 2u], index % 2u * 16u, 16u))"
                             : "unpack2x16float(weight_file[index / 2u])[index % 2u]"));
}

// The shortest digits that read back as the same f64, so no compiler's path to f32 can change them.
std::string weight_literal(double weight, bool is_compatible) {
  if (is_compatible) return fmt::format("{:.6f}", weight);
  const std::string digits = fmt::format("{}", weight);
  return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

// Literals stand where they are used. A `const` array that is indexed at run time is copied for each use on some
// drivers, and one that is indexed by constants takes wgpu's compiler a time that grows with the square of its size.
std::string literal_matrix(std::span<const double> weights, int64_t tap, int64_t matrix, bool is_compatible) {
  const int64_t taps = std::ssize(weights) / (kLayerChannels * kInputChannels);
  std::array<std::string, 4> columns;
  for (int64_t column = 0; column < 4; ++column) {
    std::array<std::string, kLayerChannels> literals;
    for (int64_t output = 0; output < kLayerChannels; ++output) {
      const int64_t input = 4 * matrix + column;
      literals[output] = weight_literal(weights[(output * kInputChannels + input) * taps + tap], is_compatible);
    }
    columns[column] = join(literals, ", ");
  }
  return fmt::format("\n    mat4x4f({})", join(columns, ",\n            "));
}

std::string tap_statements(const Export& source, const Layer& layer) {
  const std::vector<double> weights = layer.f16_weights().values();
  const int64_t kernel = layer.kernel();
  std::string statements;
  for (int64_t tap = 0; tap < kernel * kernel; ++tap) {
    statements +=
        fmt::format("  sum = add_tap(sum, pixel + vec2i({}, {})", tap % kernel - kernel / 2, tap / kernel - kernel / 2);
    for (int64_t matrix = 0; matrix < kMatricesPerTap; ++matrix) {
      statements += ',';
      statements += source.reads_weight_file ? fmt::format(" weights[{}]", kMatricesPerTap * tap + matrix)
                                             : literal_matrix(weights, tap, matrix, source.is_compatible);
    }
    statements += ");\n";
  }
  return statements;
}

std::string_view activation(const Export& source, size_t layer) {
  if (!source.network.has_bounded_output(layer)) return "max(sum, vec4f(0.0))";
  // WGSL leaves an exp that overflows undefined, and the sigmoid of -80 is 0 in f16.
  return source.parameters.sigmoid ? "1.0 / (1.0 + exp(-max(sum, vec4f(-80.0))))"
                                   : "clamp(sum, vec4f(0.0), vec4f(1.0))";
}

}  // namespace

std::string layer_shader(const Export& source, size_t layer) {
  const int64_t kernel = source.network.layers[layer].kernel();
  const bool reads_file = source.reads_weight_file;
  return fmt::format(
      kLayerShader, fmt::arg("layer", layer), fmt::arg("layers", source.network.layers.size()),
      fmt::arg("mip_level", source.parameters.mip_level), fmt::arg("kernel", kernel), fmt::arg("radius", kernel / 2),
      fmt::arg("weight_file", reads_file ? weight_file_reader(layer, source.is_compatible) : ""),
      fmt::arg("add_product", source.is_compatible ? kProductInOrder : ""),
      fmt::arg("total", source.is_compatible ? kTotalInOrder : kTotalOfMatrices),
      fmt::arg("padded_total", source.parameters.zero_padding ? "select(sum, total, all(inside == at))" : "total"),
      fmt::arg("more_parameters", reads_file ? ", @builtin(local_invocation_index) invocation: u32" : ""),
      fmt::arg("prologue", reads_file ? "  load_weights(invocation);\n" : ""),
      fmt::arg("taps", tap_statements(source, source.network.layers[layer])),
      fmt::arg("activation", activation(source, layer)));
}

}  // namespace ulpscope::cnn
