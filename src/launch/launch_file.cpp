#include "launch/launch_file.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <limits>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "launch/expression.h"
#include "launch/read_buffers.h"
#include "launch/read_pass.h"
#include "launch/sizes.h"
#include "launch/wgsl_keys.h"

namespace ulpscope {
namespace {

constexpr int kLaunchVersion = 1;
constexpr auto kLaunchSettings =
    std::to_array<std::string_view>({"unit", "step_limit", "device", "capture_mma", "waive"});

std::span<const TomlValue> named_sizes(const TomlValue& document) {
  const TomlValue* table = document.find("sizes");
  return table == nullptr ? std::span<const TomlValue>() : table->as_table();
}

double set_number(const std::string& key, const std::string& text) {
  const auto no_names = [](std::string_view name) -> std::optional<double> {
    fail("{} is not a number.", quote(name));
  };
  return with_context("--set " + key, [&] { return evaluate_sizes(text, no_names).value_or(0); });
}

// A bare name in the shape of an input stands for whatever extent the input has, unless [sizes] gives it.
void define_free_extents(const TomlValue& document, const FreeExtents& extents, Sizes& sizes) {
  const auto fixed = named_sizes(document);
  for (const TomlValue& buffer : document.at("buffers").as_table()) {
    if (buffer.at("role").as_string() != "input") continue;
    for (const TomlValue& extent : buffer.at("shape").as_array()) {
      const bool is_name = extent.type == TomlValue::Type::string && is_size_name(extent.text);
      if (!is_name || std::ranges::count(fixed, extent.text, &TomlValue::key) != 0) continue;
      const auto found = extents.find(extent.text);
      sizes.define(extent.text, found == extents.end() ? std::nullopt : std::optional<double>(found->second));
    }
  }
}

void check_names(const Launch& launch) {
  std::set<std::string> names;
  for (const LaunchBuffer& buffer : launch.buffers) {
    if (buffer.role != BufferRole::scratch) names.insert(buffer.name);
  }
  for (const Pass& pass : launch.passes) {
    for (const NamedBuffer& snapshot : pass.snapshots) {
      require(names.insert(snapshot.name).second, "line {}: the stage {} has the name of a buffer or of another stage.",
              pass.line, quote(snapshot.name));
    }
  }
  require(std::ranges::count(launch.buffers, BufferRole::output, &LaunchBuffer::role) != 0,
          "no buffer has the role \"output\", so a run would show nothing.");
}

void read_passes(const TomlValue& list, const Sizes& sizes, const std::string& folder, Launch& launch) {
  require(list.type == TomlValue::Type::array && !list.items.empty(), "line {}: start each pass with [[pass]].",
          list.line);
  for (const TomlValue& table : list.items) {
    launch.passes.push_back(read_pass(table, launch.buffers, sizes, folder));
    launch.language = language_of(launch.passes.front());
    require(language_of(launch.passes.back()) == launch.language, "line {}: one launch cannot mix WGSL with CUDA.",
            table.line);
  }
  for (const LaunchBuffer& buffer : launch.buffers) {
    require(buffer.texture == nullptr || launch.language == KernelLanguage::wgsl, "line {}: textures are for WGSL.",
            buffer.line);
  }
}

}  // namespace

LaunchFile::LaunchFile(std::string path, std::span<const std::string> settings)
    : path_(std::move(path)), document_(read_toml(path_, kLaunchVersion)) {
  require(document_.find("buffers") != nullptr && document_.find("pass") != nullptr,
          "a launch file has [buffers] and at least one [[pass]]. Is this one?");
  document_.allow_only({"version", "unit", "step_limit", "waive", "required_limits", "sizes", "buffers", "pass"});
  std::vector<std::string> keys(kLaunchSettings.begin(), kLaunchSettings.end());
  for (const TomlValue& size : named_sizes(document_)) {
    require(is_size_name(size.key) && std::ranges::count(kLaunchSettings, size.key) == 0,
            "line {}: {} cannot be the name of a size.", size.line, quote(size.key));
    keys.push_back(size.key);
  }
  for (const std::string& setting : settings) {
    const size_t equals = setting.find('=');
    const std::string key = setting.substr(0, equals);
    require(equals != std::string::npos && std::ranges::count(keys, key) != 0,
            "--set {} is not KEY=VALUE for one of its parameters: {}.", quote(setting), join(keys, ", "));
    require(settings_.emplace(key, setting.substr(equals + 1)).second, "{} is set twice.", key);
  }
}

Launch LaunchFile::launch(const FreeExtents& extents) const {
  Sizes sizes;
  define_free_extents(document_, extents, sizes);
  for (const TomlValue& size : named_sizes(document_)) {
    const auto set = settings_.find(size.key);
    sizes.define(size.key, set == settings_.end() ? sizes.number(size) : set_number(size.key, set->second));
  }
  const std::string folder = std::filesystem::path(path_).parent_path();
  Launch launch{.path = path_, .buffers = read_buffers(document_.at("buffers"), sizes, folder)};
  read_passes(document_.at("pass"), sizes, folder, launch);
  check_names(launch);

  if (const TomlValue* unit = document_.find("unit")) {
    launch.unit = with_context(fmt::format("line {}", unit->line), [&] { return &parse_unit(unit->as_string()); });
  }
  if (const TomlValue* limit = document_.find("step_limit")) {
    launch.step_limit = sizes.integer(*limit, 1, std::numeric_limits<int64_t>::max());
  }
  if (const TomlValue* waivers = document_.find("waive")) {
    for (const TomlValue& waiver : waivers->as_array()) {
      launch.waivers.push_back(
          with_context(fmt::format("line {}", waiver.line), [&] { return ptx::parse_waiver(waiver.as_string()); }));
    }
  }
  if (const TomlValue* limits = document_.find("required_limits")) {
    require(launch.language == KernelLanguage::wgsl, "line {}: required_limits is for WGSL.", limits->line);
    launch.limits = read_required_limits(*limits);
  }
  for (const auto& [key, value] : settings_) {
    if (key == "unit") launch.unit = &parse_unit(value);
    if (key == "device") launch.device = value;
    if (key == "waive") {
      for (const std::string_view waiver : ptx::split_at(value, ','))
        launch.waivers.push_back(ptx::parse_waiver(waiver));
    }
    if (key == "step_limit") {
      const double limit = set_number(key, value);
      require(limit >= 1 && limit <= 0x1p53, "--set step_limit takes a number from 1 to 2^53.");
      launch.step_limit = static_cast<int64_t>(limit);
    }
    if (key == "capture_mma") {
      require(value == "true" || value == "false", "--set capture_mma takes true or false.");
      launch.captures_mma = value == "true";
    }
  }
  require(launch.waivers.empty() || launch.language == KernelLanguage::ptx, "waive is for CUDA kernels.");
  return launch;
}

std::vector<std::string> LaunchFile::parameters() const {
  std::vector<std::string> parameters;
  for (const TomlValue& size : named_sizes(document_)) {
    const auto set = settings_.find(size.key);
    parameters.push_back(fmt::format("{}={}", size.key, set == settings_.end() ? size.text : set->second));
  }
  return parameters;
}

}  // namespace ulpscope
