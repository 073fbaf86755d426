#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/progress.h"
#include "io/file.h"
#include "tensor/tensor.h"

namespace ulpscope {

// Writes the same bytes for the same members: there are no time stamps.
class ZipWriter {
 public:
  ZipWriter(OutputFile& file, bool deflate);
  ~ZipWriter();

  // Adds a member that holds `header` and then the codes of `tensor`.
  void add(const std::string& name, std::string_view header, const Tensor& tensor, ProgressCounter& written);
  void finish();

 private:
  struct Archive;
  std::unique_ptr<Archive> archive_;
};

}  // namespace ulpscope
