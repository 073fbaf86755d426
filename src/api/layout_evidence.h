#pragma once

// `layout verify` and `layout infer` on someone else's packed data.

#include <optional>
#include <string>
#include <vector>

#include "layout/infer.h"
#include "layout/verify.h"
#include "tensor/trace.h"

namespace ulpscope {

struct LayoutInference {
  std::optional<InferredLayout> found;
  // The built-in layouts that pack the examples in the same way.
  std::vector<std::string> builtins;
  Shape shape;
  int64_t examples = 0;
};

// Infers a layout from two single tensors, or from two files whose tensors pair by name.
LayoutInference infer_from_files(const std::string& plain_source, const std::string& packed_source);

struct PackerVerdict {
  Layout layout;
  Shape shape;
  PackingAudit audit;
  // What the packer did instead, if its values are misplaced and the example settles it.
  std::optional<LayoutInference> actual;
};

PackerVerdict verify_packer(const std::string& layout_name, const std::string& plain_source,
                            const std::string& packed_source, int64_t most_listed);

// Returns what it wrote: probe0, probe1 and so on.
Trace write_layout_probes(const std::string& path, const Shape& shape, int low, Format format);

}  // namespace ulpscope
