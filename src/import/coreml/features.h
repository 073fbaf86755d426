#pragma once

// What a model's description says about an input, beyond the type that the program gives it.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "import/coreml/type.h"
#include "io/protobuf.h"
#include "tensor/model.h"

namespace ulpscope::coreml {

enum class Colours : uint8_t { none, grey, rgb, bgr };

class Feature {
 public:
  // `description` is a FeatureType, and may be empty.
  Feature(std::string name, Type type, const Message& description);
  // A state starts as zeros, as a new one does in Core ML.
  static Feature state(std::string name, Type type);

  InputInfo info() const;
  // Returns text such as "an RGB image". It is empty for an ordinary array.
  std::string role() const;
  // Returns text such as "B, G, R". It is empty unless the input is an image in colour.
  std::string_view order_of_planes() const;

  // Converts a picture of shape [height, width] or [height, width, channels] to the planes that the program takes.
  // Returns nothing if the input is not an image, or the tensor is not a picture.
  std::optional<Tensor> planes_of(const Tensor& picture) const;
  // Throws if Core ML would refuse the shape.
  void check(const Tensor& tensor, std::vector<std::string>& notes) const;

 private:
  struct Range {
    int64_t lower = 0;
    // The upper bound is negative if there is none.
    int64_t upper = -1;
  };

  void read_array(const Message& array, bool is_optional);
  void read_image(const Message& image);
  std::string extents_text(size_t axis) const;

  std::string name_;
  Type type_;
  Colours colours_ = Colours::none;
  bool is_state_ = false;
  // At most one of `enumerated_` and `ranges_` has entries.
  std::vector<Shape> enumerated_;
  std::vector<Range> ranges_;
  std::optional<Tensor> fallback_;
};

}  // namespace ulpscope::coreml
