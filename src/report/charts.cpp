#include "report/charts.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "numeric/special_values.h"
#include "report/wording.h"

namespace ulpscope::charts {
namespace {

struct Shade {
  double limit;  // The largest z that has this shade.
  std::string_view label;
};

// Cool up to what rounding gives a single element, and warm above.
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
  Plot(std::string_view title, double width, double height) : width_(width), height_(height) {
    svg_ = fmt::format(R"(<svg role="img" aria-label="{}" viewBox="0 0 {} {}">)", title, kLeft + width + kRight,
                       kTop + height + kBottom);
  }

  double x(double position) const { return kLeft + position * width_; }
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

  std::string finish(std::string_view x_title) {
    text(x(0.5), y(0) + 34, "middle", x_title);
    return svg_ + "</svg>";
  }

 private:
  static constexpr double kLeft = 56;
  static constexpr double kRight = 14;
  static constexpr double kTop = 12;
  static constexpr double kBottom = 42;

  void text(double left, double baseline, std::string_view anchor, std::string_view label) {
    add(fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", left, baseline, anchor, label));
  }

  double width_;
  double height_;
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

}  // namespace

std::string error_against_depth(const Report& report) {
  ErrorAxis axis;
  for (const Stage& stage : report.stages) {
    axis.include(error_of(stage));
    if (stage.size()) axis.include(stage.size()->expected_error);
  }
  Plot plot("Relative error of each stage, in order", 1000, 220);
  axis.draw(plot);
  const size_t count = report.stages.size();
  std::string errors;
  std::string expected;
  std::string points;
  for (size_t i = 0; i < count; ++i) {
    const Stage& stage = report.stages[i];
    const double x = plot.x((i + 0.5) / count);
    const double y = plot.y(axis.position(error_of(stage)));
    errors += fmt::format("{:.1f},{:.1f} ", x, y);
    if (stage.size()) {
      expected += fmt::format("M{:.1f} {:.1f}H{:.1f}", plot.x(1.0 * i / count),
                              plot.y(axis.position(stage.size()->expected_error)), plot.x((i + 1.0) / count));
    }
    points += fmt::format(
        R"(<a href="#stage-{}"><circle class="{}" cx="{:.1f}" cy="{:.1f}" r="{}"><title>{}: {:.2e}, {}</title></circle></a>)",
        i, name_of(stage.verdict()), x, y, count > 100 && passes(stage.verdict()) ? 2 : 4, wording::markup(stage.name),
        error_of(stage), name_of(stage.verdict()));
    if (i % (count / 12 + 1) == 0) plot.x_tick((i + 0.5) / count, std::to_string(i + 1));
  }
  plot.add(fmt::format(R"(<path class="expected" d="{}"/><polyline class="line" points="{}"/>{})", expected, errors,
                       points));
  return plot.finish("stage") +
         R"(<p class="key"><span class="rounding">&#9679; passes</span><span class="undecided">&#9679; undecided</span>)"
         R"(<span class="differs">&#9679; differs</span></p>)";
}

std::string heat_map(const ErrorPicture& picture) {
  Plot plot("Where the errors lie", 460, 230);
  // One path for each shade, with a stroke for each run of cells, takes a sixth of the text that rectangles would.
  std::array<std::string, kShades.size()> strokes;
  for (int64_t row = 0; row < picture.rows; ++row) {
    const auto shade_at = [&](int64_t column) { return shade_of(picture.cells[row * picture.columns + column]); };
    for (int64_t first = 0, end = 0; first < picture.columns; first = end) {
      while (end < picture.columns && shade_at(end) == shade_at(first)) ++end;
      strokes[shade_at(first)] += fmt::format("M{} {}h{}", first, row, end - first);
    }
  }
  plot.add(fmt::format(R"svg(<g class="cells" transform="translate({} {}) scale({:.5f} {:.5f}) translate(0 .5)">)svg",
                       plot.x(0), plot.y(1), (plot.x(1) - plot.x(0)) / picture.columns,
                       (plot.y(0) - plot.y(1)) / picture.rows));
  for (size_t shade = 0; shade < strokes.size(); ++shade) {
    plot.add(fmt::format(R"(<path class="z{}" d="{}"/>)", shade, strokes[shade]));
  }
  plot.add("</g>");
  for (int64_t quarter = 0; quarter <= 4; ++quarter) {
    const int64_t row = std::min(quarter * picture.tensor_rows / 4, picture.tensor_rows - 1);
    const int64_t column = std::min(quarter * picture.tensor_columns / 4, picture.tensor_columns - 1);
    plot.y_tick(1 - (row + 0.5) / picture.tensor_rows, std::to_string(row), false);
    plot.x_tick((column + 0.5) / picture.tensor_columns, std::to_string(column));
  }
  std::string html = plot.finish(fmt::format("{} rows of {} elements", picture.tensor_rows, picture.tensor_columns));
  html += R"(<p class="key">)";
  for (size_t shade = 0; shade < kShades.size(); ++shade) {
    html += fmt::format(R"(<span><i class="z{}"></i>{}</span>)", shade, kShades[shade].label);
  }
  return html + "</p>";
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
