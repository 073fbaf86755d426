#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/version.h"
#include "report/charts.h"
#include "report/render.h"
#include "report/wording.h"
#include "verdict/cases.h"

namespace ulpscope {
namespace {

using wording::markup;

// Past this size no more pictures are added, so that a browser can still open the page.
constexpr size_t kMaxBytes = size_t{16} << 20;

constexpr std::string_view kStyle = R"css(
:root { color-scheme: light dark; --ink: #1c2128; --faint: #5c6570; --paper: #fff; --rule: #d9dde2;
  --pass: #1a7f5a; --open: #9a6700; --fail: #c4262e; --equal: #e6e9ed; }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ed; --faint: #9aa4b0; --paper: #14181d; --rule: #343b44;
  --pass: #4cc397; --open: #e0b03c; --fail: #ff7b72; --equal: #2a3038; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 1080px;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; margin: 0; } h2 { font-size: 1.15rem; margin: 2rem 0 .5rem; } h3 { font-size: 1rem; margin: 0; }
p, ul { margin: .4rem 0; } ul { padding-left: 1.2rem; } a { color: inherit; }
.faint, figcaption, .key, footer { color: var(--faint); } figcaption, .key, footer { font-size: .85rem; }
.identical, .rounding, .within_tolerance { color: var(--pass); fill: var(--pass); }
.undecided { color: var(--open); fill: var(--open); } .differs { color: var(--fail); fill: var(--fail); }
section { border-top: 1px solid var(--rule); padding: 1rem 0; } footer { margin-top: 2rem; }
.figures { display: flex; flex-wrap: wrap; gap: 1rem; } figure { margin: .5rem 0 0; flex: 1 1 380px; }
svg { width: 100%; } svg text { font-size: 12px; fill: var(--faint); } rect, .cells { shape-rendering: crispEdges; }
.mark { stroke: currentColor; stroke-width: 2.2; fill: var(--paper); } table.brief { width: auto; }
.grid { stroke: var(--rule); } .line { fill: none; stroke: var(--faint); stroke-opacity: .5; }
.expected { stroke: #3d84c6; stroke-width: 2; stroke-dasharray: 5 3; }
.z0 { --z: var(--equal); } .z1 { --z: #c3daee; } .z2 { --z: #7fb0da; } .z3 { --z: #f7dc8b; } .z4 { --z: #f5a447; }
.z5 { --z: #dc4c31; } .z6 { --z: #8f1140; } rect { fill: var(--z); }
.cells path { stroke: var(--z); }
.key { text-align: center; } .key span { margin: 0 .4rem; white-space: nowrap; }
.key i { display: inline-block; width: .8em; height: .8em; margin-right: .3em; background: var(--z); }
.scroll { overflow-x: auto; } table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .6rem; border-bottom: 1px solid var(--rule); text-align: left; white-space: nowrap; }
td:nth-child(2), td:nth-child(3) { white-space: normal; min-width: 8rem; } :target { outline: 2px solid var(--rule); }
)css";

std::string list(const std::vector<std::string>& lines) {
  std::string html;
  for (const std::string& line : lines) html += fmt::format("<li>{}</li>", markup(line));
  return html.empty() ? html : fmt::format("<ul>{}</ul>\n", html);
}

std::string titled_list(std::string_view title, const std::vector<std::string>& lines) {
  return lines.empty() ? "" : fmt::format("<h2>{}</h2>\n{}", title, list(lines));
}

std::string next_step(const std::string& text) {
  return text.empty() ? "" : fmt::format("<p><b>Next:</b> {}</p>\n", markup(text));
}

std::string verdict_text(Verdict verdict) {
  return fmt::format(R"(<span class="{0}">{1}{0}</span>)", name_of(verdict), wording::mark(verdict));
}

std::string link_to(const Report& report, const Stage& stage) {
  return fmt::format(R"(<a href="#stage-{}">{}</a>)", &stage - report.stages.data(), markup(wording::label(stage)));
}

using HtmlRow = std::vector<std::string>;

// The cells are HTML. With no rows, there is no table.
std::string brief_table(std::string_view title, const HtmlRow& headings, const std::vector<HtmlRow>& rows) {
  if (rows.empty()) return "";
  std::string html = fmt::format(R"(<h2>{}</h2><div class="scroll"><table class="brief"><tr><th>{}</th></tr>)", title,
                                 join(headings, "</th><th>"));
  for (const HtmlRow& row : rows) html += fmt::format("<tr><td>{}</td></tr>\n", join(row, "</td><td>"));
  return html + "</table></div>\n";
}

// The stages of each case follow one another.
std::string case_table(const Report& report) {
  std::vector<HtmlRow> rows;
  for (std::span<const Stage> rest = report.stages; !rest.empty();) {
    const int number = rest.front().case_number;
    const auto own = rest.first(
        std::ranges::find_if(rest, [&](const Stage& stage) { return stage.case_number != number; }) - rest.begin());
    rest = rest.subspan(own.size());
    if (number == 0) continue;
    Evidence evidence;
    for (const Stage& stage : own) pool(evidence, stage.evidence);
    const Stage* failure = first_failure(own);
    rows.push_back({std::to_string(number), std::to_string(own.size()), verdict_text(decide(evidence)),
                    failure == nullptr ? "" : link_to(report, *failure)});
  }
  return brief_table("Cases", {"Case", "Stages", "Verdict", "First stage that did not pass"}, rows);
}

std::string choice_table(const Report& report) {
  std::vector<HtmlRow> rows;
  for (const Stage& stage : report.stages) {
    const ChoiceCounts& choices = stage.choices;
    if (choices.flipped == 0) continue;
    rows.push_back({link_to(report, stage), std::to_string(choices.open), std::to_string(choices.flipped),
                    fmt::format("{:.2g}", choices.widest_margin), verdict_text(stage.verdict())});
  }
  return brief_table("Choices that went the other way",
                     {"On the way to", "Near ties", "Taken the other way", "Widest margin, in sigmas", "Verdict"},
                     rows);
}

// Each line of KernelCases::covered starts with its subject, which is either one word or the name of a size and an
// equals sign.
std::string kernel_coverage(const KernelCases& kernel) {
  std::vector<HtmlRow> rows = {{"cases", std::to_string(kernel.judged)}};
  if (kernel.typical_bound > 0)
    rows.push_back({"typical bound", fmt::format("{:.2g}% of the signal", 100 * kernel.typical_bound)});
  for (const std::string& line : kernel.covered) {
    const size_t space = line.find(' ');
    rows.push_back({markup(line.substr(0, space)),
                    markup(line.substr(std::min(line.find_first_not_of(" =", space), line.size())))});
  }
  return brief_table("Covered", {"What", "Tried"}, rows) + titled_list("Left out", kernel.left_out);
}

// Orders the stages that did not pass: the prime suspect, then the other stages that differ, then the undecided ones.
std::vector<size_t> failures_by_interest(const Report& report) {
  std::vector<size_t> order;
  for (size_t i = 0; i < report.stages.size(); ++i) {
    if (!passes(report.stages[i].verdict())) order.push_back(i);
  }
  const Stage* const suspect = prime_suspect(report);
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    return std::pair(&report.stages[i] != suspect, report.stages[i].verdict() != Verdict::differs);
  });
  return order;
}

std::string failures(const Report& report) {
  std::string html;
  for (const size_t i : failures_by_interest(report)) {
    const Stage& stage = report.stages[i];
    html += fmt::format(R"(<section id="stage-{0}"><h3>{1} {2}</h3>{3}{4})", i, markup(wording::heading(stage)),
                        verdict_text(stage.verdict()), list(wording::details(stage)),
                        stage.next_step == report.next_step() ? "" : next_step(stage.next_step));
    if (stage.picture && html.size() < kMaxBytes) {
      html += fmt::format(R"(<div class="figures"><figure><figcaption>The largest error in each cell, in multiples of )"
                          "the expected rounding</figcaption>{}</figure><figure><figcaption>Elements by the size of "
                          "their error</figcaption>{}</figure></div>",
                          charts::heat_map(*stage.picture), charts::histogram(*stage.picture));
    } else if (stage.picture) {
      html += R"(<p class="faint">The page is too large for more charts. Pick this stage with --only.</p>)";
    }
    html += "</section>\n";
  }
  return html.empty() ? html : "<h2>Stages that did not pass</h2>\n" + html;
}

std::string table(const Report& report) {
  std::string html =
      R"(<h2>All stages</h2><div class="scroll"><table><thead><tr><th>#</th><th>Stage</th><th>In the port</th>)"
      "<th>Shape</th><th>Relative RMS</th><th>Largest</th><th>Mean</th><th>Cosine</th><th>PSNR, dB</th><th>Verdict</th>"
      "</tr></thead><tbody>\n";
  for (size_t i = 0; i < report.stages.size(); ++i) {
    const Stage& stage = report.stages[i];
    html += passes(stage.verdict())
                ? fmt::format(R"(<tr id="stage-{}"><td>{}</td><td>{}</td>)", i, i + 1, markup(wording::label(stage)))
                : fmt::format(R"(<tr><td>{}</td><td><a href="#stage-{}">{}</a></td>)", i + 1, i,
                              markup(wording::label(stage)));
    html += fmt::format("<td>{}</td><td>{}</td>", markup(stage.port_name), shape_text(stage.shape));
    const std::optional<Statistics>& measured = stage.statistics;
    html += measured ? fmt::format("<td>{:.1e}</td><td>{:.1e}</td><td>{:.1e}</td><td>{:.6f}</td><td>{:.1f}</td>",
                                   measured->relative_rms, measured->max_error, measured->mean_error, measured->cosine,
                                   measured->psnr)
                     : R"(<td colspan="5">the sizes differ</td>)";
    html += fmt::format("<td>{}</td></tr>\n", verdict_text(stage.verdict()));
  }
  return html + "</tbody></table></div>\n";
}

std::string page(std::string_view title, std::string_view body) {
  // The Content-Security-Policy is a second guard, behind escaping: whatever a name holds, nothing runs and nothing is
  // fetched.
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>ulpscope: {}</title><style>{}</style></head><body>
{}<footer>ulpscope {}</footer></body></html>
)",
                     title, kStyle, body, version());
}

}  // namespace

