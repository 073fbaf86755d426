#include "numeric/precision.h"

#include <algorithm>

#include "base/error.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "base/toml.h"

namespace ulpscope {
namespace {

using Setting = Precision::Setting;

constexpr int kFileVersion = 1;

bool matches_any(const std::vector<std::string>& globs, std::string_view name) {
  return std::ranges::any_of(globs, [&](const std::string& glob) { return glob_matches(glob, name); });
}

std::string trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(' ') + 1));
}

bool has_key(const std::vector<Setting>& settings, std::string_view key) {
  return std::ranges::find(settings, key, &Setting::key) != settings.end();
}

// Settings are applied by rank. A preset comes first, since it replaces all the rest. A block format such as mxfp8
// comes next, since it brings scales that other settings may change.
int rank_of(const Setting& setting) {
  if (setting.key == "precision") return 0;
  return find_quantiser(setting.value) ? 1 : 2;
}

// Checks the setting, and places it so that the order of writing does not matter.
void add_setting(std::vector<Setting>& settings, Setting setting) {
  Arithmetic scratch;
  apply_setting(scratch, setting.key, setting.value);
  require(!has_key(settings, setting.key), "{} is given twice. Keep one.", setting.key);
  const auto blocked = find_quantiser(setting.value);
  for (const Setting& other : settings) {
    const auto earlier = find_quantiser(other.value);
    require(!blocked || !earlier || blocked->scales == earlier->scales,
            "{} and {} have different scales, but all the formats of a precision share one kind.", other.value,
            setting.value);
  }
  const auto place = std::ranges::upper_bound(settings, rank_of(setting), {}, rank_of);
  settings.insert(place, std::move(setting));
}

void apply_settings(Arithmetic& arithmetic, const std::vector<Setting>& settings) {
  for (const Setting& setting : settings) apply_setting(arithmetic, setting.key, setting.value);
}

Arithmetic base_from(const std::vector<Setting>& settings) {
  Arithmetic base;
  apply_settings(base, settings);
  const bool accumulator_implied = !settings.empty() && !has_key(settings, "accumulate") &&
                                   (!has_key(settings, "precision") || (base.unit != nullptr && !base.storage));
  if (accumulator_implied && base.operand_format(Format::f32) != Format::f64) base.accumulate = Format::f32;
  validate(base);
  return base;
}

std::vector<Setting> split_settings(std::string_view text) {
  std::vector<Setting> settings;
  for (size_t first = 0; first <= text.size();) {
    const std::string_view item = text.substr(first, text.find(',', first) - first);
    const size_t equals = item.find('=');
    if (equals == std::string_view::npos) {
      add_setting(settings, {"precision", trimmed(item)});
    } else {
      add_setting(settings, {trimmed(item.substr(0, equals)), trimmed(item.substr(equals + 1))});
    }
    first += item.size() + 1;
  }
  return settings;
}

void add_member(std::vector<Setting>& settings, const TomlValue& member) {
  const std::string& value = member.type == TomlValue::Type::boolean ? member.text : member.as_string();
  with_context(fmt::format("line {}", member.line), [&] {
    if (member.key != "precision") return add_setting(settings, {member.key, value});
    for (Setting& setting : split_settings(value)) add_setting(settings, std::move(setting));
  });
}

std::vector<std::string> read_globs(const TomlValue& member) {
  if (member.type != TomlValue::Type::array) return {member.as_string()};
  require(!member.items.empty(), "line {}: the list is empty. Name at least one {}.", member.line, member.key);
  std::vector<std::string> globs(member.items.size());
  std::ranges::transform(member.items, globs.begin(), &TomlValue::as_string);
  return globs;
}

Precision::Override read_override(const TomlValue& table) {
  Precision::Override result;
  for (const TomlValue& member : table.as_table()) {
    if (member.key == "operator") {
      result.operators = read_globs(member);
    } else if (member.key == "stage") {
      result.stages = read_globs(member);
    } else {
      add_member(result.settings, member);
    }
  }
  require((!result.operators.empty() || !result.stages.empty()) && !result.settings.empty(),
          "line {}: an override needs an operator or a stage, and a setting such as precision = \"f32\".", table.line);
  return result;
}

