#include "launch/wgsl_keys.h"

#include <algorithm>
#include <initializer_list>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope {
namespace {

size_t index_of_choice(const TomlValue& value, std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find(choices, value.as_string());
  require(found != choices.end(), "line {}: {} is one of {}, not {}.", value.line, value.key, join(choices, ", "),
          quote(value.text));
  return found - choices.begin();
}

}  // namespace

TextureSampler read_sampler(const TomlValue& table) {
  table.allow_only({"sampler", "address"});
  TextureSampler sampler{.is_linear = index_of_choice(table.at("sampler"), {"nearest", "linear"}) == 1};
  if (const TomlValue* address = table.find("address")) {
    sampler.address =
        static_cast<TextureSampler::Address>(index_of_choice(*address, {"clamp-to-edge", "repeat", "mirror-repeat"}));
  }
  return sampler;
}

std::vector<Override> read_overrides(const TomlValue& table, const Sizes& sizes) {
  std::vector<Override> overrides;
  for (const TomlValue& item : table.as_table()) {
    const bool is_flag = item.type == TomlValue::Type::boolean;
    overrides.push_back({item.key, is_flag ? static_cast<double>(item.as_boolean()) : sizes.number(item).value_or(1)});
  }
  return overrides;
}

WebGpuLimits read_required_limits(const TomlValue& table) {
  WebGpuLimits limits = kDefaultLimits;
  std::vector<std::string_view> names(limits.size());
  std::ranges::transform(limits, names.begin(), &NamedLimit::name);
  for (const TomlValue& item : table.as_table()) {
    auto* const limit = std::ranges::find(limits, item.key, &NamedLimit::name);
    require(limit != limits.end(), "line {}: {} is not a limit on compute passes. Those are {}.", item.line,
            quote(item.key), join(names, ", "));
    if (!limit->allows(item.as_integer())) limit->value = item.as_integer();
  }
  return limits;
}

}  // namespace ulpscope
