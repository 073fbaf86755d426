#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "report/render.h"
#include "report/wording.h"
#include "verdict/cases.h"

namespace ulpscope {
namespace {

constexpr size_t kMaxRows = 8;
constexpr size_t kMaxRemarks = 8;
constexpr size_t kMaxNameWidth = 56;
constexpr size_t kLineWidth = 116;

// The stage that is shown in full: the prime suspect, or else the one with the largest error.
size_t focus_of(const Report& report) {
  const Stage* focus = prime_suspect(report);
  if (focus == nullptr) {
    focus = &*std::ranges::max_element(
        report.stages, {}, [](const Stage& stage) { return stage.statistics ? stage.statistics->relative_rms : 0; });
  }
  return focus - report.stages.data();
}

// Shows all stages if they are few. Otherwise it shows the focus, the two before it, the next failures and the last
// stage.
std::vector<char> rows_to_show(const Report& report, size_t focus) {
  const size_t count = report.stages.size();
  std::vector<char> shown(count, count <= kMaxRows + 2 ? 1 : 0);
  size_t rows = 0;
  for (size_t i = focus - std::min<size_t>(focus, 2); i < count && rows + 1 < kMaxRows; ++i) {
    if (i > focus && passes(report.stages[i].verdict())) continue;
    shown[i] = 1;
    ++rows;
  }
  shown.back() = 1;
  return shown;
}

class TerminalPage {
 public:
  TerminalPage(const Report& report, bool colour) : report_(report), colour_(colour) {}

  std::string render() {
    add_line("", wording::overview(report_));
    add_remarks("guess: ", report_.guesses);
    add_remarks("note: ", all_notes(report_));
    for (const std::string& line : wording::unpaired(report_.unpaired, 5)) add_line("", line);
    for (const FileHash& hash : report_.hashes)
      text_ += fmt::format("sha256 {}  {}\n", hash.sha256, printable(hash.path));
    // The table of a kernel would list its cases, which the coverage sums up.
    if (!report_.stages.empty() && !(report_.kernel && passes(report_.verdict()))) {
      const size_t focus = focus_of(report_);
      if (!report_.kernel) add_table(rows_to_show(report_, focus));
      add_details(report_.stages[focus]);
    }
    if (report_.kernel) add_kernel(*report_.kernel);
    text_ += '\n' + painted(printable(wording::conclusion(report_)), report_.verdict()) + '\n';
    if (const std::string growth = wording::growth(report_); !growth.empty()) add_line("", growth);
    if (!report_.next_step().empty()) add_line("Next: ", report_.next_step());
    return std::move(text_);
  }

 private:
  std::string painted(const std::string& text, Verdict verdict) const {
    const int code = passes(verdict) ? 32 : verdict == Verdict::undecided ? 33 : 31;
    return colour_ ? fmt::format("\x1b[1;{}m{}\x1b[0m", code, text) : text;
  }

  // Breaks between words, and indents what follows a break.
  void add_line(std::string_view prefix, std::string_view unsafe) {
    const std::string safe = printable(unsafe);
    std::string_view rest = safe;
    text_ += prefix;
    while (prefix.size() + rest.size() > kLineWidth) {
      const size_t space = rest.rfind(' ', kLineWidth - prefix.size());
      if (space == std::string_view::npos || space == 0) break;
      text_.append(rest.substr(0, space)).append("\n").append(prefix.size() + (prefix.ends_with(": ") ? 0 : 2), ' ');
      rest.remove_prefix(space + 1);
    }
    text_.append(rest).append("\n");
  }

  void add_remarks(std::string_view prefix, const std::vector<std::string>& remarks) {
    const size_t shown = remarks.size() <= kMaxRemarks + 1 ? remarks.size() : kMaxRemarks;
    for (size_t i = 0; i < shown; ++i) add_line(prefix, remarks[i]);
    if (shown < remarks.size()) add_line(prefix, fmt::format("{} more, in --json and --html", remarks.size() - shown));
  }

