#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "noise/spread.h"
#include "verdict/report.h"

namespace ulpscope {

// A pass that rules out nothing smaller than this share of the signal is undecided. Gross faults were found in 96% of
// the trials below this line, and in 58% above it.
inline constexpr double kWeakestPass = 0.1;

// A row or a column whose errors are too large, although the whole stage's are not.
struct BadLine {
  bool is_row = true;
  // Rows are numbered through the whole tensor, with its last long axis as the columns.
  int64_t index = 0;
  double rms_z = 0;
  double limit = 0;
};

struct SizeTest {
  Noise noise;
  std::optional<BadLine> bad_line;
  // The typical size of the stage's variation, which `noise.ruled_out` is a share of.
  double signal = 0;

  bool differs() const { return noise.rms_z > noise.rms_z_limit || noise.max_z > noise.max_z_limit || bad_line; }
};

// Whether the port's errors are as small as the spread expects. Elements that are not finite on both sides are skipped.
SizeTest test_size(const Spread& spread, std::span<const double> port);

}  // namespace ulpscope
