#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/trace.h"

namespace ulpscope {

struct PrintedNumber {
  double value = 0;
  std::optional<int64_t> integer;  // This is set if it is written as an integer that fits.
  int digits = 0;                  // Significant digits; 0 for zero, and for a value printed exactly.
  std::optional<int> last_place;   // The power of ten of the last digit.
};

// Parses what printf, Python and JavaScript print: "12", "-1.5e-3", "1.", "0.5f", "0x1.8p+1", "nan", "-Infinity".
std::optional<PrintedNumber> parse_printed_number(std::string_view word);

// Parses a number, or Python's True or False, as they stand in a list.
std::optional<PrintedNumber> parse_listed_number(std::string_view word);

// Builds a tensor from numbers in nested lists, and learns how finely they were printed.
class PrintedArray {
 public:
  // Each throws if the lists are not rectangular.
  void open_list();
  void add(const PrintedNumber& number);
  void close_list();

  bool empty() const { return codes_.empty(); }
  size_t depth() const { return lengths_.size(); }

  // The tensor is i64 if every number is written as an integer, and otherwise f64.
  NamedTensor finish(std::string name);

 private:
  std::vector<int64_t> lengths_;  // The number of items so far in each open list.
  Shape shape_;                   // An extent is -1 until a list at that depth has been closed.
  std::vector<int64_t> codes_;
  bool integers_ = true;
  int digits_ = 0;
  std::optional<int> last_place_;
};

}  // namespace ulpscope
