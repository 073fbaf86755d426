#include "api/inspect.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "api/commands.h"
#include "api/model.h"
#include "base/error.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "cli/commands.h"

namespace ulpscope::cli {
namespace {

std::string encoding_of(const Tensor& tensor) {
  return tensor.encoding() == nullptr ? "" : tensor.encoding()->description();
}

void add_tensor(JsonWriter& json, const NamedTensor& entry, const std::optional<ValueSummary>& summary) {
  json.begin_object().member("name", entry.name).member("format", name_of(entry.tensor.format()));
  json.member("shape", entry.tensor.shape()).member("headerless", entry.headerless);
  if (entry.tensor.encoding() != nullptr) json.member("encoding", encoding_of(entry.tensor));
  if (entry.printed_digits > 0)
    json.member("printed_digits", entry.printed_digits).member("printed_step", entry.printed_step);
  if (summary) {
    json.member("min", summary->min).member("max", summary->max).member("mean", summary->mean);
    json.member("zeros", summary->zeros).member("nans", summary->nans).member("infinities", summary->infinities);
    if (summary->fits) json.member("fits", name_of(*summary->fits));
  }
  json.end_object();
}

void print_json(const Inspection& inspection) {
  const Trace& trace = inspection.trace;
  JsonWriter json;
  json.begin_object().member("schema", kJsonSchema).member("ordered", trace.ordered).key("tensors").begin_array();
  for (size_t i = 0; i < trace.entries.size(); ++i) add_tensor(json, trace.entries[i], inspection.summaries[i]);
  json.end_array().member("files", trace.files).member("notes", trace.notes);
  fmt::print("{}\n", json.end_object().text());
}

std::string remarks_on(const NamedTensor& entry, const std::optional<ValueSummary>& summary) {
  std::vector<std::string> remarks;
  if (entry.tensor.encoding() != nullptr) remarks.push_back(encoding_of(entry.tensor));
  if (entry.printed_digits > 0) remarks.push_back(fmt::format("{} printed digits", entry.printed_digits));
  if (!summary) return join(remarks, ", ");
  if (summary->nans > 0) remarks.push_back(fmt::format("{} NaN", summary->nans));
  if (summary->infinities > 0) remarks.push_back(fmt::format("{} infinite", summary->infinities));
  if (summary->zeros > 0 && summary->zeros == entry.tensor.size()) {
    remarks.emplace_back("all zero");
  } else if (summary->fits) {
    remarks.push_back(fmt::format("fits {}", name_of(*summary->fits)));
  }
  return join(remarks, ", ");
}

// The columns are name, format, shape, min, max, mean and remarks.
using TableRow = std::array<std::string, 7>;

TableRow row_of(const NamedTensor& entry, const std::optional<ValueSummary>& summary) {
  const Tensor& tensor = entry.tensor;
  TableRow row = {printable(entry.name), entry.headerless ? "bytes" : std::string(name_of(tensor.format())),
                  shape_text(tensor.shape())};
  if (summary && !std::isnan(summary->mean)) {
    const int digits = is_float(tensor.format()) ? 4 : 15;
    row[3] = fmt::format("{:.{}g}", summary->min, digits);
    row[4] = fmt::format("{:.{}g}", summary->max, digits);
    row[5] = fmt::format("{:.4g}", summary->mean);
  }
  row[6] = remarks_on(entry, summary);
  return row;
}

void print_table(const Inspection& inspection) {
  // One long name must not push every other row off the screen.
  constexpr size_t kWidestColumn = 60;
  std::vector<TableRow> rows = {{"name", "format", "shape"}};
  for (size_t i = 0; i < inspection.summaries.size(); ++i) {
    rows.push_back(row_of(inspection.trace.entries[i], inspection.summaries[i]));
    if (inspection.summaries[i]) rows[0] = {"name", "format", "shape", "min", "max", "mean"};
  }
  std::array<size_t, TableRow().size()> widths{};
  for (const TableRow& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::clamp(row[i].size(), widths[i], kWidestColumn);
  }
  for (const TableRow& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      if (widths[i] > 0)
        line +=
            i >= 3 && i <= 5 ? fmt::format("  {:>{}}", row[i], widths[i]) : fmt::format("  {:{}}", row[i], widths[i]);
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void print_first_values(const Tensor& tensor) {
  std::vector<double> values(std::min<int64_t>(tensor.size(), 8));
  tensor.read(0, values);
  std::string line;
  for (const double value : values) line += fmt::format(" {:.{}g}", value, is_float(tensor.format()) ? 9 : 15);
  if (!values.empty()) fmt::print("\nvalues:{}{}\n", line, std::ssize(values) < tensor.size() ? " ..." : "");
}

void print_text(const Inspection& inspection) {
  const Trace& trace = inspection.trace;
  const size_t count = trace.entries.size();
  if (count > 1) fmt::print("{} tensors, {}\n\n", count, trace.ordered ? "in the order of writing" : "sorted by name");
  print_table(inspection);
  if (count == 1 && inspection.summaries[0]) print_first_values(trace.entries[0].tensor);
  if (!trace.notes.empty()) fmt::print("\n");
  for (const std::string& note : trace.notes) fmt::print("{}\n", printable(note));
}

int inspect(const Arguments& arguments) {
  if (names_model(arguments.text("SOURCE"))) return inspect_model(arguments);
  require(!arguments.has("--set"), "{} is not a model, and has no parameters to --set.", arguments.text("SOURCE"));
  const Inspection inspection = inspect_source(arguments.text("SOURCE"), !arguments.has("--no-values"));
  if (arguments.json()) {
    print_json(inspection);
  } else {
    print_text(inspection);
  }
  return kExitSuccess;
}

}  // namespace

Command inspect_command() {
  return {.name = "inspect",
          .summary = "List the tensors of a file or folder, or the inputs and stages of a model.",
          .examples = {"ulpscope inspect dump/", "ulpscope inspect checkpoint.pt:fc1.weight"},
          .options =
              {
                  {"SOURCE", "", "A tensor file or folder, FILE:NAME, FILE:f32:2x33x1024, or a model.", true},
                  {"--no-values", "", "List names, formats and shapes without reading the values."},
                  {"--stages", "", "For a model: list every stage, with its module path."},
                  kSetOption,
              },
          .run = inspect};
}

}  // namespace ulpscope::cli
