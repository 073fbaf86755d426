#include "numeric/format.h"

#include <string>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope {

std::optional<Format> find_format(std::string_view name) {
  for (const std::string_view module : {"torch.", "numpy.", "np.", "ml_dtypes.", "jnp."}) {
    if (name.starts_with(module)) name.remove_prefix(module.size());
  }
  if (name.find(' ') != std::string_view::npos) return std::nullopt;
  const std::string word = fmt::format(" {} ", lower_case(name));
  for (const FormatInfo& row : kFormats) {
    if (fmt::format(" {} {} ", row.name, row.aliases).find(word) != std::string::npos) return row.format;
  }
  return std::nullopt;
}

Format parse_format(std::string_view name) {
  if (const auto format = find_format(name)) return *format;
  std::vector<std::string_view> names;
  names.reserve(kFormats.size());
  for (const FormatInfo& row : kFormats) names.push_back(row.name);
  fail("{} is not a number format. Use one of {}, or its name in NumPy or PyTorch.", quote(name), join(names, ", "));
}

}  // namespace ulpscope
