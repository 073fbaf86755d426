#include "io/text_numbers.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "io/printed_array.h"
#include "io/text_lines.h"

namespace ulpscope {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr std::string_view kDigits = "0123456789";

using Cells = std::vector<std::string_view>;

std::string excerpt(std::string_view text) { return quote(text.substr(0, 40)); }

// Returns the line's separator, where a space stands for any run of blanks. Beside semicolons or tabs, a comma is a
// decimal mark.
char separator_of(std::string_view line) {
  if (line.find(';') != kNone) return ';';
  const bool tabs_separate = line.find('\t') != kNone && line.find(",\t") == kNone;
  return line.find(',') != kNone && !tabs_separate ? ',' : ' ';
}

// Splits a line into cells. Quotes are removed, and so are the empty cells that a separator at the end leaves.
void split(std::string_view line, Cells& cells) {
  const char separator = separator_of(line);
  cells.clear();
  while (!(line = trimmed(line)).empty()) {
    size_t end = line.starts_with('"') ? std::min(line.find('"', 1), line.size()) : 0;
    while (end < line.size() && (separator == ' ' ? !is_blank(line[end]) : line[end] != separator)) ++end;
    const std::string_view cell = trimmed(line.substr(0, end));
    const bool quoted = cell.size() >= 2 && cell.starts_with('"') && cell.ends_with('"');
    cells.push_back(quoted ? trimmed(cell.substr(1, cell.size() - 2)) : cell);
    line.remove_prefix(std::min(end + 1, line.size()));
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
}

std::optional<PrintedNumber> parse_cell(std::string_view cell) {
  const size_t comma = cell.find(',');
  if (comma == kNone) return parse_printed_number(cell);
  return parse_printed_number(std::string(cell).replace(comma, 1, "."));
}

// Whether the comma may be a thousands separator, as in "1,234" or "-12,345".
bool may_group_thousands(std::string_view cell) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  const size_t comma = cell.find(',');
  return comma <= 3 && cell.size() == comma + 4 && !cell.starts_with('0') &&
         cell.find_first_not_of(kDigits, comma + 1) == kNone;
}

[[noreturn]] void fail_on_word(std::string_view word) {
  require(word.find("...") == kNone && word != "…",
          "\"...\" stands for values that were not printed, so the tensor is not complete. Save it with numpy.save or "
          "torch.save.");
  require(!word.empty(), "a cell is empty. If it stands for NaN, write nan.");
  fail("{} is not a number. Remove it, or put # before a line that is not data.", excerpt(word));
}

// Whether the cell is a number or a misspelt one, such as "1.5x", "1.234,5", "#N/A" or one with a typographic minus.
bool resembles_number(std::string_view cell) {
  const size_t digits = std::ranges::count_if(cell, [](char c) { return c >= '0' && c <= '9'; });
  return parse_cell(cell) || cell.starts_with("−") || cell.find('#') != kNone ||
         (2 * digits >= cell.size() && cell.find_first_of(".,") != kNone);
}

// Whether the cells are 0, 1, 2 and so on, which is how pandas heads columns that have no names.
bool count_from_zero(std::span<const std::string_view> cells) {
  for (size_t i = 0; i < cells.size(); ++i) {
    if (cells[i] != std::to_string(i)) return false;
  }
  return !cells.empty();
}

// Takes a file a line at a time. Titles may come first; the first line of data decides between rows and lists.
class TextReader {
 public:
  TextReader() { array_.open_list(); }

  void read_line(std::string_view line, int64_t number) {
    line = trimmed(without_comment(line));
    if (line.empty()) return;
    if (layout_ == Layout::unknown && opens_lists_of_numbers(line)) layout_ = Layout::lists;
    if (layout_ == Layout::lists) return read_lists(line);
    split(line, cells_);
    if (cells_.empty()) return note_once("skipped rows whose cells are all empty");
    if (layout_ == Layout::unknown && take_as_title(line, number)) return;
    layout_ = Layout::rows;
    read_row();
  }

  PrintedTensor finish() {
    if (layout_ == Layout::unknown) return {.titles = std::move(titles_)};
    require(array_.depth() == 1, "a list is never closed. Was the copy cut short?");
    require(doubtful_title_.empty(), "{}", doubtful_title_);
    check_commas();
    array_.close_list();
    NamedTensor entry = array_.finish("");
    // As numpy.loadtxt does: a single row or column is a vector, and a single list has no axis around it.
    Shape shape = entry.tensor.shape();
    if (layout_ == Layout::rows && shape[1] == 1) {
      shape.pop_back();
    } else if (shape[0] == 1) {
      shape.erase(shape.begin());
    }
    entry.tensor = entry.tensor.reshaped(shape);
    return {std::move(entry), std::move(titles_), std::move(index_), std::move(notes_)};
  }

 private:
  enum class Layout : uint8_t { unknown, rows, lists };

  void note_once(std::string_view note) {
    if (std::ranges::find(notes_, note) == notes_.end()) notes_.emplace_back(note);
  }

  bool take_as_title(std::string_view line, int64_t number) {
    const std::span<const std::string_view> rest = std::span(cells_).subspan(1);
    const auto is_number = [](std::string_view cell) { return parse_cell(cell).has_value(); };
    if (std::ranges::all_of(rest, is_number) && (is_number(cells_[0]) || (has_index_column_ && !rest.empty())))
      return false;

    // pandas writes its index as a first column with no heading.
    has_index_column_ = cells_[0].empty() && (count_from_zero(rest) || std::ranges::none_of(rest, resembles_number));
    // A damaged first row must not be dropped as a title.
    const size_t numbers = std::ranges::count_if(cells_, resembles_number);
    if (2 * numbers + (resembles_number(cells_[0]) ? 1 : 0) > cells_.size() && !has_index_column_) {
      if (line.find("...") != kNone) fail_on_word("...");
      if (doubtful_title_.empty()) {
        doubtful_title_ =
            fmt::format("line {}: {} is neither a title nor a row of numbers. Repair it, or put # before it.", number,
                        excerpt(line));
      }
    }
    titles_.push_back({line, number});
    return true;
  }

