#include "models/cnn/parameters.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

#include "models/cnn/network.h"
#include "models/settings.h"

namespace ulpscope::cnn {
namespace {

struct Switch {
  std::string_view key;
  std::string_view off;
  std::string_view on;
  bool Parameters::* member;
};

// The switches of the static features come first.
constexpr size_t kFeatureSwitches = 3;
constexpr Switch kSwitches[] = {
    {"mip_filter", "box", "bilinear", &Parameters::bilinear_mips},
    {"flip_v", "false", "true", &Parameters::flips_v},
    {"sine", "20v", "10u", &Parameters::sine_of_u},
    {"fourth", "alpha", "depth", &Parameters::takes_depth},
    {"activation", "clamp", "sigmoid", &Parameters::sigmoid},
    {"padding", "replicate", "zero", &Parameters::zero_padding},
    {"weights", "f16", "unrounded", &Parameters::unrounded_weights},
};

// The names are in the order of Coordinates.
const std::initializer_list<std::string_view> kCoordinateNames = {"asymmetric", "align_corners", "half_pixel"};

}  // namespace

std::vector<std::string> Parameters::assignments() const {
  std::vector<std::string> all = {
      fmt::format("coordinates={}", kCoordinateNames.begin()[static_cast<size_t>(coordinates)]),
      fmt::format("mip_level={}", mip_level)};
  for (const Switch& row : kSwitches)
    all.push_back(fmt::format("{}={}", row.key, this->*row.member ? row.on : row.off));
  return all;
}

std::vector<std::string> Parameters::other_feature_assignments() const {
  std::vector<std::string> others;
  for (const Switch& row : std::span(kSwitches).first(kFeatureSwitches))
    others.push_back(fmt::format("{}={}", row.key, this->*row.member ? row.off : row.on));
  for (const std::string_view name : kCoordinateNames) others.push_back(fmt::format("coordinates={}", name));
  for (int64_t level = 0; level <= kCoarsestMipLevel; ++level) others.push_back(fmt::format("mip_level={}", level));
  for (const std::string& own : assignments()) std::erase(others, own);
  return others;
}

Parameters read_parameters(std::span<const std::string> assignments, int64_t mip_level) {
  const Settings settings(assignments, {"coordinates", "mip_level", "mip_filter", "flip_v", "sine", "fourth",
                                        "activation", "padding", "weights"});
  const auto* coordinates = std::ranges::find(kCoordinateNames, settings.choice("coordinates", kCoordinateNames));
  Parameters parameters{.mip_level = settings.integer("mip_level", 0, kCoarsestMipLevel).value_or(mip_level),
                        .coordinates = static_cast<Coordinates>(coordinates - kCoordinateNames.begin())};
  for (const Switch& row : kSwitches) parameters.*row.member = settings.choice(row.key, {row.off, row.on}) == row.on;
  return parameters;
}

}  // namespace ulpscope::cnn
