#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "explain/causes/variant.h"

namespace ulpscope {
namespace {

constexpr auto kPaddingModes = std::to_array<std::string_view>({"constant", "reflect", "edge", "wrap"});

std::string padding_change(std::string_view mode, std::string_view own) {
  const auto word = [](std::string_view name) { return name == "constant" ? "zero" : name; };
  return fmt::format("{} padding in place of {} padding", word(mode), word(own));
}

// Proposes a convolution or a pool whose padding is done, in another mode, by a Pad node before it.
void add_explicit_padding(const Site& site, const std::vector<int64_t>& pads, std::string_view mode,
                          std::string change) {
  const size_t axes = pads.size() / 2;
  std::vector<int64_t> all = pads;
  all.insert(all.begin() + static_cast<int64_t>(axes), 2, 0);
  all.insert(all.begin(), 2, 0);
  Node unpadded = site.node;
  unpadded.attributes.set("pads", std::vector<int64_t>(pads.size()));
  site.add({"padding_mode", std::move(change), [unpadded, all, mode](Rewrite& rewrite, double) {
              const ValueId padded =
                  rewrite.op("Pad", {unpadded.inputs[0], rewrite.integers(all)}, {{"mode", std::string(mode)}});
              return rewrite.with_operand(unpadded, 0, padded);
            }});
}

void add_window_variants(const Site& site) {
  const Node& node = site.node;
  const std::vector<int64_t> pads = node.attributes.integers("pads");
  if (std::ranges::count(pads, 0) == std::ssize(pads)) return;
  if (node.is("AveragePool")) {
    const bool counts = node.attributes.integer("count_include_pad", 0) != 0;
    site.add_attribute_change("pool_padding_counted",
                              counts ? "a mean that leaves out the padding" : "a mean that counts the padding",
                              "count_include_pad", int64_t{counts ? 0 : 1});
  }
  if (node.is("MaxPool")) add_explicit_padding(site, pads, "constant", "padding a maximum with zeros");
  for (const std::string_view mode : std::span(kPaddingModes).subspan(1)) {
    if (!node.is("MaxPool")) add_explicit_padding(site, pads, mode, padding_change(mode, "constant"));
  }
  // TensorFlow's "same" puts the odd pixel last, and some ports put all padding on one side.
  for (const int64_t step : {1, -1}) {
    std::vector<int64_t> moved = pads;
    for (size_t axis = 0; axis < pads.size() / 2; ++axis) {
      const int64_t amount = pads[axis] >= step && pads[axis + pads.size() / 2] >= -step ? step : 0;
      moved[axis] -= amount;
      moved[axis + pads.size() / 2] += amount;
    }
    site.add_attribute_change("padding_shifted",
                              fmt::format("pads of {} in place of {}", shape_text(moved), shape_text(pads)), "pads",
                              moved);
  }
}

void add_choices(const Site& site, std::string_view kind, std::string_view attribute, std::string_view fallback,
                 std::initializer_list<std::string_view> choices) {
  const std::string_view own = site.node.attributes.text(attribute, fallback);
  for (const std::string_view choice : choices) {
    if (choice == own) continue;
    site.add_attribute_change(kind, fmt::format("{} \"{}\" in place of \"{}\"", attribute, choice, own), attribute,
                              std::string(choice));
  }
}

// Libraries tie the coordinates to the mode, so the two are changed together.
void add_resize_variants(const Site& site) {
  struct Recipe {
    std::string_view mode;
    std::string_view coordinates;
  };
  const Attributes& attributes = site.node.attributes;
  const Recipe own{attributes.text("mode", "nearest"), attributes.text("coordinate_transformation_mode", "half_pixel")};
  // The simplest mode comes first, because when shrinking by a whole factor, any mode that samples at the pixels
  // themselves gives the same values as "nearest".
  for (const std::string_view mode : {"nearest", "linear", "cubic"}) {
    for (const std::string_view coordinates : {"half_pixel", "align_corners", "asymmetric"}) {
      if (mode == own.mode && coordinates == own.coordinates) continue;
      Node changed = site.node;
      changed.attributes.set("mode", std::string(mode));
      changed.attributes.set("coordinate_transformation_mode", std::string(coordinates));
      changed.attributes.set("nearest_mode", coordinates == "asymmetric" ? "floor" : "round_prefer_ceil");
      site.add({mode == own.mode ? "align_corners" : "resize_mode",
                fmt::format("{} resizing with {} coordinates, in place of {} with {}", mode, coordinates, own.mode,
                            own.coordinates),
                [changed](Rewrite& rewrite, double) { return rewrite.add(changed); }});
    }
  }
  if (own.mode == "nearest") {
    add_choices(site, "resize_mode", "nearest_mode", "round_prefer_floor",
                {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"});
    return;
  }
  const bool filters = attributes.integer("antialias", 0) != 0;
  site.add_attribute_change("resize_mode", filters ? "resizing without antialiasing" : "resizing with antialiasing",
                            "antialias", int64_t{filters ? 0 : 1});
  if (own.mode != "cubic") return;
  const double other = attributes.number("cubic_coeff_a", -0.75) == -0.75 ? -0.5 : -0.75;
  site.add_attribute_change("resize_mode", fmt::format("a cubic kernel with a = {}", other), "cubic_coeff_a", other);
}

}  // namespace

void add_spatial_variants(const Site& site) {
  const Node& node = site.node;
  if (node.is_any_of({"Conv", "AveragePool", "MaxPool"})) add_window_variants(site);
  if (node.is("Resize")) add_resize_variants(site);
  if (node.is("DepthToSpace")) add_choices(site, "channel_order", "mode", "DCR", {"DCR", "CRD"});
  if (node.is("Pad")) {
    const std::string_view own = node.attributes.text("mode", "constant");
    for (const std::string_view mode : kPaddingModes) {
      if (mode != own) site.add_attribute_change("padding_mode", padding_change(mode, own), "mode", std::string(mode));
    }
  }
  if (node.is("GridSample")) {
    const bool aligned = node.attributes.integer("align_corners", 0) != 0;
    site.add_attribute_change("align_corners", fmt::format("align_corners = {}", !aligned), "align_corners",
                              int64_t{aligned ? 0 : 1});
    add_choices(site, "padding_mode", "padding_mode", "zeros", {"zeros", "border", "reflection"});
    add_choices(site, "resize_mode", "mode", "linear", {"nearest"});
  }
}

}  // namespace ulpscope
