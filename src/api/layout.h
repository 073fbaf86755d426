#pragma once

// `layout pack` and `layout unpack`, and what the NAME of a layout means.

#include <optional>
#include <string>
#include <vector>

#include "layout/layout.h"
#include "tensor/trace.h"

namespace ulpscope {

// A built-in, a TOML file, "inverse:NAME", or several joined by "+" that apply from left to right.
class LayoutName {
 public:
  explicit LayoutName(const std::string& name);

  // Returns null for a combination, which has a description only for a given shape.
  const Layout* single() const;
  // Returns the layout for a plain tensor of this shape.
  Layout for_shape(const Shape& shape) const;
  // Returns the smallest shape that shows the layout, for a user who gives none.
  Shape sample_shape() const;

 private:
  struct LayoutStep {
    Layout layout;
    bool inverted;
  };
  std::vector<LayoutStep> steps_;
};

struct RepackRequest {
  std::string layout;
  std::string source;
  std::string output;
  // Globs that pick the tensors to change. The tensors that match none are copied, if the output can hold several.
  std::vector<std::string> only;
};

struct PackRequest {
  bool pad = false;
  std::optional<double> scale;
  // The format to label the packed bytes with.
  std::optional<Format> word;
};

// Each adds one tensor to `result`, and notes on what was done. If no plain shape is given, it is derived from the
// packed shape.
void pack_entry(const LayoutName& name, const NamedTensor& entry, const PackRequest& options, Trace& result);
void unpack_entry(const LayoutName& name, const NamedTensor& entry, const std::optional<Shape>& shape, Trace& result);

// These pack and unpack the tensors of a file. Each returns what it wrote.
Trace pack_source(const RepackRequest& request, const PackRequest& options);
Trace unpack_source(const RepackRequest& request, const std::optional<Shape>& shape);

}  // namespace ulpscope
