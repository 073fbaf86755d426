#include "io/folder.h"

#include <dirent.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <exception>
#include <map>
#include <set>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "io/file.h"
#include "io/file_formats.h"
#include "io/names.h"

namespace ulpscope {
namespace {

// Also ends a cycle of links.
constexpr int kMaxFolderDepth = 16;

using Paths = std::set<std::string, bool (*)(std::string_view, std::string_view)>;

// `root` and `relative` end in a slash, unless they are empty.
void list_files(const std::string& root, const std::string& relative, int depth, Paths& paths) {
  const std::string folder = root + relative;
  require(depth <= kMaxFolderDepth, "{} is more than {} folders deep. Does a link lead back to its own folder?", folder,
          kMaxFolderDepth);
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  if (!listing) fail("cannot read {}: {}.", folder, std::strerror(errno));
  while (const dirent* item = readdir(listing.get())) {
    if (item->d_name[0] == '.' || item->d_type == DT_FIFO) continue;
    const std::string path = relative + item->d_name;
    if (item->d_type != DT_REG && is_folder(root + path)) {
      list_files(root, path + '/', depth + 1, paths);
    } else {
      paths.insert(path);
    }
  }
}

// The files that lie beside the weights of a Hugging Face model hold lists of numbers too, but no tensors.
bool may_hold_tensors(std::string_view path) {
  for (const std::string_view ending : {"config.json", "tokenizer.json", "vocab.json", "vocab.txt", "merges.txt"}) {
    if (path.ends_with(ending)) return false;
  }
  return has_tensor_extension(path);
}

struct File {
  std::string path;  // Within the folder.
  Trace trace;
  std::exception_ptr error;
};

// Reports the first fault in the order of the paths, whichever thread finds one first.
void read_all(const std::string& root, std::vector<File>& files) {
  parallel_for_each(std::ssize(files), [&](int64_t index) {
    File& file = files[index];
    try {
      if (may_hold_tensors(file.path)) file.trace = read_tensor_file(root + file.path);
    } catch (const Error&) {
      file.error = std::current_exception();
    }
  });
  for (const File& file : files) {
    if (file.error) std::rethrow_exception(file.error);
  }
}

// An index stands for the shards that it has read.
void drop_shards(const std::string& root, std::vector<File>& files) {
  Paths shards(natural_less);
  for (const File& file : files) {
    for (size_t i = 1; i < file.trace.files.size(); ++i) shards.insert(file.trace.files[i]);
  }
  std::erase_if(files, [&](const File& file) { return shards.contains(root + file.path); });
}

bool starts_with_digit(std::string_view name) { return name.find_first_of("0123456789") == 0; }

// Whether the files are parts of one set of names, as shards and ONNX test folders are.
bool names_stand_alone(const std::vector<File>& files) {
  // dump.h has chosen that file's name, and the user those inside.
  if (files.size() == 1 && files[0].path.ends_with(".ulpdump")) return true;
  std::map<std::string_view, const File*> owners;
  for (const File& file : files) {
    for (const NamedTensor& entry : file.trace.entries) {
      const bool positional = entry.name.empty() || starts_with_digit(entry.name) || entry.name.starts_with("arr_");
      if (positional || owners.emplace(entry.name, &file).first->second != &file) return false;
    }
  }
  return true;
}

// One line for each distinct note, however many files have it.
std::vector<std::string> merged_notes(const std::string& folder, const std::vector<File>& files) {
  std::map<std::string_view, std::vector<std::string>> paths_by_note;
  for (const File& file : files) {
    if (file.trace.entries.empty()) paths_by_note["skipped, as not tensors"].push_back(file.path);
    for (const std::string& note : file.trace.notes) paths_by_note[note].push_back(file.path);
  }
  std::vector<std::string> notes;
  notes.reserve(paths_by_note.size());
  for (const auto& [note, paths] : paths_by_note)
    notes.push_back(fmt::format("{}: {}: {}", folder, some_names(paths), note));
  return notes;
}

}  // namespace

Trace read_folder(const std::string& folder) {
  const std::string root = folder.ends_with('/') ? folder : folder + '/';
  Paths paths(natural_less);
  list_files(root, "", 0, paths);
  std::vector<File> files;
  for (const std::string& path : paths) files.push_back({path});
  read_all(root, files);
  drop_shards(root, files);

  Trace trace{.notes = merged_notes(folder, files)};
  std::erase_if(files, [](const File& file) { return file.trace.entries.empty(); });
  trace.ordered =
      files.size() == 1 ? files[0].trace.ordered : std::ranges::all_of(files, starts_with_digit, &File::path);
  const bool keep_names = names_stand_alone(files);
  for (File& file : files) {
    with_context(folder, [&] { require_tensor_count(trace.entries.size() + file.trace.entries.size()); });
    const std::string stem = file.path.substr(0, file.path.rfind('.'));
    for (NamedTensor& entry : file.trace.entries) {
      if (!keep_names) entry.name = file.trace.entries.size() == 1 ? stem : nested_name(stem, entry.name);
      trace.entries.push_back(std::move(entry));
    }
    trace.files.insert(trace.files.end(), file.trace.files.begin(), file.trace.files.end());
  }
  return trace;
}

}  // namespace ulpscope
