#pragma once

// The lines of a text file, and what they hold.

#include <string>
#include <string_view>

namespace ulpscope {

inline bool is_blank(char c) { return c == ' ' || c == '\t'; }

std::string_view trimmed(std::string_view text);

// Removes the first line from `text` and returns it. Lines end in LF, CRLF or CR.
std::string_view take_line(std::string_view& text);

std::string_view without_comment(std::string_view line);

// Returns where the lists start in "[1, 2]", "tensor([1, 2])" or "array([1, 2])", and npos for any other line.
size_t start_of_lists(std::string_view line);

// Tells "[1, 2]" from a title such as "[info] outputs".
bool opens_lists_of_numbers(std::string_view line);

// The numbers that stand as words of their own in a line: none in "layer3.q", "v1.2" or "2026-01-01".
struct NumbersInLine {
  std::string text;  // Separated by spaces.
  // Whether any of the numbers has a fraction, as a computed value does and a count or an index does not.
  bool has_fraction = false;
  // Whether at least half of the words are numbers, or the line prints a tensor.
  bool is_data = false;
};

NumbersInLine numbers_in_line(std::string_view line);

}  // namespace ulpscope
