#pragma once

#include <string>
#include <string_view>

#include "base/bytes.h"
#include "tensor/trace.h"

namespace ulpscope {

// A row of the table in file_formats.cpp.
struct FileFormat {
  std::string_view name;
  std::string_view extensions;  // Separated by spaces.
  // Whether the contents start as only this format does. Null for a format with no such mark.
  bool (*recognises)(std::string_view contents);
  // The contents are not empty. A tensor that the file does not name gets an empty name. The caller puts the path
  // before errors and notes; the reader needs it only to find other files, and for errors that come later.
  Trace (*read)(const Bytes& contents, const std::string& path);
};

// Returns null unless the path's extension is that of a format in the table.
const FileFormat* format_named_by(std::string_view path);

// Whether the extension is one of a tensor file, with or without a header.
bool has_tensor_extension(std::string_view path);

// Chooses the format by the extension or, where that names none, by the contents. A file of no known format is one
// headerless entry.
Trace read_tensor_file(const std::string& path);

}  // namespace ulpscope
