#include <algorithm>

#include "api/layout.h"
#include "base/error.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "cli/layout_commands.h"
#include "layout/description.h"
#include "layout/index_map.h"

namespace ulpscope::cli {
namespace {

constexpr int64_t kMostDrawn = 1 << 16;
constexpr int64_t kCellsPerLine = 32;

std::string slot_legend(const Layout& layout) {
  if (layout.bits == 0) return "Slot s is element s of the packed tensor.";
  if (layout.scale == LayoutScale::base3_block)
    return "The slots of a block are then joined five to a byte, in base 3.";
  std::string legend =
      fmt::format("Slot s starts at bit {} s of the codes, from the lowest of the first byte.", layout.bits);
  if (8 % layout.bits == 0) {
    legend = fmt::format("Slot s is in byte s / {0}, from bit {1} (s % {0}).", 8 / layout.bits, layout.bits);
  }
  return legend + (layout.scale == LayoutScale::block ? " A scale of two bytes follows each block." : "");
}

// Long rows go on in further panels. A vector wraps instead, with the index of each line's start at its left.
void draw_slots(const IndexMap& map) {
  const std::vector<int64_t> slots = map.slots();
  const bool wraps = map.shape().size() == 1;
  const int64_t columns = wraps ? std::min(kCellsPerLine, map.size()) : map.shape().back();
  const size_t width = std::to_string(std::max(map.slot_count(), map.size()) - 1).size();
  for (int64_t left = 0; left < columns; left += kCellsPerLine) {
    const int64_t right = std::min(left + kCellsPerLine, columns);
    fmt::print("\n{:{}}  ", "", width);
    for (int64_t column = left; column < right; ++column) fmt::print(" {:>{}}", column, width);
    fmt::print("\n{:{}} +{:-<{}}\n", "", width, "", (right - left) * (width + 1));
    for (int64_t start = 0; start < map.size(); start += columns) {
      fmt::print("{:>{}} |", wraps ? start : start / columns, width);
      for (int64_t i = start + left; i < std::min(start + right, map.size()); ++i)
        fmt::print(" {:>{}}", slots[i], width);
      fmt::print("\n");
    }
  }
}

}  // namespace

int run_layout_show(const Arguments& arguments) {
  const LayoutName name(arguments.text("NAME"));
  const Shape shape = shape_option(arguments).value_or(name.sample_shape());
  const Layout layout = name.for_shape(shape);
  const IndexMap map(layout, shape);
  const bool is_drawn = map.size() <= kMostDrawn;
  if (arguments.json()) {
    JsonWriter json;
    json.begin_object().member("schema", kJsonSchema).member("name", layout.name);
    json.member("description", layout_toml(layout)).member("shape", shape);
    json.member("slots", is_drawn ? std::optional(map.slots()) : std::nullopt);
    fmt::print("{}\n", json.end_object().text());
    return kExitSuccess;
  }
  fmt::print("# {}{}{}\n{}\n", printable(layout.name), layout.summary.empty() ? "" : ": ", layout.summary,
             layout_toml(layout));
  if (!is_drawn) {
    fmt::print("{} is too large to draw: the limit is {} elements.\n", shape_text(shape), kMostDrawn);
    return kExitSuccess;
  }
  fmt::print("The slot of each element of {}. {}\n", shape_text(shape), slot_legend(layout));
  draw_slots(map);
  return kExitSuccess;
}

}  // namespace ulpscope::cli
