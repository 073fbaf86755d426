#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "tensor/tensor.h"

namespace ulpscope {

struct ZipMember {
  std::string name;
  Tensor bytes;  // A u8 vector: a view of the archive if it is stored, and inflated on demand if not.
};

// The name in the first local header, or nothing if this is no zip archive. It tells one kind of archive from another.
std::string_view first_zip_member(std::string_view contents);

// In the order of the archive, without folders.
std::vector<ZipMember> read_zip(const Bytes& contents, const std::string& path);

}  // namespace ulpscope
