#include "io/folder.h"

#include <algorithm>
#include <array>
#include <exception>
#include <filesystem>
#include <map>
#include <set>

#include "base/error.h"
#include "base/input_guard.h"
#include "base/os/files.h"
#include "base/parallel.h"
#include "base/text.h"
#include "io/file.h"
#include "io/file_formats.h"
#include "io/names.h"
#include "io/skipped.h"
#include "io/text_lines.h"

namespace ulpscope {
namespace {

// This limit also ends a cycle of links.
constexpr int kMaxFolderDepth = 16;

using Paths = std::set<std::string, bool (*)(std::string_view, std::string_view)>;

// `root` and `relative` end in a slash, unless they are empty.
void list_files(const std::string& root, const std::string& relative, int depth, Paths& paths) {
  const std::string folder = root + relative;
  require(depth <= kMaxFolderDepth, "{} is more than {} folders deep. Does a link lead back to its own folder?", folder,
          kMaxFolderDepth);
  std::error_code error;
  const std::filesystem::directory_iterator listing(folder, error);
  if (error) fail("cannot read {}: {}.", folder, error.message());
  for (const std::filesystem::directory_entry& item : listing) {
    const std::string name = item.path().filename();
    if (name.starts_with('.') || item.is_fifo(error)) continue;
    const std::string path = relative + name;
    if (item.is_directory(error)) {
      list_files(root, path + '/', depth + 1, paths);
    } else {
      paths.insert(path);
    }
  }
}

// The files that lie beside the weights of a Hugging Face model hold lists of numbers too, but no tensors.
bool describes_model(std::string_view path) {
  constexpr auto kEndings =
      std::to_array<std::string_view>({"config.json", "tokenizer.json", "tokenizer.model", "spiece.model", "vocab.json",
                                       "vocab.txt", "merges.txt", "added_tokens.json", "special_tokens_map.json"});
  return std::ranges::any_of(kEndings, [&](std::string_view ending) { return path.ends_with(ending); });
}

// Whether the file is prose, source code, or a report that ulpscope itself writes about a folder.
bool is_document(std::string_view path) {
  constexpr auto kExtensions = std::to_array<std::string_view>(
      {"md", "rst", "html", "xml", "toml", "map", "jinja", "py", "sh", "c", "cc", "cpp", "h", "cu", "ptx", "wgsl"});
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return std::ranges::count(kExtensions, extension_of(path)) > 0 || name == "LICENSE" || name == "README" ||
         name == "Makefile";
}

// Returns false only for plain text without values. A .log file may give a time or a version in a sentence.
bool may_hold_numbers(const std::string& path) {
  if (!os::is_readable(path)) return true;
  const Bytes contents = map_file(path);
  const bool is_log = extension_of(path) == "log";
  if (contents.text().substr(0, 4096).find('\0') != std::string_view::npos) return true;
  for (std::string_view text = contents.text(); !text.empty();) {
    std::string line(take_line(text));
    std::ranges::replace_if(line, [](char c) { return c == '\t' || c == '\x1b'; }, ' ');
    const NumbersInLine numbers = numbers_in_line(line);
    if (numbers.is_data || (numbers.has_fraction && !is_log) || printable(line) != line) return true;
  }
  return false;
}

Trace read_member(const std::string& path) {
  if (describes_model(path)) {
    protect_input(path);
    return {};
  }
  if (has_tensor_extension(path)) return read_tensor_file(path);
  Trace trace;
  if (!is_document(path) && may_hold_numbers(path)) {
    add_unread(trace, "", "no reader has that extension. Use that of its format, or .bin for raw values");
  }
  return trace;
}

struct FolderFile {
  std::string path;  // Within the folder.
  Trace trace;
  std::exception_ptr error;
};

// Reports the first fault in the order of the paths, whichever thread finds one first.
void read_all(const std::string& root, std::vector<FolderFile>& files) {
  parallel_for_each(std::ssize(files), [&](int64_t index) {
    FolderFile& file = files[index];
    try {
      file.trace = read_member(root + file.path);
    } catch (const Error&) {
      file.error = std::current_exception();
    }
  });
  for (const FolderFile& file : files) {
    if (file.error) std::rethrow_exception(file.error);
  }
}

// An index, or the first shard of a GGUF file, stands for the shards that it has read.
void drop_shards(const std::string& root, std::vector<FolderFile>& files) {
  Paths shards(natural_less);
  for (const FolderFile& file : files) {
    if (shards.contains(root + file.path)) continue;
    for (size_t i = 1; i < file.trace.files.size(); ++i) shards.insert(file.trace.files[i]);
  }
  std::erase_if(files, [&](const FolderFile& file) { return shards.contains(root + file.path); });
}

bool starts_with_digit(std::string_view name) { return name.find_first_of("0123456789") == 0; }

// Returns the files that decide the names and the order of the tensors. A file of plain numbers, such as the settings
// of a run, counts only if no file has tensors.
std::vector<const FolderFile*> main_files(const std::vector<FolderFile>& files) {
  std::vector<const FolderFile*> with_tensors;
  std::vector<const FolderFile*> with_numbers;
  for (const FolderFile& file : files) {
    if (file.trace.entries.empty()) continue;
    (std::ranges::all_of(file.trace.entries, &NamedTensor::is_plain_number) ? with_numbers : with_tensors)
        .push_back(&file);
  }
  return with_tensors.empty() ? with_numbers : with_tensors;
}

// Whether the files are parts of one set of names, as shards and ONNX test folders are.
bool names_stand_alone(const std::vector<const FolderFile*>& files) {
  // dump.h chose the name of this file, while the user chose the names inside it.
  if (files.size() == 1 && files[0]->path.ends_with(".ulpdump")) return true;
  std::map<std::string_view, const FolderFile*> owners;
  for (const FolderFile* file : files) {
    const bool has_tensors = !std::ranges::all_of(file->trace.entries, &NamedTensor::is_plain_number);
    for (const NamedTensor& entry : file->trace.entries) {
      if (has_tensors && entry.is_plain_number) continue;
      const bool positional = entry.name.empty() || starts_with_digit(entry.name) || entry.name.starts_with("arr_");
      if (positional || owners.emplace(entry.name, file).first->second != file) return false;
    }
  }
  return true;
}

// Returns one line for each distinct note, however many files have it.
std::vector<std::string> merged_notes(const std::string& folder, const std::vector<FolderFile>& files) {
  std::map<std::string_view, std::vector<std::string>> paths_by_note;
  for (const FolderFile& file : files) {
    if (file.trace.entries.empty() && file.trace.skipped.empty())
      paths_by_note["skipped, as not tensors"].push_back(file.path);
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
  std::vector<FolderFile> files;
  for (const std::string& path : paths) files.push_back({path});
  read_all(root, files);
  drop_shards(root, files);

  Trace trace{.notes = merged_notes(folder, files)};
  const std::vector<const FolderFile*> main = main_files(files);
  trace.ordered =
      main.size() == 1 ? main[0]->trace.ordered : std::ranges::all_of(main, starts_with_digit, &FolderFile::path);
  const bool keep_names = names_stand_alone(main);
  for (FolderFile& file : files) {
    with_context(folder, [&] { require_tensor_count(trace.entries.size() + file.trace.entries.size()); });
    const std::string stem = file.path.substr(0, file.path.rfind('.'));
    const auto full_name = [&](const std::string& name) {
      return keep_names && !name.empty() ? name : nested_name(stem, name);
    };
    const NamedTensor* lone = file.trace.lone_tensor();
    for (NamedTensor& entry : file.trace.entries) {
      entry.name = &entry == lone && !keep_names && !entry.is_plain_number ? stem : full_name(entry.name);
      trace.entries.push_back(std::move(entry));
    }
    for (Skipped& part : file.trace.skipped) {
      // A bare "line 3" would not say where it is.
      part.name = part.name.empty()            ? file.path
                  : file.trace.entries.empty() ? nested_name(stem, part.name)
                                               : full_name(part.name);
      trace.skipped.push_back(std::move(part));
    }
    trace.metadata.insert(file.trace.metadata.begin(), file.trace.metadata.end());
    trace.files.insert(trace.files.end(), file.trace.files.begin(), file.trace.files.end());
  }
  return trace;
}

}  // namespace ulpscope
