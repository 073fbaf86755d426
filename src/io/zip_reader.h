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
  // The members are in the order of the archive. Folders are left out.
  std::vector<ZipMember> members;
  // Whether the file holds more than this archive, as it does after a second save.
  bool has_surplus = false;
};

// Returns the name in the first local header, or nothing if this is no zip archive. The name tells a NumPy archive from
// a PyTorch one.
std::string_view first_zip_member(std::string_view contents);

// Reads the first archive of the file.
ZipArchive read_zip(const Bytes& contents, const std::string& path);

}  // namespace ulpscope
