#include <fmt/core.h>

#include "explain/causes/variant.h"

namespace ulpscope {
namespace {

// Ports order and pack channels by hand only where there are few: a picture's colours, or a few texels of four
// channels.
constexpr int64_t kTexelChannels = 4;
constexpr int64_t kMostInputChannels = 3 * kTexelChannels;

enum class End : uint8_t { input, output };

void add_reordering(const Site& site, End end, std::string change, const std::vector<int64_t>& order) {
  site.add({"channel_order", std::move(change), [&node = site.node, end, order](Rewrite& rewrite, double) {
              const auto reordered = [&](ValueId x) { return rewrite.gather(x, 1, rewrite.integers(order)); };
              return end == End::input ? rewrite.with_operand(node, 0, reordered(node.inputs[0]))
                                       : reordered(rewrite.add(node));
            }});
}

void add_reorderings(const Site& site, End end, int64_t channels) {
  const std::string_view word = end == End::input ? "input" : "output";
  for (int64_t first = 0; first < channels; ++first) {
    for (int64_t second = first + 1; second < channels; ++second) {
      add_reordering(site, end, fmt::format("swapping {} channels {} and {}", word, first, second),
                     exchanged_axes(channels, first, second));
    }
  }
  if (channels % kTexelChannels != 0) return;
  const auto add = [&](std::string change, auto source_of) {
    std::vector<int64_t> order(channels);
    for (int64_t channel = 0; channel < channels; ++channel) order[channel] = source_of(channel);
    add_reordering(site, end, std::move(change), order);
  };
  add(fmt::format("swapping the two {} channels of each packed pair", word), [](int64_t c) { return c ^ 1; });
  for (int64_t texel = 0; texel < channels / kTexelChannels; ++texel) {
    const auto in_texel = [&](int64_t c, int64_t which) { return c / kTexelChannels == which; };
    const auto name = [](int64_t which) { return fmt::format("{} to {}", 4 * which, 4 * which + 3); };
    add(fmt::format("reversing {} channels {}", word, name(texel)),
        [&](int64_t c) { return in_texel(c, texel) ? c ^ 3 : c; });
    for (int64_t other = texel + 1; other < channels / kTexelChannels; ++other) {
      add(fmt::format("swapping {} channels {} with {}", word, name(texel), name(other)), [&](int64_t c) {
        return in_texel(c, texel) || in_texel(c, other) ? c ^ (kTexelChannels * (texel ^ other)) : c;
      });
    }
  }
}

}  // namespace

void add_channel_variants(const Site& site) {
  if (!site.node.is("Conv")) return;
  if (const int64_t inputs = site.input_shape(0)[1]; inputs <= kMostInputChannels)
    add_reorderings(site, End::input, inputs);
  if (const int64_t outputs = site.shape()[1]; outputs <= kTexelChannels) add_reorderings(site, End::output, outputs);
}

}  // namespace ulpscope
