#include "tensor/model.h"

#include <fmt/core.h>

#include "base/text.h"

namespace ulpscope {

std::string InputInfo::type_text() const {
  if (!shape) return fmt::format("{} of any shape", name_of(format));
  std::vector<std::string> extents;
  for (const Dimension& dimension : *shape) {
    const std::string label = dimension.name.empty() ? "?" : dimension.name;
    extents.push_back(dimension.extent ? std::to_string(*dimension.extent) : label);
  }
  return fmt::format("{} [{}]", name_of(format), join(extents, ", "));
}

}  // namespace ulpscope
