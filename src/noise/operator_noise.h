#pragma once

// The error that correct kernels make inside an operator, beyond the rounding of its result. docs/verdict.md lists each
// term with the kind of kernel that needs it.

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "graph/array.h"
#include "graph/graph.h"
#include "graph/operator.h"
#include "noise/random.h"

namespace ulpscope {

// Relative errors of single roundings.
struct Roundoffs {
  // The roundoff of a stored value is called u.
  double stored = 0;
  // The roundoff of one operation in the format that a port does its scalar work in is called v.
  double scalar = 0;
  // The coordinates of a sample point have this roundoff.
  double position = 0;
  // One addition to a running sum has this roundoff.
  double accumulator = 0;
  // If the running sum is as narrow as a stored value, this many terms are added to it between two roundings. For a
  // wider sum it is 0.
  int narrow_sum_stride = 0;
  // This is 0 unless an operand may be truncated rather than rounded, which shrinks all products alike.
  double truncated_operand = 0;
  // This is 0 unless a matrix unit may cut each term short before it is added. It is relative to the running sum.
  double truncated_term = 0;
  // Whether the operands already carry 16-bit noise, and the result is rounded to 16 bits too.
  bool is_coarse_throughout = false;
  // Whether built-in functions may err as much as WGSL allows.
  bool has_shader_functions = false;
};

// The noise in the first result of a node. It is empty if the rounding of that result is the only error.
struct OperatorNoise {
  // Each element gets an independent draw with this standard deviation.
  std::vector<float> sigma;
  // Each pattern is multiplied by one draw for each row, which stands for the error of a statistic of that row.
  std::vector<std::vector<float>> row_patterns;
  int64_t row_length = 0;
  // The draws repeat after this many rows, as channels do from one sample to the next.
  int64_t distinct_rows = std::numeric_limits<int64_t>::max();
  // Whether no kernel would give a negative result.
  bool is_non_negative = false;

  bool empty() const { return sigma.empty(); }
  // Adds one draw of the noise in place. `values` must not be shared.
  void add_to(Array& values, Seed seed) const;
};

// A node with its exact operands and first result.
struct NoiseSite {
  const Node& node;
  std::span<const Array> inputs;
  const Array& result;
  Roundoffs roundoffs;

  // The node's first result for other operands, in f64.
  Array evaluate_with(std::span<const Array> operands) const;
};

// The standard deviation of a rounding error, as a fraction of the roundoff: uniform errors, averaged over a binade.
inline constexpr double kRoundingSigma = 0.4;

OperatorNoise operator_noise(const NoiseSite& site);
// Whether the node adds up whole numbers that its accumulator holds in any order, so that no addition rounds.
bool sums_whole_numbers(const NoiseSite& site);

}  // namespace ulpscope
