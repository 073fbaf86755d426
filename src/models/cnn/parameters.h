#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace ulpscope::cnn {

// With ONNX's names: x / width, x / (width - 1), and (x + 0.5) / width.
enum class Coordinates : uint8_t { asymmetric, align_corners, half_pixel };

// What a checkpoint does not record. The defaults are those of upstream's shaders and its later design.
struct Parameters {
  int64_t mip_level = 0;
  bool bilinear_mips = false;
  Coordinates coordinates = Coordinates::asymmetric;
  bool flips_v = false;
  // sin(10 u) in place of sin(20 v).
  bool sine_of_u = false;
  // A depth plane in place of the image's alpha.
  bool takes_depth = false;
  // The first and the last layer then end in a sigmoid, in place of a clamp.
  bool sigmoid = false;
  bool zero_padding = false;
  // The checkpoint's own weights, as in training, in place of their nearest f16.
  bool unrounded_weights = false;

  double sine_frequency() const { return sine_of_u ? 10 : 20; }
  // Each as KEY=VALUE.
  std::vector<std::string> assignments() const;
  // Returns the assignments that differ from these parameters, and bear on the static features.
  std::vector<std::string> other_feature_assignments() const;
};

// `mip_level` is the checkpoint's.
Parameters read_parameters(std::span<const std::string> assignments, int64_t mip_level);

}  // namespace ulpscope::cnn
