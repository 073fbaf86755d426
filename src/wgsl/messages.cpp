#include "wgsl/messages.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <vector>

#include "base/text.h"

namespace ulpscope::wgsl {
namespace {

// Returns the lines that say something, without their indent.
std::vector<std::string_view> informative_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    text.remove_prefix(std::min(text.find_first_not_of(" \n"), text.size()));
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(line.size());
    const bool is_frame =
        line.empty() || line == "Validation Error" || line == "Caused by:" || line.starts_with("In wgpu");
    if (!is_frame) lines.push_back(line);
  }
  return lines;
}

std::string_view after(std::string_view text, std::string_view mark) {
  const size_t at = text.find(mark);
  return at == std::string_view::npos ? "" : text.substr(at + mark.size());
}

// Returns 0 if the text does not start with a number.
int leading_number(std::string_view text) {
  int number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

}  // namespace

std::string complaint_in_one_line(std::string_view complaint) {
  return "WebGPU refuses it: " + join(informative_lines(complaint), ": ");
}

// A diagnostic has a headline, a position as "┌─ name:3:5", numbered lines of source with labels under them, and notes
// after "= ". The position may be that of a function or of a definition, so the error's line is that of the last label
// that is not a function's.
std::string diagnostic_in_one_line(std::string_view diagnostic, const std::string& path) {
  const std::vector<std::string_view> lines = informative_lines(diagnostic);
  const std::string_view headline = lines.empty() ? "" : after(lines[0], "error: ");
  if (headline.empty()) return fmt::format("{}: {}", path, complaint_in_one_line(diagnostic));
  std::vector<std::string_view> parts = {headline};
  int line = 0;
  int excerpt = 0;
  for (const std::string_view text : lines) {
    if (text.starts_with("┌─")) line = leading_number(after(text, ":"));
    if (leading_number(text) > 0) excerpt = leading_number(text);
    if (text.starts_with("= ")) parts.push_back(text.substr(2));
    if (!text.starts_with("│")) continue;
    const std::string_view label = after(text, "^ ");
    if (!label.empty() && !label.starts_with("naga::ir::Function")) line = excerpt;
    const bool is_prose = !label.starts_with("naga::") && !label.starts_with('^');
    if (is_prose && headline.find(label) == std::string_view::npos) parts.push_back(label);
  }
  return fmt::format("{}{}: {}", path, line > 0 ? fmt::format(":{}", line) : "", join(parts, ": "));
}

std::string crash_reason(std::string_view output) {
  // Rust gives the place of a panic on one line, and its reason on the next.
  const std::string_view panic = after(after(output, "panicked at "), "\n");
  const std::vector<std::string_view> lines = informative_lines(panic.substr(0, panic.find("\nnote:")));
  if (!lines.empty()) return ": " + join(lines, " ");
  return output.find("overflowed its stack") == std::string_view::npos ? "" : ": its stack overflowed";
}

}  // namespace ulpscope::wgsl
