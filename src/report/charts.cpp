#include "report/charts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/function_ref.h"
#include "numeric/special_values.h"
#include "report/wording.h"

namespace ulpscope::charts {
namespace {

struct Shade {
  double limit;  // The largest z that has this shade.
  std::string_view label;
};

// The colours are cool up to the z that rounding gives a single element, and warm above it.
constexpr auto kShades = std::to_array<Shade>({{0, "equal"},
                                               {1, "to 1"},
                                               {4, "4"},
                                               {16, "16"},
                                               {128, "128"},
                                               {4096, "4096"},
                                               {kInfinity, "more, or not finite"}});

size_t shade_of(double z) {
  return std::ranges::find_if(kShades, [z](const Shade& shade) { return z <= shade.limit; }) - kShades.begin();
}

// A plot area inside an SVG, with positions from 0 to 1 on both axes, y upward.
class Plot {
 public:
  // `left` and `bottom` are the room for the labels of the axes.
  Plot(std::string_view title, double width, double height, double left = 56, double bottom = 42)
      : width_(width), height_(height), left_(left), bottom_(bottom) {
    svg_ = fmt::format(R"(<svg role="img" aria-label="{}" viewBox="0 0 {} {}">)", title, left + width + kRight,
                       kTop + height + bottom);
  }

  double x(double position) const { return left_ + position * width_; }
  double y(double position) const { return kTop + (1 - position) * height_; }

  void add(const std::string& element) { svg_ += element; }

  void box(double left, double bottom, double right, double top, size_t shade, std::string_view tip = {}) {
    add(fmt::format(R"(<rect class="z{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}")", shade, x(left), y(top),
                    x(right) - x(left) + 0.1, y(bottom) - y(top) + 0.1));
    add(tip.empty() ? "/>" : fmt::format("><title>{}</title></rect>", tip));
  }

  void y_tick(double position, std::string_view label, bool with_line = true) {
    if (with_line) add(fmt::format(R"(<path class="grid" d="M{:.1f} {:.1f}h{}"/>)", x(0), y(position), width_));
    text(x(0) - 6, y(position) + 4, "end", label);
  }

  void x_tick(double position, std::string_view label, std::string_view anchor = "middle") {
    text(x(position), y(0) + 16, anchor, label);
  }

  void slanted_x_tick(double position, std::string_view label) {
    add(fmt::format(R"svg(<text transform="translate({:.1f} {:.1f}) rotate(-40)" text-anchor="end">{}</text>)svg",
                    x(position) + 3, y(0) + 14, label));
  }

  // Fills the plot with a grid of cells, each in the shade of its z. A NaN leaves its cell empty.
  void cells(int64_t rows, int64_t columns, FunctionRef<double(int64_t, int64_t)> z_at) {
    // One path for each shade, with a stroke for each run of cells, takes a sixth of the text that rectangles would.
    std::array<std::string, kShades.size() + 1> strokes;
    for (int64_t row = 0; row < rows; ++row) {
      const auto shade_at = [&](int64_t column) { return shade_of(z_at(row, column)); };
      for (int64_t first = 0, end = 0; first < columns; first = end) {
        while (end < columns && shade_at(end) == shade_at(first)) ++end;
        strokes[shade_at(first)] += fmt::format("M{} {}h{}", first, row, end - first);
      }
    }
    add(fmt::format(R"svg(<g class="cells" transform="translate({} {}) scale({:.5f} {:.5f}) translate(0 .5)">)svg",
                    x(0), y(1), width_ / columns, height_ / rows));
    for (size_t shade = 0; shade < kShades.size(); ++shade)
      add(fmt::format(R"(<path class="z{}" d="{}"/>)", shade, strokes[shade]));
    add("</g>");
  }

  std::string finish(std::string_view x_title) {
    text(x(0.5), y(0) + bottom_ - 8, "middle", x_title);
    return svg_ + "</svg>";
  }

 private:
  static constexpr double kRight = 14;
  static constexpr double kTop = 12;

  void text(double left, double baseline, std::string_view anchor, std::string_view label) {
    add(fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", left, baseline, anchor, label));
  }

  double width_;
  double height_;
  double left_;
  double bottom_;
  std::string svg_;
};

// A logarithmic axis of whole decades, with a place below it for 0 and one above it for what is not finite.
class ErrorAxis {
 public:
  void include(double error) {
    has_non_finite_ = has_non_finite_ || !std::isfinite(error);
    if (!(error > 0) || !std::isfinite(error)) return;
    low_ = std::min(low_, static_cast<int>(std::floor(std::log10(error))));
    high_ = std::max(high_, static_cast<int>(std::floor(std::log10(error))) + 1);
  }

