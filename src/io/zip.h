#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "io/file.h"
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

// Writes the same bytes for the same members: there are no time stamps.
class ZipWriter {
 public:
  ZipWriter(OutputFile& file, bool deflate);
  ~ZipWriter();

  // A member that holds `header` and then the codes of `tensor`.
  void add(const std::string& name, std::string_view header, const Tensor& tensor);
  void finish();

 private:
  struct Archive;
  std::unique_ptr<Archive> archive_;
};

}  // namespace ulpscope
