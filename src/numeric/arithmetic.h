#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "numeric/format.h"
#include "numeric/mma/units.h"
#include "numeric/reduction.h"
#include "numeric/rounding.h"

namespace ulpscope {

// Which values share a scale when they are converted to a format of 8 bits or fewer. Rows and blocks run along the
// summed axis of an operand, and along the last axis of a stored value.
struct Scaling {
  enum class Span : uint8_t { none, tensor, row, block, fixed };

  Span span = Span::none;
  int block = 0;
  Format format = Format::f32;  // The scales themselves are held in this.
  // The scale that a calibration found. Only Span::fixed uses it.
  double fixed_scale = 0;
  // An integer format may have a zero point, the code that stands for zero. It is either given, or fitted to the range
  // of the values.
  std::optional<int> zero_point;
  bool fits_zero_point = false;
  // Whether an e8m0 scale is rounded up to the smallest power of two that clamps no value.
  bool rounds_up = false;

  bool operator==(const Scaling&) const = default;
};

// A conversion to 8 bits or fewer with scales. An emulation and the noisy copies of the walk both make it.
struct Quantiser {
  Format format = Format::i8;
  Scaling scales;
  RoundingMode mode = RoundingMode::nearest_even;
  // Multiplies the step between levels by this factor, and keeps their range. That gives different rounding errors of
  // about the same size.
  double stretch = 1;
};

// Looks up a block format by a name such as "mxfp8" or "q8_0".
std::optional<Quantiser> find_quantiser(std::string_view name);

// How a port computes one operation. The default is `declared`.
struct Arithmetic {
  // Inputs, weights and results are stored in this, or else in the type that the model gives each. A value that the
  // model declares with 8 bits or fewer keeps that type whatever is set here.
  std::optional<Format> storage;
  // Matrix products and convolutions convert their factors to this format. If it is empty, they stay as stored.
  std::optional<Format> operands;
  // In a product outside attention, the factor that is not a weight is converted to this format. If it is empty,
  // `operands` applies.
  std::optional<Format> activations;
  // The keys and values of an attention are held in this format before they become operands. If it is empty, they stay
  // as stored.
  std::optional<Format> cache;
  // Every running sum has this format.
  Format accumulate = Format::f64;
  // This unit computes the matrix products and convolutions. If it is null, they are sums like any other.
  const MatrixUnit* unit = nullptr;
  ReductionOrder order;
  // Whether multiply-adds are fused, so that a product is not rounded before it is added.
  bool fused = true;
  // Whether subnormal stored values, operands and running sums become zeros of the same sign. A unit's sums follow the
  // unit's own rules.
  bool flush_to_zero = false;
  // Whether a value too large for the storage or operand format becomes the largest finite one.
  bool saturate = false;
  RoundingMode operand_rounding = RoundingMode::nearest_even;
  Scaling scales;
  // Whether functions such as atan are only as accurate as WGSL requires. This widens the limits, and changes no run.
  bool has_shader_functions = false;
  // Whether each product converts its factors as ggml's CPU kernels do for the type of its weight.
  bool follows_ggml = false;

  bool operator==(const Arithmetic&) const = default;

  // The format of a floating-point value that the model declares as `declared`.
  Format stored_format(Format declared) const {
    return info(declared).bits <= 8 ? declared : storage.value_or(declared);
  }
  // The format in which a value that the model declares as `declared` enters a product.
  Format operand_format(Format declared) const { return operands.value_or(stored_format(declared)); }
  bool is_scaled(Format format) const { return scales.span != Scaling::Span::none && info(format).bits <= 8; }
  // Whether a scale may be shared across the columns or heads of a value, which then cannot be computed apart.
  bool has_wide_scales() const { return scales.span == Scaling::Span::tensor || (storage && is_scaled(*storage)); }
  // Returns nothing unless the format is scaled.
  std::optional<Quantiser> quantiser(Format format, RoundingMode mode = RoundingMode::nearest_even) const {
    return is_scaled(format) ? std::optional(Quantiser{format, scales, mode}) : std::nullopt;
  }
  Reduction reduction() const { return {accumulate, order, fused, flush_to_zero}; }
  // Selects the datapath of `unit` for operands in the formats `a` and `b`. Throws if the unit has none.
  Mma mma(Format a, Format b) const;
};

// Looks up "declared", "f64", "f32", "tf32", "f16", "bf16" or "ggml". An alias of one of those formats works too.
std::optional<Arithmetic> find_preset(std::string_view name);

// Changes one setting, by the words of docs/precision.md. The key "precision" takes a preset, and replaces them all.
void apply_setting(Arithmetic& arithmetic, std::string_view key, std::string_view value);

// Throws if settings contradict each other.
void validate(const Arithmetic& arithmetic);

// Returns a preset's name, or else a list of settings that parse_precision reads back.
std::string arithmetic_text(const Arithmetic& arithmetic);

}  // namespace ulpscope
