#include "io/save.h"

#include "base/error.h"
#include "io/encodings.h"
#include "io/file.h"
#include "io/file_formats.h"
#include "io/names.h"
#include "io/numpy.h"
#include "io/png.h"
#include "io/safetensors.h"

namespace ulpscope {
namespace {

const Tensor& only_tensor(const Trace& trace, const std::string& path) {
  if (trace.entries.size() != 1) {
    fail("{} can hold one tensor, but there are {}: {}. Write a .safetensors or .npz file, or pick one tensor.", path,
         trace.entries.size(), some_names(distinct_names(trace)));
  }
  return trace.entries[0].tensor;
}

// Refuses a name under which the bytes would be read back as something else.
void write_raw(const Tensor& tensor, const std::string& path, OutputFile& file, ProgressCounter& written) {
  if (const FileFormat* named = format_named_by(path)) {
    fail("{}: ulpscope reads {} but does not write it. Use .safetensors, .npz, .npy, or .bin for raw bytes.", path,
         named->name);
  }
  const Format stated = find_format(extension_of(path)).value_or(tensor.format());
  require(stated == tensor.format(),
          "{}: the name says {}, but the values are {}. Convert them with --dtype, or use .bin.", path, name_of(stated),
          name_of(tensor.format()));
  write_codes(tensor, file, written);
}

}  // namespace

void save_trace(const Trace& trace, const std::string& path, const SaveOptions& options) {
  const std::string extension = extension_of(path);
  require(!options.compress || extension == "npz", "{}: only a .npz file can be compressed.", path);
  OutputFile file(path);
  ProgressCounter written(options.progress, "writing", total_size(trace));
  if (extension == "safetensors") {
    write_safetensors(trace, file, written);
  } else if (extension == "npz") {
    write_npz(trace, file, options.compress, written);
  } else if (extension == "npy") {
    write_npy(only_tensor(trace, path), file, written);
  } else if (extension == "png") {
    const Tensor& image = only_tensor(trace, path);
    file.write(with_context(path, [&] { return encode_png(image); }));
  } else {
    write_raw(only_tensor(trace, path), path, file, written);
  }
  file.commit();
}

}  // namespace ulpscope
