#include "io/text_file.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>

#include "base/error.h"
#include "io/names.h"
#include "io/printed_array.h"
#include "io/skipped.h"
#include "io/text_lines.h"
#include "io/text_numbers.h"

namespace ulpscope {
namespace {

// The lines of at most one tensor.
struct Section {
  enum class Form : uint8_t {
    unlabelled,  // Rows or lists, with titles above them. The label is a line such as "logits:", if there is one.
    lists,       // output: tensor([1., 2.])
    scalar,      // loss: tensor(0.5)
    numbers,     // loss: 0.5, or several
  };

  Form form = Form::unlabelled;
  std::string_view label;
  std::string_view values;
  TextLine first_line;
};

using Form = Section::Form;

bool is_letter(char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0; }

// Returns the label that stands before the values, without its colon. Returns nothing if the text holds a value itself,
// or starts a row of cells.
std::optional<std::string_view> label_in(std::string_view text) {
  if (!text.empty() && !is_blank(text.back()) && !text.ends_with(':') && !text.ends_with('=')) return std::nullopt;
  text = trimmed(text.substr(0, text.find_last_not_of(" \t:=") + 1));
  const bool is_label = !text.starts_with(',') && !numbers_in_line(text).has_fraction &&
                        std::ranges::count(text, '[') == std::ranges::count(text, ']');
  return is_label ? std::optional(text) : std::nullopt;
}

// Returns the start of the name that ends at `end`, such as "tensor" or "np.float32".
size_t start_of_word(std::string_view line, size_t end) {
  while (end > 0 && (std::isalnum(static_cast<unsigned char>(line[end - 1])) != 0 || line[end - 1] == '.')) --end;
  return end;
}

std::optional<Section> labelled_lists_or_scalar(std::string_view line) {
  // This bounds the work on a long line.
  constexpr size_t kMaxLabelBytes = 256;
  for (size_t at = 0; (at = line.substr(0, kMaxLabelBytes).find_first_of("[(", at)) != std::string_view::npos; ++at) {
    const size_t start = line[at] == '(' ? start_of_word(line, at) : at;
    const std::optional<std::string_view> label = label_in(line.substr(0, start));
    if (!label) continue;
    if (opens_lists_of_numbers(line.substr(start))) return Section{Form::lists, *label, line.substr(start)};
    const std::string_view type = line.substr(start, at - start);
    const std::string_view value = line.substr(at + 1, line.find_first_of(",)", at) - at - 1);
    const bool is_scalar = type.ends_with("ensor") || type.ends_with("rray") || (!type.empty() && find_format(type));
    // Anything after the closing parenthesis would be lost.
    if (is_scalar && parse_printed_number(value) && line.find(')') == line.size() - 1)
      return Section{Form::scalar, *label, value};
  }
  return std::nullopt;
}

// Reads a line such as "loss: 0.5". Without a colon or an equals sign, the value must be a single number that is not
// whole, and the line must not stand among rows, where it would be a damaged row.
std::optional<Section> labelled_numbers(std::string_view line, bool is_among_rows) {
  const size_t mark = line.find_first_of(":=");
  const size_t end = mark != std::string_view::npos ? mark : line.find_last_of(" \t");
  if (end == std::string_view::npos) return std::nullopt;
  const std::optional<std::string_view> label = label_in(line.substr(0, end + 1));
  const std::string_view values = trimmed(line.substr(end + 1));
  if (!label || label->empty() || label->find_first_of("[,;\"") != std::string_view::npos) return std::nullopt;
  const std::optional<PrintedNumber> single = is_letter(line[0]) ? parse_printed_number(values) : std::nullopt;
  const bool has_values = mark == std::string_view::npos
                              ? single && !single->integer && !is_among_rows && numbers_in_line(*label).text.empty()
                              : single || (!values.empty() && is_blank(line[end + 1]) &&
                                           parse_printed_number(values.substr(0, values.find_first_of(" \t,;"))));
  return has_values ? std::optional(Section{Form::numbers, *label, values}) : std::nullopt;
}

int64_t brackets_opened(std::string_view line) {
  const auto count = [&](char c) { return std::ranges::count(line, c); };
  return count('[') + count('(') - count(']') - count(')');
}

class SectionSplitter {
 public:
  explicit SectionSplitter(std::string_view text) : text_(text), rest_(text) {}