  void add_row(std::string_view name, std::string_view error, std::string_view expected, std::string_view largest,
               std::string_view verdict) {
    text_ += fmt::format("  {:<{}}  {:<10}", name, name_width_, error);
    if (has_noise_) text_ += fmt::format("{:<10}", expected);
    text_ += fmt::format("{:<10}{}", largest, verdict);
    text_.erase(text_.find_last_not_of(' ') + 1).append("\n");
  }

  void add_stage(const Stage& stage) {
    const auto number = [](double value) { return value == 0 ? "0" : fmt::format("{:.1e}", value); };
    std::string verdict(stage.differs() ? "DIFFERS" : name_of(stage.verdict()));
    verdict = painted(verdict, stage.verdict());
    if (!stage.causes.empty() || !stage.patterns.empty()) {
      verdict += fmt::format(" ({})", printable((stage.causes.empty() ? stage.patterns : stage.causes)[0].kind));
    } else if (stage.statistics && stage.statistics->nan_in_both > 0) {
      verdict += fmt::format(" ({} NaN on both sides)", stage.statistics->nan_in_both);
    }
    add_row(printable(wording::label(stage)),
            stage.statistics ? number(wording::headline_error(*stage.statistics)) : "-",
            stage.size() ? number(stage.size()->expected_error) : "-",
            stage.statistics ? number(stage.statistics->max_error) : "-", verdict);
  }

  void add_hidden(const std::vector<char>& shown) {
    std::vector<std::string> parts;
    int64_t total = 0;
    for (const Verdict verdict :
         {Verdict::differs, Verdict::undecided, Verdict::within_tolerance, Verdict::rounding, Verdict::identical}) {
      int64_t count = 0;
      for (size_t i = 0; i < shown.size(); ++i)
        count += shown[i] == 0 && report_.stages[i].verdict() == verdict ? 1 : 0;
      if (count > 0) parts.push_back(fmt::format("{} {}", count, name_of(verdict)));
      total += count;
    }
    if (total == 0) return;
    text_ += fmt::format("  {} more stage{}: {}{}\n", total, total == 1 ? "" : "s",
                         parts.size() == 1 ? parts[0].substr(parts[0].find(' ') + 1) : join(parts, ", "),
                         report_.reanchored ? ", given their own inputs" : "");
  }

  void add_table(const std::vector<char>& shown) {
    for (size_t i = 0; i < shown.size(); ++i) {
      if (shown[i] == 0) continue;
      name_width_ = std::clamp(printable(wording::label(report_.stages[i])).size(), name_width_, kMaxNameWidth);
      has_noise_ = has_noise_ || report_.stages[i].size();
    }
    text_ += '\n';
    add_row("stage", "error", "expected", "largest", "");
    for (size_t i = 0; i < shown.size(); ++i) {
      if (shown[i] != 0) add_stage(report_.stages[i]);
    }
    add_hidden(shown);
  }

  void add_details(const Stage& stage) {
    const std::vector<std::string> lines = wording::details(stage);
    if (lines.empty()) return;
    text_ += '\n';
    add_line("", wording::heading(stage));
    for (const std::string& line : lines) add_line("  ", line);
  }

  void add_kernel(const KernelCases& kernel) {
    text_ += '\n';
    if (report_.verdict() != Verdict::differs) {
      for (const std::string& line : kernel.covered) add_line("covered: ", line);
      for (const std::string& line : kernel.left_out) add_line("left out: ", line);
    }
    for (const std::string& line : wording::failing_case(kernel)) add_line("", line);
    // The replay call is for pasting, so it stays on one line.
    if (!kernel.replay.empty()) text_ += fmt::format("Replay: {}\n", printable(kernel.replay));
  }

  const Report& report_;
  bool colour_;
  size_t name_width_ = 5;
  bool has_noise_ = false;
  std::string text_;
};

}  // namespace

std::string render_terminal(const Report& report, bool colour) { return TerminalPage(report, colour).render(); }

}  // namespace ulpscope
