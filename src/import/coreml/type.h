#pragma once

#include <cstdint>
#include <string>

#include "io/protobuf.h"
#include "numeric/format.h"
#include "tensor/shape.h"

namespace ulpscope::coreml {

// This marks an extent that depends on the inputs.
inline constexpr int64_t kFree = -1;

// What a program declares about a tensor.
struct Type {
  Format format = Format::f32;
  // The shape is meaningless unless `has_rank` is set.
  Shape shape;
  bool has_rank = true;
  // One stored code has this many bits. Core ML's integers of 1, 3 and 6 bits have no Format of their own, and are held
  // as u8.
  int bits = 0;
  // The number that identifies the format in a weight file, or 0 if it has none.
  int blob_type = 0;

  bool is_static() const;
  bool admits(const Shape& actual) const;
  // Returns text such as "f16 [1, ?, 384]".
  std::string text() const;
};

// Each takes a ValueType. A state has the type that it wraps. read_type throws on strings, lists and the like.
Type read_type(const Message& value_type);
bool is_string(const Message& value_type);

}  // namespace ulpscope::coreml