  std::vector<Section> split() && {
    const auto has = [&](char c) { return rest_.find(c) != std::string_view::npos; };
    // Most large files are rows alone, and need no second pass.
    const bool may_have_labels = has(':') || has('=') || has('[') || has('(');
    start_unlabelled({});
    while (!rest_.empty() && (may_have_labels || !is_among_rows_)) take_next();
    end_unlabelled(text_.size());
    return std::move(sections_);
  }

 private:
  size_t position() const { return text_.size() - rest_.size(); }

  // Returns the text from the start of `part`, which is a view into it, up to the position `end`.
  std::string_view up_to(std::string_view part, size_t end) const {
    return text_.substr(0, end).substr(part.data() - text_.data());
  }

  std::string_view next_line() {
    ++line_number_;
    return trimmed(without_comment(take_line(rest_)));
  }

  void pass_lists(std::string_view line) {
    for (int64_t depth = brackets_opened(line); depth > 0 && !rest_.empty();) depth += brackets_opened(next_line());
  }

  void take_next() {
    const size_t start = position();
    const std::string_view line = next_line();
    if (line.empty()) return;
    if (opens_lists_of_numbers(line)) return pass_lists(line);
    std::optional<Section> section = labelled_lists_or_scalar(line);
    if (!section && (is_letter(line[0]) || line.find(':') != std::string_view::npos))
      section = labelled_numbers(line, is_among_rows_);
    if (section) {
      end_unlabelled(start);
      section->first_line = {line, line_number_};
      if (section->form == Form::lists) {
        pass_lists(section->values);
        section->values = up_to(section->values, position());
      }
      require_tensor_count(sections_.size());
      sections_.push_back(*section);
      start_unlabelled({});
    } else if (const auto heading = line.ends_with(':') ? label_in(line) : std::nullopt) {
      end_unlabelled(start);
      start_unlabelled(*heading);
    } else {
      is_among_rows_ = is_among_rows_ || parse_printed_number(line.substr(0, line.find_first_of(" \t,;")));
    }
  }

  void start_unlabelled(std::string_view heading) {
    open_ = {Form::unlabelled, heading, rest_, {heading, line_number_ + 1}};
    is_among_rows_ = false;
  }

  void end_unlabelled(size_t end) {
    open_.values = up_to(open_.values, end);
    if (!open_.values.empty() || !open_.label.empty()) sections_.push_back(open_);
  }

  std::string_view text_;
  std::string_view rest_;
  int64_t line_number_ = 0;
  Section open_;
  bool is_among_rows_ = false;
  std::vector<Section> sections_;
};

class TextCollector {
 public:
  // An error in one labelled tensor does not keep the others from being read.
  void read(const Section& section) {
    const int64_t line = section.first_line.number;
    if (section.form == Form::unlabelled) return take(section, read_printed_tensor(section.values, line));
    try {
      PrintedTensor printed = read_printed_tensor(section.values, line);
      if (printed.entry) return take(section, std::move(printed));
      titles_.push_back(section.first_line);
    } catch (const Error& error) {
      // The line may be a title, such as "Output [1, 3] of the layer".
      const std::string_view text = section.first_line.text;
      const bool is_title = brackets_opened(text) == 0 && !numbers_in_line(text).has_fraction &&
                            text.find("...") == std::string_view::npos;
      if (is_title) return titles_.push_back(section.first_line);
      add_unread(trace_, std::string(section.label), error.what());
    }
  }

