#pragma once

// Commands as plain data. Only parser.cpp sees the argument library, which is slow to compile.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ulpscope::cli {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitDiffers = 1;
inline constexpr int kExitError = 2;
inline constexpr int kExitUndecided = 3;

struct Option {
  // "MODEL" for a positional argument, or "--precision", or "-o,--output". Arguments knows it by the last spelling.
  std::string_view names;
  // What the help calls a flag's value. Empty for a switch and for a positional argument.
  std::string_view value;
  std::string_view help;
  bool required = false;
  bool repeats = false;
};

// What the user typed, by option.
class Arguments {
 public:
  void add(std::string_view option, std::vector<std::string> values);

  bool has(std::string_view option) const;
  std::vector<std::string> all(std::string_view option) const;
  // Empty if the option was not given.
  std::string text(std::string_view option) const;
  // Each throws if the value is not such a number.
  std::optional<double> number(std::string_view option) const;
  std::optional<int64_t> integer(std::string_view option) const;

  bool json() const { return has("--json"); }

 private:
  std::map<std::string, std::vector<std::string>, std::less<>> values_;
};

struct Command {
  std::string_view name;
  std::string_view summary;
  std::string_view examples;
  // Besides --json and --threads, which every command has.
  std::vector<Option> options;
  // Returns the exit status. Null for a group of subcommands.
  int (*run)(const Arguments&) = nullptr;
  std::vector<Command> subcommands;
};

}  // namespace ulpscope::cli
