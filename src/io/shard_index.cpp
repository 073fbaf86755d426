#include "io/shard_index.h"

#include <map>

#include "base/error.h"
#include "base/text.h"
#include "io/file.h"
#include "io/file_formats.h"
#include "io/json_reader.h"
#include "io/names.h"

namespace ulpscope {

Trace read_shard_index(const Bytes& contents, const std::string& path) {
  const JsonValue index = parse_json(contents.text());
  std::map<std::string_view, std::string_view> shard_of_missing;
  for (const JsonValue& item : index.at("weight_map").items) shard_of_missing[item.key] = item.text;

  Trace trace;
  while (!shard_of_missing.empty()) {
    const std::string_view shard = shard_of_missing.begin()->second;
    require(shard.find('/') == std::string_view::npos && extension_of(shard) != "json",
            "a shard must be a tensor file beside its index, and {} is not.", quote(shard));
    trace.files.push_back(path.substr(0, path.rfind('/') + 1) + std::string(shard));
    Trace part = read_tensor_file(trace.files.back());
    for (Skipped& skipped : part.skipped) {
      if (!skipped.is_label()) shard_of_missing.erase(skipped.name);
      if (skipped.name.empty()) skipped.name = shard;
      trace.skipped.push_back(std::move(skipped));
    }
    for (NamedTensor& entry : part.entries) {
      // Loaders take every tensor of a shard, listed or not.
      const auto listed = shard_of_missing.find(entry.name);
      if (listed != shard_of_missing.end() && listed->second == shard) shard_of_missing.erase(listed);
      trace.entries.push_back(std::move(entry));
    }
    for (const std::string& note : part.notes) trace.notes.push_back(fmt::format("{}: {}", shard, note));
    for (const auto& [name, file] : shard_of_missing) {
      if (file == shard)
        fail("tensor {} is not in {}. Are the index and the shards from one save?", quote(name), quote(shard));
    }
  }
  sort_by_name(trace);
  return trace;
}

}  // namespace ulpscope
