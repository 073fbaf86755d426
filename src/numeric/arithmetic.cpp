#include "numeric/arithmetic.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "numeric/rounding_names.h"

namespace ulpscope {
namespace {

using Span = Scaling::Span;
using Text = std::string_view;

constexpr std::array<Text, 6> kPresets = {"declared", "f64", "f32", "tf32", "f16", "bf16"};
// In the order of their enumerations.
constexpr std::array<Text, 3> kSpans = {"none", "tensor", "row"};
constexpr std::array<Text, 2> kTruths = {"false", "true"};
constexpr std::array<Text, 2> kFunctions = {"accurate", "wgsl"};
constexpr Text kBlockPrefix = "block:";

template <typename T>
T parse_choice(Text value, std::span<const Text> choices, Text more = "") {
  const auto found = std::ranges::find(choices, value);
  require(found != choices.end(), "{} is not one of {}{}.", quote(value), join(choices, ", "), more);
  return static_cast<T>(found - choices.begin());
}

bool is_narrow(std::optional<Format> format) { return format && info(*format).bits <= 8; }

Format parse_float_format(Text value) {
  const Format format = parse_format(value);
  require(is_float(format) && format != Format::e8m0, "{} cannot hold a model's values. Use a floating-point format.",
          name_of(format));
  return format;
}

// The setters of `storage` and `operands`, where `unset` is the word for no format.
void set_value_format(Arithmetic& arithmetic, std::optional<Format>& format, Text value, Text unset) {
  const std::optional<Format> plain = find_format(value);
  if (value == unset) {
    format.reset();
  } else if (const BlockFormat* blocked = find_block_format(value)) {
    format = blocked->element;
    arithmetic.scales = {Span::block, blocked->scales.block, blocked->scales.format};
  } else {
    format = is_narrow(plain) && info(*plain).kind == NumberKind::signed_integer ? *plain : parse_float_format(value);
  }
}

void set_scales(Arithmetic& arithmetic, Text value) {
  Scaling& scales = arithmetic.scales;
  scales.block = 0;
  if (!value.starts_with(kBlockPrefix)) {
    scales.span = parse_choice<Span>(value, kSpans, ", block:32");
    if (scales.span == Span::none) scales = {};
    return;
  }
  scales.span = Span::block;
  const char* end = value.data() + value.size();
  require(std::from_chars(value.data() + kBlockPrefix.size(), end, scales.block).ptr == end && scales.block > 0,
          "{} needs a length, as in block:32.", quote(value));
}

void set_scale_format(Arithmetic& arithmetic, Text value) {
  arithmetic.scales.format = parse_format(value);
  require(is_float(arithmetic.scales.format), "scales need a floating-point format, such as f32, e4m3 or e8m0.");
}

std::string scales_text(const Arithmetic& arithmetic) {
  if (arithmetic.scales.span == Span::block) return fmt::format("{}{}", kBlockPrefix, arithmetic.scales.block);
  return std::string(kSpans[static_cast<size_t>(arithmetic.scales.span)]);
}

std::string format_text(std::optional<Format> format, Text unset = "") {
  return std::string(format ? name_of(*format) : unset);
}

struct Key {
  Text name;
  void (*set)(Arithmetic&, Text);
  std::string (*get)(const Arithmetic&);
};

template <bool Arithmetic::* Member>
constexpr Key switch_key(Text name) {
  return {name, [](Arithmetic& a, Text value) { a.*Member = parse_choice<bool>(value, kTruths); },
          [](const Arithmetic& a) { return std::string(kTruths[a.*Member]); }};
}

constexpr auto kKeys = std::to_array<Key>({
    {"storage", [](Arithmetic& a, Text value) { set_value_format(a, a.storage, value, "declared"); },
     [](const Arithmetic& a) { return format_text(a.storage, "declared"); }},
    {"operands", [](Arithmetic& a, Text value) { set_value_format(a, a.operands, value, "stored"); },
     [](const Arithmetic& a) { return format_text(a.operands, "stored"); }},
    {"accumulate", [](Arithmetic& a, Text value) { a.accumulate = parse_float_format(value); },
     [](const Arithmetic& a) { return format_text(a.accumulate); }},
    {"unit", [](Arithmetic& a, Text value) { a.unit = value == "none" ? nullptr : &parse_unit(value); },
     [](const Arithmetic& a) { return std::string(a.unit != nullptr ? a.unit->name : "none"); }},
    {"order", [](Arithmetic& a, Text value) { a.order = parse_reduction_order(value); },
     [](const Arithmetic& a) { return order_text(a.order); }},
    switch_key<&Arithmetic::fused>("fused"),
    switch_key<&Arithmetic::flush_to_zero>("flush_to_zero"),
    switch_key<&Arithmetic::saturate>("saturate"),
    {"operand_rounding",
     [](Arithmetic& a, Text value) { a.operand_rounding = parse_choice<RoundingMode>(value, kRoundingModeNames); },
     [](const Arithmetic& a) { return std::string(kRoundingModeNames[static_cast<size_t>(a.operand_rounding)]); }},
    {"scales", set_scales, scales_text},
    {"scale_format", set_scale_format, [](const Arithmetic& a) { return format_text(a.scales.format); }},
    {"functions", [](Arithmetic& a, Text value) { a.has_shader_functions = parse_choice<bool>(value, kFunctions); },
     [](const Arithmetic& a) { return std::string(kFunctions[a.has_shader_functions]); }},
});

}  // namespace

Mma Arithmetic::mma(Format a, Format b) const {
  // Scales in f32 belong to the kernel's epilogue. Those in 8 bits are the unit's to apply.
  const bool unit_scales = scales.span == Span::block && is_narrow(scales.format) && is_narrow(a);
  return select_mma(
      *unit, {a, b, accumulate, unit_scales ? std::optional(BlockScales{scales.format, scales.block}) : std::nullopt});
}

std::optional<Arithmetic> find_preset(std::string_view name) {
  if (name == "declared") return Arithmetic{};
  const std::optional<Format> format = find_format(name);
  if (!format || std::ranges::find(kPresets, name_of(*format)) == kPresets.end()) return std::nullopt;
  if (format == Format::f64) return Arithmetic{.storage = format};
  if (format == Format::tf32) return Arithmetic{.storage = Format::f32, .operands = format, .accumulate = Format::f32};
  return Arithmetic{.storage = format, .operands = format, .accumulate = Format::f32};
}

void apply_setting(Arithmetic& arithmetic, std::string_view key, std::string_view value) {
  if (key == "precision") {
    const std::optional<Arithmetic> preset = find_preset(value);
    require(preset.has_value(),
            "{} is not a precision. Use one of {}, settings such as storage=f16,operands=e4m3, or a .toml file.",
            quote(value), join(kPresets, ", "));
    arithmetic = *preset;
    return;
  }
  const auto found = std::ranges::find(kKeys, key, &Key::name);
  if (found == kKeys.end()) {
    std::array<Text, kKeys.size()> names;
    std::ranges::transform(kKeys, names.begin(), &Key::name);
    fail("{} is not a setting. Use {}.", quote(key), join(names, ", "));
  }
  with_context(key, [&] { found->set(arithmetic, value); });
}

void validate(const Arithmetic& arithmetic) {
  const bool scaled = arithmetic.scales.span != Span::none;
  require(scaled || arithmetic.scales == Scaling{}, "scale_format needs scales. Add scales=tensor or scales=block:32.");
  for (const std::optional<Format> format : {arithmetic.storage, arithmetic.operands}) {
    require(scaled || !format || is_float(*format), "{} needs scales. Add scales=tensor or scales=row.",
            format_text(format));
  }
  const std::optional<Format> operands = arithmetic.operands ? arithmetic.operands : arithmetic.storage;
  if (arithmetic.unit != nullptr && operands) arithmetic.mma(*operands, *operands);
}

std::string arithmetic_text(const Arithmetic& arithmetic) {
  for (const Text name : kPresets) {
    if (find_preset(name) == arithmetic) return std::string(name);
  }
  std::vector<std::string> settings;
  for (const Key& key : kKeys) {
    const std::string value = key.get(arithmetic);
    if (key.name == "accumulate" || value != key.get({})) settings.push_back(fmt::format("{}={}", key.name, value));
  }
  return join(settings, ",");
}

}  // namespace ulpscope
