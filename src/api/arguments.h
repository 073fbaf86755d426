#pragma once

// The options of a command as plain data. The command line, Python and C++ all spell them so, and so share their
// defaults, checks and messages.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/source.h"
#include "base/function_ref.h"

namespace ulpscope {

struct Option {
  // "MODEL" for a positional argument, or "--precision", or "-o,--output".
  std::string_view names;
  // What the help calls a flag's value. Empty for a switch and for a positional argument.
  std::string_view value;
  std::string_view help;
  bool required = false;
  bool repeats = false;

  // Returns the option's last spelling, under which Arguments stores it.
  std::string_view key() const { return names.substr(names.rfind(',') + 1); }
  bool is_switch() const { return names.starts_with('-') && value.empty(); }
};

// Every command has this option.
inline constexpr Option kThreadsOption{"--threads", "N",
                                       "Threads to use (default: one for each core); results do not depend on it"};

// The commands that evaluate a model have this option.
inline constexpr Option kMemoryOption{
    "--memory", "GB", "Memory for values (default: half of the machine's); the rest go to temporary files"};

// What the user gave, by option.
class Arguments {
 public:
  void add(std::string_view option, Source value);

  bool has(std::string_view option) const;
  // all and text throw if the option was given tensors.
  std::vector<std::string> all(std::string_view option) const;
  // Returns the last value, which is empty if the option was not given.
  std::string text(std::string_view option) const;
  Source source(std::string_view option) const;
  std::vector<Source> sources(std::string_view option) const;
  // Each throws if the value is not such a number.
  std::optional<double> number(std::string_view option) const;
  std::optional<int64_t> integer(std::string_view option) const;

  bool json() const { return has("--json"); }

  // Throws unless the arguments fit these options. The command line does not need this, since its parser checks the
  // same.
  void require_only(std::span<const Option> options) const;

 private:
  std::map<std::string, std::vector<Source>, std::less<>> values_;
};

// Runs `body` with the threads and the memory that --threads and --memory ask for.
void with_requested_resources(const Arguments& arguments, FunctionRef<void()> body);

}  // namespace ulpscope
