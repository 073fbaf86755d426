#include "io/save.h"

#include "base/error.h"
#include "io/encodings.h"
#include "io/file.h"
#include "io/names.h"
#include "io/numpy.h"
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

}  // namespace

void save_trace(const Trace& trace, const std::string& path, SaveOptions options) {
  const std::string extension = extension_of(path);
  require(!options.compress || extension == "npz", "{}: only a .npz file can be compressed.", path);
  OutputFile file(path);
  if (extension == "safetensors") {
    write_safetensors(trace, file);
  } else if (extension == "npz") {
    write_npz(trace, file, options.compress);
  } else if (extension == "npy") {
    write_npy(only_tensor(trace, path), file);
  } else {
    for_each_chunk(only_tensor(trace, path), [&](const Bytes& codes) { file.write(codes.span()); });
  }
  file.commit();
}

}  // namespace ulpscope
