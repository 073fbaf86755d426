#include "io/file_formats.h"

#include "base/error.h"
#include "io/dump.h"
#include "io/encodings.h"
#include "io/file.h"
#include "io/gguf.h"
#include "io/json_numbers.h"
#include "io/numpy.h"
#include "io/onnx_tensor.h"
#include "io/png.h"
#include "io/safetensors.h"
#include "io/shard_index.h"
#include "io/text_file.h"
#include "io/torch.h"

namespace ulpscope {
namespace {

Trace read_json(const Bytes& contents, const std::string& path) {
  return path.ends_with(".index.json") ? read_shard_index(contents, path) : read_json_numbers(contents, path);
}

Trace read_lines(const Bytes& contents, const std::string& path) {
  const size_t start = contents.text().find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  const bool holds_objects = start != std::string_view::npos && contents.text()[start] == '{';
  return holds_objects ? read_json_lines(contents, path) : read_text(contents, path);
}

constexpr FileFormat kFileFormats[] = {
    {"a NumPy array", "npy", is_npy, read_npy},
    {"a NumPy archive", "npz", is_npz, read_npz},
    {"safetensors", "safetensors", is_safetensors, read_safetensors},
    {"an ONNX tensor", "pb", nullptr, read_onnx_tensor},
    {"a PyTorch file", "pt pth ckpt", is_torch_file, read_torch_file},
    {"GGUF", "gguf", is_gguf, read_gguf},
    {"a dump from dump.h", "ulpdump", is_dump, read_dump},
    {"a PNG image", "png", is_png, read_png},
    {"text", "txt csv tsv", nullptr, read_text},
    {"JSON Lines", "jsonl", nullptr, read_lines},
    {"JSON", "json", nullptr, read_json},
};

// These extensions mark raw values, and so does the name of a number format, as in "x.f16".
constexpr std::string_view kHeaderlessExtensions = "bin raw dat";

bool lists(std::string_view words, std::string_view word) {
  return fmt::format(" {} ", words).find(fmt::format(" {} ", word)) != std::string::npos;
}

const FileFormat* format_by_extension(std::string_view extension) {
  for (const FileFormat& format : kFileFormats) {
    if (lists(format.extensions, extension)) return &format;
  }
  return nullptr;
}

const FileFormat* format_by_contents(std::string_view contents) {
  for (const FileFormat& format : kFileFormats) {
    if (format.recognises != nullptr && format.recognises(contents)) return &format;
  }
  return nullptr;
}

Trace read_contents(const Bytes& contents, const std::string& path) {
  require_contents(contents);
  const std::string extension = extension_of(path);
  const FileFormat* named = format_by_extension(extension);
  const FileFormat* found = format_by_contents(contents.text());
  if (named != nullptr && found != nullptr && named != found) {
    fail("the name says {}, but the contents are {}. Rename the file to end in .{}.", named->name, found->name,
         found->extensions.substr(0, found->extensions.find(' ')));
  }
  if (const FileFormat* format = named != nullptr ? named : found) return format->read(contents, path);
  if (looks_like_text_numbers(contents.text())) return read_text(contents, path);
  return {.entries = {{.tensor = byte_tensor(contents), .headerless = true, .stated_format = find_format(extension)}},
          .ordered = true};
}

}  // namespace

const FileFormat* format_named_by(std::string_view path) { return format_by_extension(extension_of(path)); }

bool has_tensor_extension(std::string_view path) {
  const std::string extension = extension_of(path);
  return format_by_extension(extension) != nullptr || lists(kHeaderlessExtensions, extension) || find_format(extension);
}

Trace read_tensor_file(const std::string& path) {
  const Bytes contents = map_file(path);
  Trace trace = with_context(path, [&] { return read_contents(contents, path); });
  trace.files.insert(trace.files.begin(), path);
  return trace;
}

}  // namespace ulpscope