  void read_row() {
    if (has_index_column_) {
      note_once("skipped the first column, which has no heading, as an index");
      index_.append(index_.empty() ? "" : ", ").append(cells_[0]);
      cells_.erase(cells_.begin());
    }
    const auto has_point = [](std::string_view cell) { return cell.find('.') != kNone; };
    require(!may_follow_headings_ || !std::ranges::all_of(cells_, has_point),
            "the row above counts from 0, so it may be headings. If so put # before it, and if not write 0.0 for 0.");
    may_follow_headings_ = array_.empty() && cells_.size() > 1 && count_from_zero(cells_);
    array_.open_list();
    for (const std::string_view cell : cells_) {
      const std::optional<PrintedNumber> number = parse_cell(cell);
      if (!number) fail_on_word(cell);
      array_.add(*number);
      watch_marks(cell);
    }
    array_.close_list();
    pairs_of_integers_ = pairs_of_integers_ && cells_.size() == 2 && is_split_decimal(cells_[0], cells_[1]);
  }

  // Whether two cells are "12,34" with nothing but the comma between them.
  bool is_split_decimal(std::string_view whole, std::string_view fraction) {
    if (whole.data() + whole.size() + 1 != fraction.data() || *(fraction.data() - 1) != ',') return false;
    if (whole.find('.') != kNone || fraction.find('.') != kNone || kDigits.find(fraction[0]) == kNone) return false;
    if (whole == "-0" || (fraction.size() > 1 && fraction[0] == '0'))
      split_decimal_ = {whole.data(), whole.size() + 1 + fraction.size()};
    return true;
  }

  void watch_marks(std::string_view cell) {
    if (cell.find(',') != kNone) {
      if (with_comma_.empty() || may_group_thousands(with_comma_)) with_comma_ = cell;
    } else if (with_point_.empty() && cell.find('.') != kNone) {
      with_point_ = cell;
    }
  }

  void check_commas() {
    if (!with_comma_.empty()) {
      require(with_point_.empty(),
              "{} has a decimal point and {} a comma. Write every number with a decimal point and no grouping.",
              excerpt(with_point_), excerpt(with_comma_));
      require(!may_group_thousands(with_comma_),
              "the comma in {} may mark decimals or thousands. Write the numbers with a decimal point and no grouping.",
              excerpt(with_comma_));
      notes_.emplace_back("commas are read as decimal marks");
    }
    if (layout_ == Layout::rows && pairs_of_integers_) {
      require(split_decimal_.empty(),
              "{} may be two columns or a number with a decimal comma. Write the numbers with a decimal point.",
              excerpt(split_decimal_));
      notes_.emplace_back("read as two columns of integers, not as numbers with a decimal comma");
    }
  }

  // Lists one after another are stacked.
  void read_lists(std::string_view line) {
    while (!(line = trimmed(line)).empty()) {
      if (array_.depth() == 1 && !skip_to_next_list(line)) return;
      const size_t length = std::max<size_t>(std::min(line.find_first_of("[], \t"), line.size()), 1);
      const std::string_view word = line.substr(0, length);
      line.remove_prefix(length);
      if (word == "[") {
        array_.open_list();
      } else if (word == "]") {
        array_.close_list();
      } else if (word != ",") {
        const std::optional<PrintedNumber> number = parse_listed_number(word);
        if (!number) fail_on_word(word);
        array_.add(*number);
      }
    }
  }

  // Passes over what is around the lists in "tensor([1, 2], device='cuda:0')". Returns false at the end of the line.
  bool skip_to_next_list(std::string_view& line) {
    for (; !line.empty() && (parentheses_ > 0 || line[0] == ',' || is_blank(line[0])); line.remove_prefix(1)) {
      if (line[0] == '(' || line[0] == ')') parentheses_ += line[0] == '(' ? 1 : -1;
    }
    if (line.empty()) return false;
    const size_t start = start_of_lists(line);
    if (start == kNone)
      fail("{} follows the lists. Remove it, or put # before a line that is not data.", excerpt(line));
    parentheses_ = start > 0 ? 1 : 0;
    line.remove_prefix(start);
    return true;
  }

  Layout layout_ = Layout::unknown;
  PrintedArray array_;
  Cells cells_;
  std::vector<std::string> notes_;
  std::vector<TextLine> titles_;
  std::string index_;
  std::string doubtful_title_;  // This message is thrown if numbers follow.
  bool has_index_column_ = false;
  bool may_follow_headings_ = false;
  int parentheses_ = 0;
  // These are sample cells, kept to decide what a comma means.
  std::string_view with_comma_;
  std::string_view with_point_;
  std::string_view split_decimal_;
  bool pairs_of_integers_ = true;
};

}  // namespace

PrintedTensor read_printed_tensor(std::string_view text, int64_t first_line) {
  TextReader reader;
  int64_t number = first_line - 1;
  try {
    while (!text.empty()) reader.read_line(take_line(text), ++number);
  } catch (const Error& error) {
    fail("line {}: {}", number, error.what());
  }
  return reader.finish();
}

}  // namespace ulpscope
