#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "tensor/trace.h"

namespace ulpscope {

// A member of a zip archive, and the CRC-32 that its bytes must have.
struct Checksum {
  std::string path;
  std::string member;
  Tensor bytes;
  uint32_t crc = 0;
};

// Both functions throw for the first checksum that does not match. Null and repeated checksums are skipped.
void verify_checksums(std::span<const NamedTensor> entries);
void verify_checksum(const Checksum* checksum);

}  // namespace ulpscope
