#include "io/source.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/input_guard.h"
#include "base/text.h"
#include "io/checksum.h"
#include "io/encodings.h"
#include "io/file.h"
#include "io/file_formats.h"
#include "io/folder.h"
#include "io/names.h"
#include "io/skipped.h"

namespace ulpscope {
namespace {

struct FormatAndShape {
  Format format;
  std::optional<Shape> shape;
};

// Paths and names may both hold colons, so the path is the longest start of `source` that exists.
size_t path_length(const std::string& source) {
  for (size_t end = source.size(); end != std::string::npos && end > 0; end = source.rfind(':', end - 1)) {
    if (path_exists(source.substr(0, end))) return end;
  }
  fail("{} does not exist. Give a tensor file or a folder of them.", quote(source.substr(0, source.find(':', 1))));
}

// Parses "f32" or "f32:2x3". Returns nothing if the text does not start with a format.
std::optional<FormatAndShape> parse_description(std::string_view text) {
  const size_t colon = text.find(':');
  const std::optional<Format> format = find_format(text.substr(0, colon));
  if (!format) return std::nullopt;
  if (colon == std::string::npos) return FormatAndShape{*format};
  return FormatAndShape{*format, parse_shape(text.substr(colon + 1))};
}

void describe_bytes(NamedTensor& entry, const FormatAndShape& description) {
  const int64_t size = entry.tensor.size();
  const int width = bytes_of(description.format);
  const std::string_view format = name_of(description.format);
  require(size % width == 0,
          "its {} bytes are not a whole number of {} values. Is the format right, and the file complete?", size,
          format);
  entry.stated_format = description.format;
  // The opaque bytes of a .npy file have a shape.
  const bool shaped = entry.tensor.shape().size() != 1 && width == 1;
  if (!description.shape && !shaped) return;
  const Shape shape = description.shape.value_or(entry.tensor.shape());
  require(element_count(shape) == size / width,
          "{} {} takes {} bytes, but there are {}, which is {} such values. Check the format and the shape.", format,
          shape_text(shape), element_count(shape) * width, size, size / width);
  entry = {
      .name = entry.name, .tensor = reinterpreted(entry.tensor, description.format, shape), .checksum = entry.checksum};
}

void describe(NamedTensor& entry, const FormatAndShape& description) {
  if (entry.headerless) return describe_bytes(entry, description);
  Tensor& tensor = entry.tensor;
  // Programs without a narrow floating-point type save its codes as integers.
  const int width = bytes_of(tensor.format());
  const bool holds_codes = !is_float(tensor.format()) && width == bytes_of(description.format) && width < 8;
  if (entry.printed_digits > 0) {
    tensor = converted(tensor, description.format);
  } else if (holds_codes) {
    tensor = reinterpreted(tensor, description.format, tensor.shape());
  } else {
    require(tensor.format() == description.format,
            "the file says that it holds {}, not {}. To round it, use `ulpscope convert --dtype`.",
            name_of(tensor.format()), name_of(description.format));
  }
  if (description.shape) tensor = tensor.reshaped(*description.shape);
}

// In a folder, a description is meant for the files that lack one.
void describe_all(Trace& trace, const FormatAndShape& description) {
  const bool only_headerless = std::ranges::any_of(trace.entries, &NamedTensor::headerless);
  const bool has_tensors = !std::ranges::all_of(trace.entries, &NamedTensor::is_plain_number);
  for (NamedTensor& entry : trace.entries) {
    if ((only_headerless && !entry.headerless) || (has_tensors && entry.is_plain_number)) continue;
    with_context("tensor " + quote(entry.name), [&] { describe(entry, description); });
  }
}

// `selector` is NAME, DESCRIPTION or NAME:DESCRIPTION.
void apply_selector(Trace& trace, const std::string& selector) {
  const std::vector<std::string> names = distinct_names(trace);
  for (size_t end = selector.size(); end != std::string::npos && end > 0; end = selector.rfind(':', end - 1)) {
    const auto name = std::ranges::find(names, selector.substr(0, end));
    if (name == names.end()) continue;
    const auto description = end == selector.size() ? std::nullopt : parse_description(selector.substr(end + 1));
    if (end < selector.size() && !description) continue;
    const auto uses = std::ranges::count(trace.entries, *name, &NamedTensor::name);
    if (uses > 1)
      trace.notes.push_back(
          fmt::format("took the first of {} tensors named {}; add #2 for the next", uses, quote(*name)));
    trace.is_whole_file = trace.is_whole_file && names.size() == 1;
    trace.entries = {trace.entries[name - names.begin()]};
    trace.skipped.clear();
    if (description) describe_all(trace, *description);
    return;
  }
  for (const Skipped& part : trace.skipped) {
    if (part.name == selector)
      fail("{} is not read: {}.", quote(selector), part.is_label() ? "it holds no numbers" : part.reason);
  }
  const auto description = parse_description(selector);
  require(description.has_value(), "{} is neither one of its tensors ({}) nor a description such as f32:2x33x1024.",
          quote(selector), some_names(names));
  describe_all(trace, *description);
}

Trace read_single_file(const std::string& path) {
  Trace trace = read_tensor_file(path);
  const std::string file_name = path.substr(path.rfind('/') + 1);
  for (NamedTensor& entry : trace.entries) {
    if (entry.name.empty())
      entry.name = has_tensor_extension(path) ? file_name.substr(0, file_name.rfind('.')) : file_name;
  }
  for (Skipped& part : trace.skipped) {
    if (part.name.empty()) part.name = file_name;
  }
  trace.is_whole_file = trace.files.size() == 1 && trace.skipped.empty();
  for (std::string& note : trace.notes) note = fmt::format("{}: {}", path, note);
  return trace;
}

Trace open_source(const std::string& source, bool verifies) {
  const std::string path = source.substr(0, path_length(source));
  Trace trace = is_folder(path) ? read_folder(path) : read_single_file(path);
  if (trace.entries.empty()) {
    std::vector<std::string> reasons = notes_on_skipped(trace);
    reasons.resize(std::min<size_t>(reasons.size(), 1));
    if (!trace.notes.empty()) reasons.insert(reasons.begin(), trace.notes[0]);
    fail("{} holds no tensors{}.", path, reasons.empty() ? "" : " (" + join(reasons, "; ") + ")");
  }
  with_context(path, [&] {
    if (path.size() < source.size()) apply_selector(trace, source.substr(path.size() + 1));
    for (NamedTensor& entry : trace.entries) {
      if (entry.stated_format)
        with_context("tensor " + quote(entry.name), [&] { describe(entry, {*entry.stated_format}); });
      entry.is_from_file = true;
    }
    if (verifies) verify_checksums(trace.entries);
  });
  for (const std::string& note : notes_on_skipped(trace)) trace.notes.push_back(fmt::format("{}: {}", path, note));
  return trace;
}

}  // namespace

Trace load_source(const std::string& source) { return open_source(source, /*verifies=*/true); }

Trace list_source(const std::string& source) { return open_source(source, /*verifies=*/false); }

void protect_source(const std::string& source) {
  const std::string path = source.substr(0, path_length(source));
  if (is_folder(path)) read_folder(path);
  protect_input(path);
}

void drop_plain_numbers(Trace& trace) {
  std::vector<std::string> names;
  for (const NamedTensor& entry : trace.entries) {
    if (entry.is_plain_number) names.push_back(entry.name);
  }
  if (names.empty() || names.size() == trace.entries.size()) return;
  std::erase_if(trace.entries, [](const NamedTensor& entry) { return entry.is_plain_number; });
  trace.notes.push_back("left out plain numbers: " + some_names(names));
  trace.is_whole_file = false;
}

void flatten_headerless(Trace& trace) {
  for (NamedTensor& entry : trace.entries) {
    if (!entry.stated_format) continue;
    describe(entry, {*entry.stated_format, Shape{entry.tensor.size() / bytes_of(*entry.stated_format)}});
  }
}

}  // namespace ulpscope
