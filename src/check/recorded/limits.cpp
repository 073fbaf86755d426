#include "check/recorded/limits.h"

#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "base/toml.h"

namespace ulpscope {
namespace {

constexpr int kVersion = 1;
// The margin leaves room for another machine's order of summation.
constexpr double kMargin = 2;

std::optional<double> read_bound(const TomlValue& stage, std::string_view key) {
  const TomlValue* const value = stage.find(key);
  if (value == nullptr) return std::nullopt;
  const double bound = value->as_number();
  require(bound >= 0 && std::isfinite(bound), "line {}: {} takes a finite number that is not negative.", value->line,
          key);
  return bound;
}

Limit read_limit(const TomlValue& stage) {
  stage.allow_only({"name", "max_error", "relative_rms"});
  Limit limit{stage.at("name").as_string(), read_bound(stage, "max_error"), read_bound(stage, "relative_rms")};
  require(limit.max_error || limit.relative_rms, "line {}: the stage {} needs max_error or relative_rms.", stage.line,
          quote(limit.name));
  return limit;
}

// TOML cannot hold every byte, so a name is written, and later looked up, as printable() shows it.
std::string toml_string(std::string_view name) {
  std::string text = "\"";
  for (const char c : printable(name)) {
    if (c == '"' || c == '\\') text += '\\';
    text += c;
  }
  return text + '"';
}

}  // namespace

Limits read_limits(const std::string& path) {
  return with_context(path, [&] {
    const TomlValue document = read_toml(path, kVersion);
    document.allow_only({"version", "stage"});
    Limits limits;
    if (document.find("stage") == nullptr) return limits;
    for (const TomlValue& stage : document.at("stage").as_array()) limits.push_back(read_limit(stage));
    return limits;
  });
}

std::string limits_text(const Report& report) {
  std::string text = fmt::format("version = {}\n", kVersion);
  for (const Stage& stage : report.stages) {
    if (stage.differs() || !stage.statistics) {
      text += fmt::format("\n# {} differs, and has no limit.\n", toml_string(stage.name));
      continue;
    }
    const Statistics errors = stage.inherited.value_or(*stage.statistics);
    text += fmt::format("\n[[stage]]\nname = {}\nmax_error = {:.2e}\n", toml_string(stage.name),
                        kMargin * errors.max_error);
    if (std::isfinite(errors.relative_rms)) {
      text += fmt::format("relative_rms = {:.2e}\n", kMargin * errors.relative_rms);
    }
  }
  return text;
}

}  // namespace ulpscope