  Trace finish() && {
    const bool has_several = std::ranges::count(trace_.entries, false, &NamedTensor::is_plain_number) > 1;
    // A lone tensor is named after its file, whatever stands above it.
    for (NamedTensor& entry : trace_.entries) {
      if (has_several || !has_unlabelled_ || entry.is_plain_number || entry.name.empty()) continue;
      titles_.push_back({heading_, 0});
      entry.name.clear();
    }
    std::vector<std::string> shown;
    for (const TextLine& title : titles_) {
      shown.emplace_back(title.text.substr(0, 40));
      const NumbersInLine numbers = numbers_in_line(title.text);
      if (numbers.has_fraction || (numbers.is_data && !has_unlabelled_)) {
        add_unread(trace_, fmt::format("line {}", title.number),
                   "numbers stand among words. Print NAME: VALUES, or put # before it");
      } else if (!numbers.text.empty()) {
        add_label(trace_, "titles", numbers.text);
      }
    }
    if (trace_.entries.empty() && !shown.empty()) {
      trace_.notes.emplace_back("no line holds only numbers");
    } else if (!shown.empty()) {
      trace_.notes.push_back("skipped the lines above the numbers: " + some_names(shown));
    }
    return std::move(trace_);
  }

 private:
  void take(const Section& section, PrintedTensor printed) {
    titles_.insert(titles_.end(), printed.titles.begin(), printed.titles.end());
    if (!printed.entry) {
      if (!section.label.empty()) titles_.push_back({section.label, section.first_line.number - 1});
      return;
    }
    for (const std::string& note : printed.notes) add_note_once(trace_, note);
    if (!printed.index.empty()) add_label(trace_, nested_name(section.label, "index"), printed.index);
    NamedTensor& entry = *printed.entry;
    entry.name = section.label;
    const bool is_scalar = section.form == Form::scalar || (section.form == Form::numbers && entry.tensor.size() == 1);
    if (is_scalar) entry.tensor = entry.tensor.reshaped({});
    entry.is_plain_number = is_scalar && section.form == Form::numbers;
    if (section.form == Form::unlabelled) {
      take_counts_as_titles();
      has_unlabelled_ = true;
      heading_ = section.label;
    } else if (entry.tensor.format() == Format::i64 && (entry.is_plain_number || section.values.starts_with('['))) {
      counts_.push_back(section.first_line);
    } else {
      counts_.clear();
    }
    trace_.entries.push_back(std::move(entry));
  }

  // Lines such as "layer: 3" and "shape: [2, 3]" above unlabelled values describe them.
  void take_counts_as_titles() {
    trace_.entries.resize(trace_.entries.size() - counts_.size());
    titles_.insert(titles_.end(), counts_.begin(), counts_.end());
    counts_.clear();
  }

  Trace trace_{.ordered = true};
  std::vector<TextLine> titles_;
  // The lines of the most recent entries that are labelled whole numbers. They may yet turn out to be titles.
  std::vector<TextLine> counts_;
  bool has_unlabelled_ = false;
  std::string_view heading_;
};

}  // namespace

bool looks_like_text_numbers(std::string_view contents) {
  const std::string_view start = contents.substr(0, 4096);
  const size_t point = start.find('.', 1);
  return start.size() >= 16 && start.find_first_not_of("0123456789+-.eE,;[]nafi \t\r\n") == std::string_view::npos &&
         start.find_first_of(" ,\n") != std::string_view::npos && point != std::string_view::npos &&
         std::isdigit(start[point - 1]) != 0;
}

Trace read_text(const Bytes& contents, const std::string& /*path*/) {
  std::string_view text = contents.text();
  require(text.substr(0, 4096).find('\0') == std::string_view::npos,
          "this is binary data or UTF-16, not UTF-8 text. Save text as UTF-8, and give raw values the extension .bin.");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  TextCollector collector;
  for (const Section& section : SectionSplitter(text).split()) collector.read(section);
  return std::move(collector).finish();
}

}  // namespace ulpscope