std::string render_html_error(std::string_view message) {
  return page("error",
              fmt::format("<h1 class=\"differs\">error: there is no verdict</h1>\n<p>{}</p>\n", markup(message)));
}

std::string render_html(const Report& report) {
  std::string html = fmt::format("<h1 class=\"{}\">{}</h1>\n<p class=\"faint\">{} against {}<br>{}</p>\n",
                                 name_of(report.verdict()), markup(wording::conclusion(report)), markup(report.port),
                                 markup(report.reference), markup(wording::overview(report)));
  if (const std::string growth = wording::growth(report); !growth.empty()) {
    html += fmt::format("<p>{}</p>\n", markup(growth));
  }
  html += next_step(report.next_step());
  if (const std::optional<KernelCases>& kernel = report.kernel) {
    std::vector<std::string> failure = wording::failing_case(*kernel);
    if (!kernel->replay.empty()) failure.push_back("Replay: " + kernel->replay);
    html += titled_list("Failing case", failure) + kernel_coverage(*kernel);
  }
  if (!report.kernel) html += case_table(report);
  html += titled_list("Unpaired", wording::unpaired(report.unpaired, SIZE_MAX));
  if (!report.fault) {
    html += fmt::format(
        "<h2>Error against depth</h2><figure><figcaption>The relative RMS error of each stage{}. A dashed line is the "
        "expected rounding.</figcaption>{}</figure>\n",
        report.reanchored ? ", given its own inputs" : "", charts::error_against_depth(report));
    if (const std::string map = charts::error_by_token(report); !map.empty()) {
      html += fmt::format(
          "<h2>Error by stage and token</h2><figure><figcaption>The RMS error of each token, in multiples "
          "of the expected rounding. A token that the port did not dump is blank.</figcaption>{}</figure>\n",
          map);
    }
    html += choice_table(report) + failures(report) + table(report);
  }
  html += titled_list("Guesses", report.guesses) + titled_list("Notes", all_notes(report));
  std::vector<std::string> hashes;
  hashes.reserve(report.hashes.size());
  for (const FileHash& hash : report.hashes) hashes.push_back(hash.sha256 + ' ' + hash.path);
  return page(name_of(report.verdict()), html + titled_list("SHA-256", hashes));
}

}  // namespace ulpscope
