#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "import/coreml/type.h"

namespace ulpscope::coreml {

// Whether `path` has one of Core ML's extensions, or is a folder that is laid out as a package.
bool names_package(const std::string& path);

// The files of an .mlpackage, or of a lone .mlmodel and its folder. No path that they name may lead outside.
class PackageFiles {
 public:
  explicit PackageFiles(const std::string& path);

  // Returns the model's protocol buffer.
  const Bytes& model() const { return model_; }
  // Returns the data of the record at `offset` of a weight file, which must hold a tensor of this type. The data stays
  // memory-mapped.
  Bytes blob(std::string_view file, int64_t offset, const Type& type);
  // Returns the paths of the files that were read.
  const std::vector<std::string>& paths() const { return paths_; }

 private:
  std::string locate(const std::string& folder, std::string_view relative, std::string_view as_written) const;
  Bytes open(const std::string& path);
  const Bytes& weight_file(std::string_view name);

  std::string root_;
  // The file that the user named, or else the manifest.
  std::string anchor_;
  std::string model_folder_;
  Bytes model_;
  std::map<std::string, Bytes, std::less<>> weight_files_;
  std::vector<std::string> paths_;
};

}  // namespace ulpscope::coreml
