#pragma once

// File operations that std::filesystem does not offer.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/bytes.h"

namespace ulpscope::os {

// A file's device and inode, which are equal for all paths that lead to it.
using FileId = std::pair<uint64_t, uint64_t>;

// Returns nothing unless the path leads to a regular file.
std::optional<FileId> regular_file_id(const std::string& path);

bool is_readable(const std::string& path);

// The contents of a file or a pipe, mapped unless they are small. No descriptor stays open.
Bytes contents_of(const std::string& path);

// Memory that is mapped from a nameless file in the temporary folder. Throws an Error that gives only the reason.
std::shared_ptr<std::byte> memory_in_file(size_t size);

}  // namespace ulpscope::os