Precision read_file(const std::string& path) {
  Precision precision;
  std::vector<Setting> settings;
  for (const TomlValue& member : read_toml(path, kFileVersion).items) {
    if (member.key == "override") {
      require(member.type == TomlValue::Type::array, "line {}: write [[override]], with double brackets.", member.line);
      for (const TomlValue& table : member.items) precision.overrides.push_back(read_override(table));
    } else if (member.key != "version") {
      require(member.type != TomlValue::Type::table && member.type != TomlValue::Type::array,
              "line {}: {} is not a setting. Put the defaults at the top, and each exception under [[override]].",
              member.line, quote(member.key));
      add_member(settings, member);
    }
  }
  precision.base = base_from(settings);
  return precision;
}

}  // namespace

bool Precision::Override::matches(std::string_view op, std::span<const std::string_view> names) const {
  return (operators.empty() || (!op.empty() && matches_any(operators, op))) &&
         (stages.empty() ||
          std::ranges::any_of(names, [&](std::string_view name) { return matches_any(stages, name); }));
}

std::string Precision::Override::target_text() const {
  constexpr size_t kMostListed = 6;
  std::vector<std::string> parts;
  if (!operators.empty()) parts.push_back("operator " + join(operators, " or "));
  if (stages.size() > kMostListed) {
    parts.push_back(fmt::format("stage {} or {} more", stages.front(), stages.size() - 1));
  } else if (!stages.empty()) {
    parts.push_back("stage " + join(stages, " or "));
  }
  return join(parts, ", ");
}

Arithmetic Precision::at(std::string_view op, std::span<const std::string_view> names) const {
  Arithmetic arithmetic = base;
  for (const Override& exception : overrides) {
    if (exception.matches(op, names)) apply_settings(arithmetic, exception.settings);
  }
  if (arithmetic != base) {
    with_context(fmt::format("the overrides for {}", quote(names.empty() ? op : names[0])),
                 [&] { validate(arithmetic); });
  }
  return arithmetic;
}

Precision parse_precision(std::string_view text) {
  if (text.ends_with(".toml") || text.ends_with(".TOML"))
    return with_context(text, [&] { return read_file(std::string(text)); });
  return {.base = base_from(split_settings(text))};
}

std::string precision_text(const Precision& precision) {
  std::string text = arithmetic_text(precision.base);
  for (const Precision::Override& exception : precision.overrides) {
    text += fmt::format("; {}:", exception.target_text());
    for (const Setting& setting : exception.settings) text += fmt::format(" {}={}", setting.key, setting.value);
  }
  return text;
}

std::string precision_file_text(const Precision& precision) {
  // A JSON string is a TOML one too.
  const auto quoted = [](std::string_view text) { return JsonWriter().value(text).text(); };
  std::string text = fmt::format("version = {}\n", kFileVersion);
  const auto add_settings = [&](const std::vector<Setting>& settings) {
    for (const Setting& setting : settings) text += fmt::format("{} = {}\n", setting.key, quoted(setting.value));
  };
  const auto add_globs = [&](std::string_view key, const std::vector<std::string>& globs) {
    if (globs.size() == 1) text += fmt::format("{} = {}\n", key, quoted(globs[0]));
    if (globs.size() <= 1) return;
    text += fmt::format("{} = [\n", key);
    for (const std::string& glob : globs) text += fmt::format("  {},\n", quoted(glob));
    text += "]\n";
  };
  add_settings(split_settings(arithmetic_text(precision.base)));
  for (const Precision::Override& exception : precision.overrides) {
    text += "\n[[override]]\n";
    add_globs("operator", exception.operators);
    add_globs("stage", exception.stages);
    add_settings(exception.settings);
  }
  return text;
}

}  // namespace ulpscope
