#include "launch/ptx_source.h"

#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "io/file.h"
#include "launch/nvcc.h"

namespace ulpscope {
namespace {

std::vector<std::string> entry_symbols(std::string_view text) {
  constexpr std::string_view kDirective = ".entry";
  constexpr std::string_view kBlanks = " \t\r\n";
  std::vector<std::string> symbols;
  for (size_t at = text.find(kDirective); at != text.npos; at = text.find(kDirective, at + 1)) {
    const size_t line_start = text.rfind('\n', at) + 1;
    const size_t start = text.find_first_not_of(kBlanks, at + kDirective.size());
    const bool is_comment = text.substr(line_start, at - line_start).find("//") != text.npos;
    if (is_comment || start == text.npos || start == at + kDirective.size()) continue;
    std::string symbol(text.substr(start, text.find_first_of(" \t\r\n({;", start) - start));
    if (std::ranges::count(symbols, symbol) == 0) symbols.push_back(std::move(symbol));
  }
  return symbols;
}

// Returns a kernel's name as its author would write it, such as "kernels::softmax<float, 4>".
std::string written_name(const std::string& symbol) {
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      symbol.starts_with("_Z") ? abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr) : nullptr, &std::free);
  if (demangled == nullptr) return symbol;
  std::string name = demangled.get();
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  while (name.find(kAnonymous) != name.npos) name.erase(name.find(kAnonymous), kAnonymous.size());
  if (name.starts_with("void ")) name.erase(0, 5);
  // The parameters are the last balanced pair of parentheses.
  size_t end = name.size();
  for (int depth = 0; end > 0;) {
    --end;
    depth += (name[end] == ')' ? 1 : 0) - (name[end] == '(' ? 1 : 0);
    if (depth == 0) break;
  }
  return name.ends_with(')') ? name.substr(0, end) : name;
}

// The entry may leave out the namespaces and the template arguments.
bool is_called(std::string name, std::string entry) {
  std::erase(name, ' ');
  std::erase(entry, ' ');
  if (entry.find('<') == entry.npos) name = name.substr(0, name.find('<'));
  return name == entry || name.ends_with("::" + entry);
}

std::string find_symbol(const PtxSource& source, const Pass& pass) {
  const std::vector<std::string> symbols = entry_symbols(source.text);
  if (std::ranges::count(symbols, pass.entry) != 0) return pass.entry;
  std::vector<std::string> names;
  std::vector<std::string> matches;
  std::string match;
  for (const std::string& symbol : symbols) {
    names.push_back(quote(written_name(symbol)));
    if (!is_called(written_name(symbol), pass.entry)) continue;
    matches.push_back(fmt::format("{} ({})", names.back(), printable(symbol)));
    match = symbol;
  }
  require(!symbols.empty(),
          "{} has no kernel. Is it PTX, as `nvcc -ptx` writes it, and are its templates instantiated?", source.name);
  require(!matches.empty(), "line {}: {} has no kernel {}. It has {}.", pass.line, source.name, quote(pass.entry),
          join(names, ", "));
  require(matches.size() == 1, "line {}: the entry {} could be {}. Name one of them in full.", pass.line,
          quote(pass.entry), join(matches, " or "));
  return match;
}

PtxSource read_source(const Launch& launch, const Pass& pass) {
  // A .cu file is read here too, so that a missing file gets the usual message.
  const Bytes contents = with_context(pass.source, [&] { return map_file(pass.source); });
  if (extension_of(pass.source) == "cu") return {pass.source + " (as PTX)", compile_to_ptx(launch, pass), true};
  require(pass.nvcc_flags.empty(), "line {}: nvcc_flags are for a .cu source, and {} is compiled already.", pass.line,
          pass.source);
  std::string_view text = contents.text();
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return {pass.source, std::string(text)};
}

}  // namespace

std::vector<PtxKernel> load_ptx_kernels(const Launch& launch) {
  std::map<std::pair<std::string, std::vector<std::string>>, std::shared_ptr<const PtxSource>> sources;
  std::vector<PtxKernel> kernels;
  for (const Pass& pass : launch.passes) {
    auto& source = sources[{pass.source, pass.nvcc_flags}];
    if (source == nullptr) source = std::make_shared<const PtxSource>(read_source(launch, pass));
    kernels.push_back({source, find_symbol(*source, pass)});
  }
  return kernels;
}

}  // namespace ulpscope
