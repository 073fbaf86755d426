#pragma once

#include <cstdint>
#include <string>

#include "io/protobuf.h"
#include "numeric/format.h"
#include "tensor/shape.h"

namespace ulpscope::coreml {

// An extent that depends on the inputs.
inline constexpr int64_t kFree = -1;

// What a program declares about a tensor.
struct Type {
  Format format = Format::f32;
  // Meaningless unless `has_rank`.
  Shape shape;
  bool has_rank = true;
  // One stored code has this many bits. Core ML's integers of 1, 3 and 6 bits have no Format of their own, and are held
  // as u8.
  int bits = 0;
  // The number by which a weight file knows the format, or 0.
  int blob_type = 0;

  bool is_static() const;
  bool admits(const Shape& actual) const;
  // Such as "f16 [1, ?, 384]".
  std::string text() const;
};

// Each takes a ValueType. A state has the type that it wraps. read_type throws on strings, lists and the like.
Type read_type(const Message& value_type);
bool is_string(const Message& value_type);

}  // namespace ulpscope::coreml
