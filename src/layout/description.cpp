#include "layout/description.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "base/toml.h"
#include "layout/codes.h"
#include "layout/digits.h"

namespace ulpscope {
namespace {

constexpr int kLayoutVersion = 1;
constexpr int kLargestOffset = 1024;
// The names are in the order of the enumeration LayoutScale.
constexpr std::array<std::string_view, 4> kScaleNames = {"none", "tail", "block", "base3-block"};

// Reads a list of strings. A single string needs no brackets.
std::vector<std::string> strings_in(const TomlValue* value) {
  if (value == nullptr) return {};
  if (value->type == TomlValue::Type::string) return {value->text};
  std::vector<std::string> strings;
  for (const TomlValue& item : value->as_array()) strings.push_back(item.as_string());
  return strings;
}

int integer_in(const TomlValue& value, int low, int high) {
  const int64_t number = value.as_integer();
  require(number >= low && number <= high, "line {}: {} takes a number from {} to {}, not {}.", value.line, value.key,
          low, high, number);
  return static_cast<int>(number);
}

LayoutScale scale_in(const TomlValue& value) {
  const auto* found = std::ranges::find(kScaleNames, value.as_string());
  require(found != kScaleNames.end(), "line {}: scale takes one of {}, not {}.", value.line, join(kScaleNames, ", "),
          quote(value.text));
  return static_cast<LayoutScale>(found - kScaleNames.begin());
}

void read_code_keys(const TomlValue& document, Layout& layout) {
  if (const TomlValue* bits = document.find("bits")) layout.bits = integer_in(*bits, 1, 8);
  const auto find = [&](std::string_view key) {
    const TomlValue* value = document.find(key);
    if (value != nullptr && layout.bits == 0) fail("line {}: {} needs bits, the width of a code.", value->line, key);
    return value;
  };
  const int code_count = 1 << layout.bits;
  if (const TomlValue* value = find("offset")) layout.offset = integer_in(*value, -kLargestOffset, kLargestOffset);
  if (const TomlValue* value = find("levels")) layout.levels = integer_in(*value, 2, code_count);
  if (const TomlValue* value = find("signed")) layout.is_signed = value->as_boolean();
  if (const TomlValue* value = find("word")) layout.word = parse_format(value->as_string());
  if (const TomlValue* value = find("padding")) layout.padding = integer_in(*value, 0, code_count - 1);
  if (const TomlValue* value = find("scale")) layout.scale = scale_in(*value);
}

std::string string_list(const std::vector<std::string>& strings) { return "[\"" + join(strings, "\", \"") + "\"]"; }

}  // namespace

Layout read_layout(const std::string& path) {
  return with_context(path, [&] {
    const TomlValue document = read_toml(path, kLayoutVersion);
    document.allow_only({"version", "axes", "order", "strides", "xor", "flat", "bits", "offset", "levels", "signed",
                         "word", "padding", "scale"});
    Layout layout = {.name = path,
                     .axes = strings_in(&document.at("axes")),
                     .order = strings_in(document.find("order")),
                     .swizzles = strings_in(document.find("xor"))};
    if (const TomlValue* strides = document.find("strides")) {
      for (const TomlValue& stride : strides->as_table()) layout.strides.emplace_back(stride.key, stride.as_integer());
    }
    if (const TomlValue* flat = document.find("flat")) layout.flat = flat->as_boolean();
    read_code_keys(document, layout);
    parse_digits(layout);
    check_codes(layout);
    return layout;
  });
}

std::string layout_toml(const Layout& layout) {
  std::string text;
  const auto add = [&](bool is_set, std::string_view key, const auto& value) {
    if (is_set) text += fmt::format("{} = {}\n", key, value);
  };
  std::vector<std::string> strides;
  strides.reserve(layout.strides.size());
  for (const auto& [name, stride] : layout.strides) strides.push_back(fmt::format("{} = {}", name, stride));

  add(true, "version", kLayoutVersion);
  add(layout.flat, "flat", true);
  add(true, "axes", string_list(layout.axes));
  add(!layout.order.empty(), "order", string_list(layout.order));
  add(!strides.empty(), "strides", "{ " + join(strides, ", ") + " }");
  add(!layout.swizzles.empty(), "xor", string_list(layout.swizzles));
  add(layout.bits > 0, "bits", layout.bits);
  add(layout.offset != 0, "offset", layout.offset);
  add(layout.levels != 0, "levels", layout.levels);
  add(layout.is_signed, "signed", true);
  add(layout.word != Format::u8, "word", quote(name_of(layout.word)));
  add(layout.padding.has_value(), "padding", layout.padding.value_or(0));
  add(layout.scale != LayoutScale::none, "scale", quote(kScaleNames[static_cast<size_t>(layout.scale)]));
  return text;
}

}  // namespace ulpscope
