#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "io/checksum.h"
#include "tensor/tensor.h"

namespace ulpscope {

struct ZipMember {
  std::string name;
  Tensor bytes;  // A u8 vector: a view of the archive if it is stored, and inflated on demand if not.
  // Whoever uses the bytes verifies this, or hands it on with the tensor.
  std::shared_ptr<const Checksum> checksum;
};

struct ZipArchive {
  // In the order of the archive, without folders.
  std::vector<ZipMember> members;
  // Whether the file holds more than this archive, as it does after a second save.
  bool has_surplus = false;
};

// The name in the first local header, or nothing if this is no zip archive. It tells one kind of archive from another.
std::string_view first_zip_member(std::string_view contents);

// The first archive of the file.
ZipArchive read_zip(const Bytes& contents, const std::string& path);

}  // namespace ulpscope
