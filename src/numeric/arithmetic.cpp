#include "numeric/arithmetic.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "numeric/rounding.h"

namespace ulpscope {
namespace {

using Span = Scaling::Span;
using Text = std::string_view;

constexpr std::array<Text, 7> kPresets = {"declared", "f64", "f32", "tf32", "f16", "bf16", "ggml"};
// Each list of names is in the order of the values that they stand for.
constexpr std::array<Text, 3> kSpans = {"none", "tensor", "row"};
constexpr std::array<Text, 2> kTruths = {"false", "true"};
constexpr std::array<Text, 2> kFunctions = {"accurate", "wgsl"};
constexpr std::array<Text, 2> kKernels = {"plain", "ggml"};
constexpr std::array<Text, 2> kScaleRoundings = {"down", "up"};
constexpr Text kBlockPrefix = "block:";
constexpr Text kStaticPrefix = "static:";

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

template <typename T>
bool parse_whole(Text text, T& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

// Sets `format`, which is the storage, operands, activations or cache of `arithmetic`. `unset` is the word for no
// format.
void set_value_format(Arithmetic& arithmetic, std::optional<Format>& format, Text value, Text unset) {
  const std::optional<Format> plain = find_format(value);
  if (value == unset) {
    format.reset();
  } else if (const auto blocked = find_quantiser(value)) {
    format = blocked->format;
    arithmetic.scales = blocked->scales;
  } else {
    format = is_narrow(plain) && !is_float(*plain) && plain != Format::boolean ? *plain : parse_float_format(value);
  }
}

void set_scales(Arithmetic& arithmetic, Text value) {
  Scaling& scales = arithmetic.scales;
  scales.block = 0;
  scales.fixed_scale = 0;
  if (value.starts_with(kBlockPrefix)) {
    scales.span = Span::block;
    require(parse_whole(value.substr(kBlockPrefix.size()), scales.block) && scales.block > 0,
            "{} needs a length, as in block:32.", quote(value));
  } else if (value.starts_with(kStaticPrefix)) {
    scales.span = Span::fixed;
    require(parse_whole(value.substr(kStaticPrefix.size()), scales.fixed_scale) && scales.fixed_scale > 0 &&
                std::isnormal(static_cast<float>(scales.fixed_scale)),
            "{} needs a positive scale, as in static:0.05.", quote(value));
  } else {
    scales.span = parse_choice<Span>(value, kSpans, ", block:32, static:0.05");
    if (scales.span == Span::none) scales = {};
  }
}

void set_zero_point(Arithmetic& arithmetic, Text value) {
  Scaling& scales = arithmetic.scales;
  scales.fits_zero_point = value == "dynamic";
  scales.zero_point.reset();
  if (value == "none" || scales.fits_zero_point) return;
  require(parse_whole(value, scales.zero_point.emplace()), "{} is not none, dynamic or a whole number.", quote(value));
}

std::string zero_point_text(const Arithmetic& arithmetic) {
  const Scaling& scales = arithmetic.scales;
  return scales.zero_point ? std::to_string(*scales.zero_point) : scales.fits_zero_point ? "dynamic" : "none";
}

void validate_codes(Format format, const Scaling& scales) {
  const bool has_zero_point = scales.zero_point || scales.fits_zero_point;
  if (is_float(format)) {
    require(!has_zero_point || !is_narrow(format), "{} has no zero point. Only integers do.", name_of(format));
    return;
  }
  require(scales.span != Span::none, "{} needs scales. Add scales=tensor or scales=row.", name_of(format));
  const bool is_signed = info(format).kind == NumberKind::signed_integer;
  require(is_signed || has_zero_point, "{} needs a zero point. Add zero_point=dynamic.", name_of(format));
  const double top = max_finite(format);
  const double zero_point = scales.zero_point.value_or(0);
  require(zero_point >= (is_signed ? -top - 1 : 0) && zero_point < top + (scales.span == Span::fixed ? 1 : 0),
          "the zero point {} leaves {} no codes.", zero_point, name_of(format));
}

void set_scale_format(Arithmetic& arithmetic, Text value) {
  arithmetic.scales.format = parse_format(value);
  require(is_float(arithmetic.scales.format), "scales need a floating-point format, such as f32, e4m3 or e8m0.");
}

std::string scales_text(const Arithmetic& arithmetic) {
  if (arithmetic.scales.span == Span::block) return fmt::format("{}{}", kBlockPrefix, arithmetic.scales.block);
  if (arithmetic.scales.span == Span::fixed) return fmt::format("{}{}", kStaticPrefix, arithmetic.scales.fixed_scale);
  return std::string(kSpans[static_cast<size_t>(arithmetic.scales.span)]);
}

std::string format_text(std::optional<Format> format, Text unset = "") {
  return std::string(format ? name_of(*format) : unset);
}

struct SettingKey {
  Text name;
  void (*set)(Arithmetic&, Text);
  std::string (*get)(const Arithmetic&);
};

template <bool Arithmetic::* Member>
constexpr SettingKey switch_key(Text name) {
  return {name, [](Arithmetic& a, Text value) { a.*Member = parse_choice<bool>(value, kTruths); },
          [](const Arithmetic& a) { return std::string(kTruths[a.*Member]); }};
}

constexpr auto kKeys = std::to_array<SettingKey>({
    {"storage", [](Arithmetic& a, Text value) { set_value_format(a, a.storage, value, "declared"); },
     [](const Arithmetic& a) { return format_text(a.storage, "declared"); }},
    {"operands", [](Arithmetic& a, Text value) { set_value_format(a, a.operands, value, "stored"); },
     [](const Arithmetic& a) { return format_text(a.operands, "stored"); }},
    {"activations", [](Arithmetic& a, Text value) { set_value_format(a, a.activations, value, "operands"); },
     [](const Arithmetic& a) { return format_text(a.activations, "operands"); }},
    {"cache", [](Arithmetic& a, Text value) { set_value_format(a, a.cache, value, "stored"); },
     [](const Arithmetic& a) { return format_text(a.cache, "stored"); }},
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
    {"scale_rounding",
     [](Arithmetic& a, Text value) { a.scales.rounds_up = parse_choice<bool>(value, kScaleRoundings); },
     [](const Arithmetic& a) { return std::string(kScaleRoundings[a.scales.rounds_up]); }},
    {"zero_point", set_zero_point, zero_point_text},
    {"kernels", [](Arithmetic& a, Text value) { a.follows_ggml = parse_choice<bool>(value, kKernels); },
     [](const Arithmetic& a) { return std::string(kKernels[a.follows_ggml]); }},
    {"functions", [](Arithmetic& a, Text value) { a.has_shader_functions = parse_choice<bool>(value, kFunctions); },
     [](const Arithmetic& a) { return std::string(kFunctions[a.has_shader_functions]); }},
});

}  // namespace

Mma Arithmetic::mma(Format a, Format b) const {
  // A kernel applies f32 scales in its epilogue, while the matrix unit itself applies 8-bit scales.
  const bool unit_scales = scales.span == Span::block && is_narrow(scales.format) && is_narrow(a);
  return select_mma(
      *unit, {a, b, accumulate, unit_scales ? std::optional(BlockScales{scales.format, scales.block}) : std::nullopt});
}

std::optional<Quantiser> find_quantiser(std::string_view name) {
  // These two are ggml's types for activations.
  if (lower_case(name) == "q8_0") return Quantiser{Format::i8, {Span::block, 32, Format::f16}};
  if (lower_case(name) == "q8_k") return Quantiser{Format::i8, {Span::block, 256, Format::f32}};
  const BlockFormat* blocked = find_block_format(name);
  if (blocked == nullptr) return std::nullopt;
  return Quantiser{blocked->element, {Span::block, blocked->scales.block, blocked->scales.format}};
}

std::optional<Arithmetic> find_preset(std::string_view name) {
  if (name == "ggml")
    return Arithmetic{.storage = Format::f32, .cache = Format::f16, .accumulate = Format::f32, .follows_ggml = true};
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
  const auto found = std::ranges::find(kKeys, key, &SettingKey::name);
  if (found == kKeys.end()) {
    std::array<Text, kKeys.size()> names;
    std::ranges::transform(kKeys, names.begin(), &SettingKey::name);
    fail("{} is not a setting. Use {}.", quote(key), join(names, ", "));
  }
  with_context(key, [&] { found->set(arithmetic, value); });
}

void validate(const Arithmetic& arithmetic) {
  const Scaling& scales = arithmetic.scales;
  require(scales.span != Span::none || scales == Scaling{},
          "scale_format, scale_rounding and zero_point need scales. Add scales=tensor or scales=block:32.");
  require(!scales.rounds_up || scales.format == Format::e8m0, "scale_rounding is for scale_format=e8m0.");
  require(!scales.fits_zero_point || scales.span != Span::fixed, "a static scale needs a number as its zero point.");
  for (const auto format : {arithmetic.storage, arithmetic.operands, arithmetic.activations, arithmetic.cache}) {
    if (format) validate_codes(*format, scales);
  }
  const std::optional<Format> operands = arithmetic.operands ? arithmetic.operands : arithmetic.storage;
  if (arithmetic.unit != nullptr && operands) arithmetic.mma(arithmetic.activations.value_or(*operands), *operands);
}

std::string arithmetic_text(const Arithmetic& arithmetic) {
  for (const Text name : kPresets) {
    if (find_preset(name) == arithmetic) return std::string(name);
  }
  const Arithmetic start = arithmetic.follows_ggml ? find_preset("ggml").value_or(Arithmetic()) : Arithmetic();
  std::vector<std::string> settings(arithmetic.follows_ggml ? 1 : 0, "ggml");
  for (const SettingKey& key : kKeys) {
    const std::string value = key.get(arithmetic);
    if ((key.name == "accumulate" && !arithmetic.follows_ggml) || value != key.get(start))
      settings.push_back(fmt::format("{}={}", key.name, value));
  }
  return join(settings, ",");
}

}  // namespace ulpscope
