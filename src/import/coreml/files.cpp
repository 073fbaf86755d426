#include "import/coreml/files.h"

#include <filesystem>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "io/file.h"
#include "io/json_reader.h"

namespace ulpscope::coreml {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kModelFolderPrefix = "@model_path/";

// A weight file has a header, and then a record before each blob.
constexpr size_t kRecordBytes = 64;
constexpr uint32_t kWeightFileVersion = 2;
constexpr uint32_t kRecordMark = 0xDEADBEEF;

struct BlobRecord {
  uint32_t mark;
  uint32_t type;
  uint64_t size;
  uint64_t offset;
};

// A shell completes the name of a folder with a slash.
std::string folder_extension(std::string_view path) {
  return extension_of(path.substr(0, path.find_last_not_of('/') + 1));
}

bool is_within(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

std::string root_model_path(const Bytes& manifest) {
  const JsonValue document = parse_json(manifest.text());
  const std::string& version = document.at("fileFormatVersion").text;
  require(version.starts_with("1."), "fileFormatVersion {} is not supported, only 1.x.", quote(version));
  return document.at("itemInfoEntries").at(document.at("rootModelIdentifier").text).at("path").text;
}

}  // namespace

bool names_package(const std::string& path) {
  const std::string extension = folder_extension(path);
  return extension == "mlpackage" || extension == "mlmodel" || extension == "mlmodelc" ||
         (path_exists(path + "/Manifest.json") && is_folder(path + "/Data/com.apple.CoreML"));
}

PackageFiles::PackageFiles(const std::string& path) {
  require(folder_extension(path) != "mlmodelc" && !path_exists(path + "/coremldata.bin"),
          "a compiled model (.mlmodelc) is not supported. Give the .mlpackage that it was compiled from.");
  require(path_exists(path), "there is no such file or folder.");
  std::string model = path;
  if (is_folder(path)) {
    root_ = path;
    anchor_ = fs::path(path) / "Manifest.json";
    require(path_exists(anchor_), "the folder has no Manifest.json. Was the package copied whole?");
    const Bytes manifest = open(anchor_);
    const std::string relative = with_context("Manifest.json", [&] { return root_model_path(manifest); });
    model = locate(fs::path(path) / "Data", relative, relative);
  } else {
    require(extension_of(path) == "mlmodel",
            "an .mlpackage is a folder, and this is a file. If it is an archive, unpack it.");
    root_ = fs::path(path).parent_path() / ".";
    anchor_ = path;
  }
  model_folder_ = fs::path(model).parent_path();
  model_ = open(model);
}

// A package must not be able to make us read, and then write out, any other file of the user's.
std::string PackageFiles::locate(const std::string& folder, std::string_view relative,
                                 std::string_view as_written) const {
  require(!relative.empty() && relative.find('\0') == std::string_view::npos, "the path {} names no file.",
          quote(as_written));
  const fs::path file = fs::path(folder) / relative;
  std::error_code error;
  const auto plain = [&](const fs::path& path) { return fs::absolute(path, error).lexically_normal(); };
  bool is_inside = fs::path(relative).is_relative() && is_within(plain(file), plain(root_));
  if (is_inside) {
    const fs::path target = fs::canonical(file, error);
    require(!error, "{} cannot be found. Was the package copied whole?", quote(file.string()));
    // In a Hugging Face cache, every file is a link into one folder of blobs.
    is_inside = is_within(target, fs::canonical(root_, error)) ||
                target.parent_path() == fs::canonical(anchor_, error).parent_path();
  }
  require(is_inside, "the path {} leads outside the package. Save the package again with coremltools.",
          quote(as_written));
  return file;
}

Bytes PackageFiles::open(const std::string& path) {
  Bytes contents = map_file(path);
  with_context(printable(fs::path(path).filename().string()), [&] { require_contents(contents); });
  paths_.push_back(path);
  return contents;
}

const Bytes& PackageFiles::weight_file(std::string_view name) {
  if (const auto found = weight_files_.find(name); found != weight_files_.end()) return found->second;
  const std::string_view relative = name.substr(name.starts_with(kModelFolderPrefix) ? kModelFolderPrefix.size() : 0);
  Bytes contents = open(locate(model_folder_, relative, name));
  require(contents.size() >= kRecordBytes && load_unaligned<uint32_t>(contents.data() + 4) == kWeightFileVersion,
          "{} is not a weight file of version {}. Was the copy cut short?", quote(name), kWeightFileVersion);
  return weight_files_.emplace(name, std::move(contents)).first->second;
}

Bytes PackageFiles::blob(std::string_view file, int64_t offset, const Type& type) {
  const Bytes& contents = weight_file(file);
  const auto start = static_cast<uint64_t>(offset);
  if (start > contents.size() - kRecordBytes) {
    fail("blob offset {} is beyond the end of {}, which has {} bytes. Was the copy cut short?", start, quote(file),
         contents.size());
  }
  const auto record = load_unaligned<BlobRecord>(contents.data() + start);
  if (record.mark != kRecordMark || std::cmp_not_equal(record.type, type.blob_type)) {
    fail("{} has no blob of {} at offset {}. Is it the weight file of another model?", quote(file),
         name_of(type.format), start);
  }
  if (record.offset > contents.size() || record.size > contents.size() - record.offset) {
    fail(
        "the blob at offset {} has {} bytes from offset {}, beyond the end of {}, which has {}. Was the copy cut "
        "short?",
        start, record.size, record.offset, quote(file), contents.size());
  }
  return contents.slice(record.offset, record.size);
}

}  // namespace ulpscope::coreml
