#include <fmt/core.h>

#include "models/cnn/export.h"

namespace ulpscope::cnn {
namespace {

constexpr std::string_view kStaticShader =
    R"(// CNN v2's static features, from `ulpscope export wgsl`. Dispatch ceil(width / 8) x ceil(height / 8) workgroups.
// A texel is eight f16 values. The image has four, as a layer's input does.

@group(0) @binding(0) var image: texture_2d<u32>;
@group(0) @binding(2) var output_tex: texture_storage_2d<rgba32uint, write>;

fn colour_at(at: vec2u) -> vec4f {{
  let words = textureLoad(image, at, 0);
  return vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
}}

fn pack4(values: vec4f) -> vec2u {{
  return vec2u(pack2x16float(values.xy), pack2x16float(values.zw));
}}
{mips}
@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {{
  let size = textureDimensions(image);
  if any(id.xy >= size) {{
    return;
  }}
  let place = {place};
  let u = place.x;
  let v = {v};
  let position = vec4f(u, v, sin({frequency:.1f} * {angle}), 1.0);
  textureStore(output_tex, id.xy, vec4u(pack4({colour}), pack4(position)));
}}
{depth})";

constexpr std::string_view kMipTexel = R"(
const MIP_LEVEL: u32 = {level}u;

// The pixels that a texel of the mip level covers. Each level halves the size and rounds down, until it is 1.
fn footprint(size: vec2u) -> vec2u {{
  return vec2u(1u) << min(vec2u(MIP_LEVEL), firstLeadingBit(size));
}}

// The mean of those pixels. A texel beyond the level's edge is the one at the edge.
fn mip_texel(texel: vec2u, size: vec2u) -> vec4f {{
  let block = footprint(size);
  let corner = min(texel, size / block - 1u) * block;
  var sum = vec4f(0.0);
  for (var y = 0u; y < block.y; y++) {{
    for (var x = 0u; x < block.x; x++) {{
      sum += colour_at(corner + vec2u(x, y));
    }}
  }}
  return sum / f32(block.x * block.y);
}}
)";

constexpr std::string_view kBilinearMip = R"(
fn mip_sample(pixel: vec2u, size: vec2u) -> vec4f {
  let at = max((vec2f(pixel) + 0.5) * vec2f(size / footprint(size)) / vec2f(size) - 0.5, vec2f(0.0));
  let texel = vec2u(at);
  let share = fract(at);
  let upper = mix(mip_texel(texel, size), mip_texel(texel + vec2u(1u, 0u), size), share.x);
  let lower = mix(mip_texel(texel + vec2u(0u, 1u), size), mip_texel(texel + 1u, size), share.x);
  return mix(upper, lower, share.y);
}
)";

constexpr std::string_view kDepthPass = R"(
@group(0) @binding(1) var depth: texture_2d<u32>;

// Runs first: the image with the depth in place of its alpha, for `main` and for layer 0.
@compute @workgroup_size(8, 8)
fn add_depth(@builtin(global_invocation_id) id: vec3u) {
  if any(id.xy >= textureDimensions(image)) {
    return;
  }
  let rgbd = vec4f(colour_at(id.xy).rgb, unpack2x16float(textureLoad(depth, id.xy, 0).x).x);
  textureStore(output_tex, id.xy, vec4u(pack4(rgbd), 0u, 0u));
}
)";

// The expressions are in the order of Coordinates.
constexpr std::string_view kPlaces[] = {"vec2f(id.xy) / vec2f(size)", "vec2f(id.xy) / vec2f(max(size - 1u, vec2u(1u)))",
                                        "(vec2f(id.xy) + 0.5) / vec2f(size)"};

}  // namespace

std::string static_features_shader(const Parameters& parameters) {
  std::string mips;
  std::string_view colour = "colour_at(id.xy)";
  if (parameters.mip_level > 0) {
    mips = fmt::format(kMipTexel, fmt::arg("level", parameters.mip_level));
    if (parameters.bilinear_mips) mips += kBilinearMip;
    colour = parameters.bilinear_mips ? "mip_sample(id.xy, size)" : "mip_texel(id.xy >> vec2u(MIP_LEVEL), size)";
  }
  return fmt::format(kStaticShader, fmt::arg("mips", mips), fmt::arg("colour", colour),
                     fmt::arg("place", kPlaces[static_cast<size_t>(parameters.coordinates)]),
                     fmt::arg("v", parameters.flips_v ? "1.0 - place.y" : "place.y"),
                     fmt::arg("frequency", parameters.sine_frequency()),
                     fmt::arg("angle", parameters.sine_of_u ? "u" : "v"),
                     fmt::arg("depth", parameters.takes_depth ? kDepthPass : ""));
}

}  // namespace ulpscope::cnn
