#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ulpscope {

// The parameters of a built-in model, from `--set KEY=VALUE`. Each getter throws if the value is not of its kind.
class Settings {
 public:
  // `keys` are those that the model knows. Throws on any other, and on one that is set twice.
  Settings(std::span<const std::string> assignments, std::initializer_list<std::string_view> keys);

  std::optional<std::string> text(std::string_view key) const;
  // Returns one of `choices`, and the first of them if the key is not set.
  std::string_view choice(std::string_view key, std::initializer_list<std::string_view> choices) const;
  std::optional<int64_t> integer(std::string_view key, int64_t lowest, int64_t highest) const;
  // Reads whole numbers that are separated by commas.
  std::optional<std::vector<int64_t>> integers(std::string_view key, int64_t lowest, int64_t highest) const;

 private:
  std::vector<std::pair<std::string, std::string>> values_;
};

}  // namespace ulpscope
