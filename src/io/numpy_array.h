#pragma once

// A NumPy array from its description and its bytes, which a .npy file and a pickle both hold.

#include <cstdint>
#include <optional>
#include <string>

#include "tensor/trace.h"

namespace ulpscope {

struct NumpyLayout {
  std::string type;  // Without the byte order: "f4".
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
  // The format that the file names for a type that NumPy itself lacks.
  std::optional<Format> stated_format;
  int64_t data_offset = 0;
};

// Returns NumPy's type code, such as "f4". It is empty if NumPy has no such type.
std::string_view numpy_type_of(Format format);

// Adds a tensor, a label for strings, or else an unread part. Throws unless the elements fill `bytes` to its end.
void add_numpy_array(const Tensor& bytes, const NumpyLayout& layout, std::string name, Trace& trace);

}  // namespace ulpscope
