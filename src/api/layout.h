#pragma once

// `layout pack` and `layout unpack`, and what the NAME of a layout means.

#include <optional>
#include <string>
#include <vector>

#include "layout/layout.h"
#include "layout/packing.h"
#include "tensor/trace.h"

namespace ulpscope {

// A built-in, a TOML file, "inverse:NAME", or several joined by "+" that apply from left to right.
class LayoutName {
 public:
  explicit LayoutName(const std::string& name);

  // Null for a combination, which has a description only for a given shape.
  const Layout* single() const;
  // For a plain tensor of that shape.
  Layout for_shape(const Shape& shape) const;
  // The smallest that shows the layout, for a user who gives none.
  Shape sample_shape() const;

 private:
  struct Step {
    Layout layout;
    bool inverted;
  };
  std::vector<Step> steps_;
};

struct RepackRequest {
  std::string layout;
  std::string source;
  std::string output;
  // Globs. The tensors that match none are copied, if the output can hold several.
  std::vector<std::string> only;
};

struct PackRequest {
  bool pad = false;
  std::optional<double> scale;
  // The format to label the packed bytes with.
  std::optional<Format> word;
};

// Each adds one tensor to `result`, and notes on what was done. Without a shape, it is worked out from the packed one.
void pack_entry(const LayoutName& name, const NamedTensor& entry, const PackRequest& options, Trace& result);
void unpack_entry(const LayoutName& name, const NamedTensor& entry, const std::optional<Shape>& shape, Trace& result);

// These pack and unpack the tensors of a file. Each returns what it wrote.
Trace pack_source(const RepackRequest& request, const PackRequest& options);
Trace unpack_source(const RepackRequest& request, const std::optional<Shape>& shape);

}  // namespace ulpscope
