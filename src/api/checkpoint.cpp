#include "api/checkpoint.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "io/file.h"
#include "io/names.h"
#include "io/save.h"
#include "io/source.h"

namespace ulpscope {

bool holds_several_tensors(const std::string& path) {
  const std::string extension = extension_of(path);
  return extension == "safetensors" || extension == "npz";
}

NamedTensor load_single_tensor(const std::string& source) {
  Trace trace = load_source(source);
  drop_plain_numbers(trace);
  flatten_headerless(trace);
  require(trace.entries.size() == 1, "{} holds {} tensors ({}). Pick one, as in FILE:NAME.", source,
          trace.entries.size(), some_names(distinct_names(trace)));
  return trace.entries[0];
}

Trace rewrite_checkpoint(const std::string& source, const std::vector<std::string>& only, const std::string& output,
                         FunctionRef<void(const NamedTensor&, Trace&)> rewrite) {
  Trace input = load_source(source);
  drop_plain_numbers(input);
  flatten_headerless(input);
  for (const std::string& glob : only) {
    require(
        std::ranges::any_of(input.entries, [&](const NamedTensor& entry) { return glob_matches(glob, entry.name); }),
        "--only {} matches no tensor of {}, which has {}.", quote(glob), source, some_names(distinct_names(input)));
  }
  Trace result = {.ordered = input.ordered, .notes = input.notes};
  int64_t copied = 0;
  for (const NamedTensor& entry : input.entries) {
    const auto picks = [&](const std::string& glob) { return glob_matches(glob, entry.name); };
    if (only.empty() || std::ranges::any_of(only, picks)) {
      const std::string_view hint = only.empty() && input.entries.size() > 1 ? " (--only picks tensors)" : "";
      with_context(fmt::format("tensor {}{}", quote(entry.name), hint), [&] { rewrite(entry, result); });
    } else if (holds_several_tensors(output)) {
      result.entries.push_back(entry);
      ++copied;
    }
  }
  if (copied > 0)
    result.notes.push_back(fmt::format("copied {} other tensor{} unchanged", copied, copied == 1 ? "" : "s"));
  save_trace(result, output);
  return result;
}

}  // namespace ulpscope
