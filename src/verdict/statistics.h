#pragma once

#include <cstdint>

#include "verdict/policy.h"

namespace ulpscope {

// How a port tensor departs from its reference. Sums run over the elements that are finite on both sides.
struct Statistics {
  int64_t count = 0;
  int64_t finite = 0;
  // NaN equals NaN here, and -0 equals 0.
  int64_t unequal = 0;
  int64_t nan_in_both = 0;
  // Elements with a NaN or an infinity on one side that the other side does not have.
  int64_t non_finite_mismatches = 0;

  // With a non-finite mismatch, the first one is the worst element, `max_error` is not finite and `cosine` is NaN.
  double max_error = 0;
  double mean_error = 0;
  double rms_error = 0;
  double relative_rms = 0;  // The RMS error over the reference's RMS.
  double cosine = 1;
  double psnr = 0;  // The unit is dB. The peak is the reference's largest magnitude, or 255 for u8.

  int64_t worst_index = -1;  // The index is row-major, and is -1 if no element is unequal.
  double worst_reference = 0;
  double worst_port = 0;

  // The most fraction bits that any finite value needs: at most 7 for bf16 values, whatever they are stored as.
  int reference_fraction_bits = 0;
  int port_fraction_bits = 0;

  bool is_nearly_all_nan() const {
    return static_cast<double>(nan_in_both) > policy::kMostNans * static_cast<double>(count);
  }
};

}  // namespace ulpscope
