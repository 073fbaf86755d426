#pragma once

// A capture of one launch: manifest.txt, args.bin, and an alloc-ID.bin for each buffer on the device.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "models/swin/grid.h"
#include "tensor/tensor.h"

namespace ulpscope::swin {

class Capture {
 public:
  // The kernel's pointer arguments, by their offset in args.bin.
  enum class Pointer : uint8_t { weights = 0, input = 24, skip = 32, output = 40, merged = 48 };

  static bool is_at(const std::string& path);
  explicit Capture(const std::string& folder);

  Point size() const;
  Point shift() const;
  // Returns the bytes from the pointer's address to the end of its buffer. `name` is for messages.
  Bytes memory_at(Pointer pointer, std::string_view name);
  // Throws if the buffer ends before the tensor does.
  Tensor tensor_at(Pointer pointer, std::string_view name, Format format, const Shape& shape);
  // Returns the files that have been read so far.
  const std::vector<std::string>& files() const { return files_; }

 private:
  struct Allocation {
    std::string path;
    uint64_t address = 0;
    uint64_t size = 0;
  };

  Bytes open(const std::string& path);
  void read_manifest(std::string_view text);

  std::string folder_;
  std::vector<std::string> files_;
  std::vector<Allocation> allocations_;
  Bytes arguments_;
};

}  // namespace ulpscope::swin