  double position(double error) const {
    if (!std::isfinite(error)) return 1;
    return error > 0 ? 0.1 + 0.8 * (std::log10(error) - low_) / (high_ - low_) : 0;
  }

  void draw(Plot& plot) const {
    plot.y_tick(0, "0");
    if (has_non_finite_) plot.y_tick(1, "NaN, inf");
    for (int decade = low_; decade <= high_; decade += (high_ - low_) / 8 + 1) {
      plot.y_tick(position(std::pow(10, decade)), fmt::format("1e{}", decade));
    }
  }

 private:
  bool has_non_finite_ = false;
  int low_ = 400;
  int high_ = -400;
};

double error_of(const Stage& stage) { return stage.statistics ? wording::headline_error(*stage.statistics) : kNan; }

std::string shade_key() {
  std::string html = R"(<p class="key">)";
  for (size_t shade = 0; shade < kShades.size(); ++shade)
    html += fmt::format(R"(<span><i class="z{}"></i>{}</span>)", shade, kShades[shade].label);
  return html + "</p>";
}

constexpr size_t kLongestLabel = 37;

// The end of a long name tells stages apart, so its start is cut. The cut falls between UTF-8 characters.
std::string short_label(const Stage& stage) {
  const std::string label = wording::label(stage);
  size_t first = label.size() - std::min(label.size(), kLongestLabel);
  while (first > 0 && first < label.size() && (label[first] & 0xC0) == 0x80) ++first;
  return wording::mark(stage.verdict()) + (first > 0 ? "&#8230;" : "") + wording::markup(label.substr(first));
}

// The stages that get a label, where there is room for `room` of them. Those that did not pass have priority.
std::set<size_t> labelled(std::span<const Stage* const> stages, size_t room) {
  const size_t gap = (stages.size() + room - 1) / room;
  std::set<size_t> places;
  for (const bool passing : {false, true}) {
    for (size_t i = 0; i < stages.size(); ++i) {
      const auto next = places.lower_bound(i + 1 - std::min(gap, i + 1));
      if (passes(stages[i]->verdict()) == passing && (next == places.end() || *next >= i + gap)) places.insert(i);
    }
  }
  return places;
}

// Each verdict has a shape of its own, so that none depends on its colour.
std::string point(const Stage& stage, double x, double y, bool is_crowded) {
  const Verdict verdict = stage.verdict();
  const std::string tip = fmt::format("<title>{}: {:.2e}, {}</title>", wording::markup(wording::label(stage)),
                                      error_of(stage), name_of(verdict));
  if (passes(verdict))
    return fmt::format(R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="{}">{}</circle>)", name_of(verdict), x, y,
                       is_crowded ? 2 : 4, tip);
  return fmt::format(R"(<path class="mark {}" d="M{:.1f} {:.1f}{}">{}</path>)", name_of(verdict), x, y,
                     verdict == Verdict::differs ? "m-5 -5l10 10m0 -10l-10 10" : "m0 -6l6 10h-12z", tip);
}

}  // namespace

std::string error_against_depth(const Report& report) {
  ErrorAxis axis;
  for (const Stage& stage : report.stages) {
    axis.include(error_of(stage));
    if (stage.size()) axis.include(stage.size()->expected_error);
  }
  // The slanted labels need room below the plot, and the first needs it to the left.
  size_t longest = 0;
  for (const Stage& stage : report.stages) longest = std::max(longest, wording::label(stage).size());
  const auto letters = static_cast<double>(std::min(longest, kLongestLabel));
  const double left = std::max(56.0, 4.8 * letters);
  Plot plot("Relative error of each stage, in order", 1056 - left, 220, left, 30 + 4.3 * letters);
  axis.draw(plot);
  const size_t count = report.stages.size();
  std::string errors;
  std::string expected;
  std::string points;
  std::vector<const Stage*> stages;
  for (size_t i = 0; i < count; ++i) {
    const Stage& stage = report.stages[i];
    const double x = plot.x((i + 0.5) / count);
    const double y = plot.y(axis.position(error_of(stage)));
    errors += fmt::format("{:.1f},{:.1f} ", x, y);
    if (stage.size()) {
      expected += fmt::format("M{:.1f} {:.1f}H{:.1f}", plot.x(1.0 * i / count),
                              plot.y(axis.position(stage.size()->expected_error)), plot.x((i + 1.0) / count));
    }
    points += fmt::format(R"(<a href="#stage-{}">{}</a>)", i, point(stage, x, y, count > 100));
    stages.push_back(&stage);
  }
  for (const size_t i : labelled(stages, 40)) plot.slanted_x_tick((i + 0.5) / count, short_label(*stages[i]));
  plot.add(fmt::format(R"(<path class="expected" d="{}"/><polyline class="line" points="{}"/>{})", expected, errors,
                       points));
  return plot.finish("") +
         fmt::format(R"(<p class="key"><span class="rounding">&#9679; passes</span>)"
                     R"(<span class="undecided">{}undecided</span><span class="differs">{}differs</span></p>)",
                     wording::mark(Verdict::undecided), wording::mark(Verdict::differs));
}

std::string heat_map(const ErrorPicture& picture) {
  Plot plot("Where the errors lie", 460, 230);
  plot.cells(picture.rows, picture.columns,
             [&](int64_t row, int64_t column) -> double { return picture.cells[row * picture.columns + column]; });
  for (int64_t quarter = 0; quarter <= 4; ++quarter) {
    const int64_t row = std::min(quarter * picture.tensor_rows / 4, picture.tensor_rows - 1);
    const int64_t column = std::min(quarter * picture.tensor_columns / 4, picture.tensor_columns - 1);
    plot.y_tick(1 - (row + 0.5) / picture.tensor_rows, std::to_string(row), false);
    plot.x_tick((column + 0.5) / picture.tensor_columns, std::to_string(column));
  }
  return plot.finish(fmt::format("{} rows of {} elements", picture.tensor_rows, picture.tensor_columns)) + shade_key();
}

std::string error_by_token(const Report& report) {
  constexpr int64_t kMostCells = 256;
  constexpr double kRowHeight = 15;
  constexpr double kTallest = 900;
  std::vector<const Stage*> stages;
  int64_t tokens = 0;
  for (const Stage& stage : report.stages) {
    if (!stage.token_scores.empty()) stages.push_back(&stage);
    tokens = std::max(tokens, std::ssize(stage.token_scores));
  }
  if (stages.empty()) return "";
  const auto rows = std::ssize(stages);
  const int64_t columns = std::min(tokens, kMostCells);
  const double height = std::min(kRowHeight * rows, kTallest);
  Plot plot("The error of each stage at each token", 786, height, 270);
  plot.cells(rows, columns, [&](int64_t row, int64_t column) {
    const std::vector<float>& scores = stages[row]->token_scores;
    const int64_t end = std::min((column + 1) * tokens / columns, std::ssize(scores));
    double largest = kNan;
    for (int64_t token = column * tokens / columns; token < end; ++token) largest = std::fmax(largest, scores[token]);
    return largest;
  });
  for (const size_t row : labelled(stages, static_cast<size_t>(height / kRowHeight)))
    plot.y_tick(1 - (row + 0.5) / rows, short_label(*stages[row]), false);
  for (int64_t token = 0; token < tokens; token += tokens / 16 + 1)
    plot.x_tick((token + 0.5) / tokens, std::to_string(token));
  return plot.finish("token") + shade_key();
}

std::string histogram(const ErrorPicture& picture) {
  Plot plot("How many errors there are of each size", 460, 230);
  const int decades = static_cast<int>(std::log10(std::max<int64_t>(std::ranges::max(picture.histogram), 1))) + 1;
  // A count of 1 stands half a decade tall, so that a single wrong element shows.
  const auto height = [&](double count) { return (std::log10(count) + 0.5) / (decades + 0.5); };
  for (int decade = 0; decade <= decades; ++decade) {
    plot.y_tick(height(std::pow(10, decade)),
                decade < 4 ? fmt::format("{}", std::pow(10, decade)) : fmt::format("1e{}", decade));
  }
  constexpr double kWidth = 1.0 / ErrorPicture::kBins;
  for (int bin = 0; bin < ErrorPicture::kBins; ++bin) {
    const int64_t count = picture.histogram[bin];
    const double middle = bin == 0 ? 0 : std::ldexp(1.5, bin - ErrorPicture::kBinOfOne);
    if (count == 0) continue;
    plot.box((bin + 0.08) * kWidth, 0, (bin + 0.92) * kWidth, height(static_cast<double>(count)), shade_of(middle),
             fmt::format("{} elements", count));
  }
  plot.x_tick(kWidth / 2, "0");
  for (int decade = 0; decade <= 6; decade += 2) {
    plot.x_tick((ErrorPicture::kBinOfOne + decade * std::log2(10.0)) * kWidth,
                decade < 4 ? fmt::format("{}", std::pow(10, decade)) : fmt::format("1e{}", decade));
  }
  return plot.finish("error, in multiples of the expected rounding");
}

}  // namespace ulpscope::charts
