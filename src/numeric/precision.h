#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "numeric/arithmetic.h"

namespace ulpscope {

// How a port computes a whole model: one Arithmetic, and exceptions to it. The default is `declared`.
struct Precision {
  struct Setting {
    std::string key;
    std::string value;
  };

  // Changes some settings for the operations that match a glob of `operators` and a glob of `stages`. An empty list
  // matches everything.
  struct Override {
    std::vector<std::string> operators;
    std::vector<std::string> stages;
    std::vector<Setting> settings;

    bool matches(std::string_view op, std::span<const std::string_view> names) const;
    // Describes what is matched, as in "operator Softmax, stage layers.0.*".
    std::string target_text() const;
  };

  Arithmetic base;
  // Where several overrides match, the later one wins.
  std::vector<Override> overrides;

  static Precision declared() { return {}; }
  static Precision f64() { return {.base = {.storage = Format::f64}}; }

  // Returns the arithmetic of the operation of type `op` whose result is named `stage`. Throws if its overrides
  // contradict each other.
  Arithmetic at(std::string_view op, std::string_view stage) const { return at(op, std::span(&stage, 1)); }
  // Returns the arithmetic of an operation with several names, any of which a stage glob may match.
  Arithmetic at(std::string_view op, std::span<const std::string_view> names) const;

  // In the declared precision, each result is computed in f64 and rounded to the type that the model gives it.
  bool is_declared() const { return overrides.empty() && base == declared().base; }
  // In f64, nothing is rounded but casts to 8 bits or fewer.
  bool is_f64() const { return overrides.empty() && base == f64().base; }
};

// Takes a preset ("f16"), settings ("storage=f32,operands=f16,unit=hopper"), a preset and then settings
// ("f16,unit=hopper"), or the path of a .toml file. Without a preset, sums accumulate in f32 unless storage is f64.
Precision parse_precision(std::string_view text);

// Returns one line for reports, which is the same for every spelling of a precision.
std::string precision_text(const Precision& precision);

// Returns the text of a .toml file that parse_precision reads as this precision.
std::string precision_file_text(const Precision& precision);

}  // namespace ulpscope
