#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace ulpscope::cnn {

// How pixel x becomes a coordinate, by ONNX's names: x / width, x / (width - 1), and (x + 0.5) / width.
enum class Coordinates : uint8_t { asymmetric, align_corners, half_pixel };

// What a checkpoint does not record. The defaults are those of upstream's shaders and its later design.
struct Parameters {
  int64_t mip_level = 0;
  bool bilinear_mips = false;
  Coordinates coordinates = Coordinates::asymmetric;
  bool flips_v = false;
  // Whether the sine feature is sin(10 u), in place of sin(20 v).
  bool sine_of_u = false;
  // Whether a depth plane replaces the image's alpha.
  bool takes_depth = false;
  // Whether the first and the last layer end in a sigmoid, in place of a clamp.
  bool sigmoid = false;
  bool zero_padding = false;
  // Whether to use the checkpoint's own weights, as in training, in place of their nearest f16.
  bool unrounded_weights = false;

  double sine_frequency() const { return sine_of_u ? 10 : 20; }
  // Returns each parameter as KEY=VALUE.
  std::vector<std::string> assignments() const;
  // Returns the assignments that differ from these parameters, and bear on the static features.
  std::vector<std::string> other_feature_assignments() const;
};

// `mip_level` is the checkpoint's level, which applies unless an assignment sets another.
Parameters read_parameters(std::span<const std::string> assignments, int64_t mip_level);

}  // namespace ulpscope::cnn
