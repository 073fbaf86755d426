#include "ptx/syntax/module.h"

#include <cxxabi.h>
#include <fmt/core.h>

#include <cstdlib>
#include <memory>

#include "base/text.h"

namespace ulpscope::ptx {

std::string_view Module::file_of(SourceLine source) const {
  const auto found = source_files.find(source.file);
  return found == source_files.end() ? "?" : without_folder(found->second);
}

std::string Module::place_of(const Statement& statement) const {
  const auto text_of = [&](SourceLine source) { return fmt::format("{}:{}", printable(file_of(source)), source.line); };
  std::string place = fmt::format("{}:{}", name, statement.line);
  std::vector<std::string> sources;
  for (const SourceLine source : {statement.source, statement.inlined_at}) {
    if (source.line != 0) sources.push_back(text_of(source));
  }
  if (sources.empty()) return place;
  const std::string in_source = join(sources, ", inlined at ");
  return is_transient ? in_source : fmt::format("{} ({})", place, in_source);
}

std::string demangled(std::string_view name) {
  std::string mangled(name);
  if (!name.starts_with("_Z")) return mangled;
  const std::unique_ptr<char, void (*)(void*)> full(abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr),
                                                    std::free);
  if (!full) return mangled;
  std::string_view text = full.get();
  if (!text.ends_with(')')) {
    // A static variable of a function is named without that function.
    const size_t function_end = text.rfind(")::");
    return std::string(function_end == std::string_view::npos ? text : text.substr(function_end + 3));
  }
  int depth = 0;
  do {
    depth += (text.back() == ')' ? 1 : 0) - (text.back() == '(' ? 1 : 0);
    text.remove_suffix(1);
  } while (depth > 0 && !text.empty());
  if (text.starts_with("void ")) text.remove_prefix(5);
  return std::string(text);
}

std::string short_name(std::string_view name) {
  constexpr size_t kLongest = 80;
  const std::string full = demangled(name);
  const size_t arguments = full.find('<');
  return full.size() <= kLongest ? full
         : arguments < kLongest  ? full.substr(0, arguments) + "<...>"
                                 : full.substr(0, kLongest) + "...";
}

}  // namespace ulpscope::ptx
