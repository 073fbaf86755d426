#include "io/text_lines.h"

#include <algorithm>

#include "io/printed_array.h"

namespace ulpscope {

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string_view take_line(std::string_view& text) {
  const size_t end = std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) - text.begin();
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1)));
  return line;
}

// A # inside a word ("1.#INF") or in a spreadsheet's error stands for a value, and must not hide the rest of its row.
std::string_view without_comment(std::string_view line) {
  const size_t start = line.find('#');
  if (start == std::string_view::npos || (start > 0 && !is_blank(line[start - 1]))) return line;
  for (const std::string_view error : {"#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}) {
    if (line.substr(start).starts_with(error)) return line;
  }
  return line.substr(0, start);
}

size_t start_of_lists(std::string_view line) {
  const size_t start = line.find_first_not_of("abcdefghijklmnopqrstuvwxyzAT.");
  if (start == 0 && line[0] == '[') return 0;
  return start != std::string_view::npos && line.substr(start).starts_with("([") ? start + 1 : std::string_view::npos;
}

bool opens_lists_of_numbers(std::string_view line) {
  const size_t start = start_of_lists(line);
  if (start == std::string_view::npos) return false;
  line.remove_prefix(std::min(line.find_first_not_of("[ \t", start), line.size()));
  return line.empty() || parse_listed_number(line.substr(0, line.find_first_of("], \t")));
}

NumbersInLine numbers_in_line(std::string_view line) {
  NumbersInLine numbers;
  numbers.is_data = line.find("tensor(") != std::string_view::npos || line.find("array(") != std::string_view::npos;
  int64_t words = 0;
  int64_t count = 0;
  while (!line.empty()) {
    std::string_view word = line.substr(0, line.find_first_of(" \t,;=|()[]{}\"'"));
    line.remove_prefix(std::min(word.size() + 1, line.size()));
    if (word.ends_with(':')) word.remove_suffix(1);
    // "loss:0.5" ends in a number, and a time of day does not.
    if (word.find_first_of("0123456789") != 0) word.remove_prefix(word.rfind(':') + 1);
    if (word.empty()) continue;
    ++words;
    const std::optional<PrintedNumber> number = parse_printed_number(word);
    const bool is_imaginary = word.ends_with('j') && word.find_first_of("0123456789") <= 1;
    if (!number && !is_imaginary) continue;
    numbers.text.append(count++ > 0 ? " " : "").append(word);
    numbers.has_fraction = numbers.has_fraction || !number || !number->integer;
  }
  numbers.is_data = numbers.is_data || (count > 0 && 2 * count >= words);
  return numbers;
}

}  // namespace ulpscope
