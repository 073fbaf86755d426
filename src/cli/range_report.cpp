#include "cli/range_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace ulpscope::cli {
namespace {

constexpr size_t kMostListed = 10;

std::string place_text(const RangeEvent& event) {
  std::vector<std::string> details;
  for (const std::string& detail : {event.stage.operation, event.stage.origin}) {
    if (!detail.empty()) details.push_back(detail);
  }
  if (!event.stage.aliases.empty()) details.insert(details.begin(), event.stage.aliases.back());
  return printable(details.empty() ? event.stage.name : fmt::format("{} ({})", event.stage.name, join(details, ", ")));
}

void print_group(std::string_view heading, const std::vector<const RangeEvent*>& events,
                 FunctionRef<std::string(const RangeEvent&)> describe) {
  if (events.empty()) return;
  fmt::print("\n{}\n", heading);
  for (const RangeEvent* event : std::span(events).first(std::min(events.size(), kMostListed))) {
    fmt::print("  {}: {}; largest {:.3g}\n", place_text(*event), describe(*event), event->loss.largest);
  }
  if (events.size() > kMostListed) fmt::print("  and {} more, which --json lists\n", events.size() - kMostListed);
}

double fraction_lost(const RangeEvent* event) {
  return static_cast<double>(event->loss.underflow + event->loss.subnormal) / static_cast<double>(event->loss.values);
}

}  // namespace

void print_range_events(std::span<const RangeEvent> events) {
  std::vector<const RangeEvent*> overflows;
  std::vector<const RangeEvent*> underflows;
  for (const RangeEvent& event : events) {
    (event.loss.overflow > 0 ? overflows : underflows).push_back(&event);
  }
  std::ranges::stable_sort(underflows, std::greater(), fraction_lost);
  print_group("overflow, in the order of execution:", overflows, [](const RangeEvent& event) {
    return fmt::format("{} of {} {} overflow {}", event.loss.overflow, event.loss.values, event.part,
                       name_of(event.loss.format));
  });
  print_group("underflow, the largest share first:", underflows, [](const RangeEvent& event) {
    if (event.loss.underflow == 0) {
      return fmt::format("{} of {} {} become subnormal in {}", event.loss.subnormal, event.loss.values, event.part,
                         name_of(event.loss.format));
    }
    return fmt::format("{} of {} {} become zero in {}, and {} subnormal", event.loss.underflow, event.loss.values,
                       event.part, name_of(event.loss.format), event.loss.subnormal);
  });
  if (!overflows.empty()) {
    fmt::print(
        "\nAn overflow hides those after it. Widen the first with an [[override]] in a precision file, and run "
        "again.\n");
  }
}

void add_range_events(JsonWriter& json, std::span<const RangeEvent> events) {
  json.key("range_events").begin_array();
  for (const auto& [stage, part, loss] : events) {
    json.begin_object().member("stage", stage.name).member("operator", stage.operation).member("part", part);
    json.member("format", name_of(loss.format)).member("count", loss.values).member("overflow", loss.overflow);
    json.member("underflow", loss.underflow).member("subnormal", loss.subnormal).member("largest", loss.largest);
    json.end_object();
  }
  json.end_array();
}

}  // namespace ulpscope::cli
