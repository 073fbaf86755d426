#include "measure/reconcile.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "measure/sketch.h"

namespace ulpscope {
namespace {

using enum Format;
constexpr std::array kFloatFormats = {f32, f16, bf16, f64, e4m3, e5m2};
constexpr std::array kIntegerFormats = {i32, i64, i16, u16, u8, i8};

// Returns the formats in which `raw` holds as many elements as `partner`. The partner's format comes first.
std::vector<Format> fitting_formats(const NamedTensor& raw, const Tensor& partner) {
  std::vector<Format> formats = {raw.stated_format.value_or(partner.format())};
  if (!raw.stated_format) {
    for (const Format format : is_float(partner.format()) ? kFloatFormats : kIntegerFormats) {
      if (format != partner.format()) formats.push_back(format);
    }
  }
  std::erase_if(formats, [&](Format format) { return bytes_of(format) * partner.size() != raw.tensor.size(); });
  return formats;
}

Tensor borrow_shape(const NamedTensor& raw, const Tensor& partner, std::vector<std::string>& guesses) {
  const std::string shape = shape_text(partner.shape());
  const std::vector<Format> formats = fitting_formats(raw, partner);
  if (formats.empty()) {
    const Format likely = raw.stated_format.value_or(partner.format());
    fail(
        "{} has no header and {} bytes, but the {} elements of {} take {} bytes as {}. Was it cut short or padded? "
        "Describe it as FILE:FORMAT:SHAPE, such as out.bin:f32:2x33.",
        quote(raw.name), raw.tensor.size(), partner.size(), shape, partner.size() * bytes_of(likely), name_of(likely));
  }
  const auto read_as = [&](Format format) { return Tensor(format, partner.shape(), raw.tensor.codes()); };

  std::optional<Format> chosen;
  double nearest = 0.5;  // A wrong format is further off than this, even where its values correlate.
  std::vector<std::string_view> names;
  std::vector<Format> plausible;
  const Sketch expected(partner);
  for (const Format format : formats) {
    names.push_back(name_of(format));
    const Sketch reading(read_as(format));
    if (expected.has_magnitudes_like(reading)) plausible.push_back(format);
    const std::optional<double> distance = expected.distance_if_alike(reading);
    if (!distance || *distance >= nearest) continue;
    nearest = *distance;
    chosen = format;
  }
  // A faulty stage does not resemble its reference, but its values still have about the right size.
  if (!chosen && plausible.size() == 1) chosen = plausible[0];
  const bool by_values = chosen && formats.size() > 1;
  if (!chosen && (formats.size() == 1 || formats[0] == partner.format())) chosen = formats[0];
  if (!chosen) {
    fail(
        "{} has no header, and its {} bytes fit the {} elements of {} as {}, but resemble them as none. Was it cut "
        "short? If not, give its format, as in FILE:{}.",
        quote(raw.name), raw.tensor.size(), partner.size(), shape, join(names, " or "), names[0]);
  }
  guesses.push_back(fmt::format("a headerless file is read as {} {}", name_of(*chosen), shape));
  if (formats.size() > 1) {
    guesses.back() += fmt::format(" (its size fits {}; {})", join(names, " and "),
                                  by_values ? "the values decided" : "the other side's format decided");
  }
  return read_as(*chosen);
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

// Whether merging adjacent axes of `fine` gives `coarse`. Both have the same, positive number of elements.
bool merges_into(const Shape& fine, const Shape& coarse) {
  size_t next = 0;
  for (const int64_t extent : coarse) {
    int64_t product = 1;
    while (product < extent) product *= fine[next++];
    if (product != extent) return false;
  }
  return true;
}

void reconcile_shapes(Reconciled& pair, bool may_be_reversed) {
  if (pair.shapes_agree() || pair.reference.size() != pair.port.size()) return;
  const Shape expected = without_ones(pair.reference.shape());
  const Shape actual = without_ones(pair.port.shape());
  std::string_view how;
  if (actual == expected) {
    how = "apart from axes of size 1";
  } else if (may_be_reversed && std::ranges::equal(actual.rbegin(), actual.rend(), expected.begin(), expected.end())) {
    how = "in ggml's order of axes";
  } else if (pair.port.size() > 0 && (merges_into(expected, actual) || merges_into(actual, expected))) {
    how = "with adjacent axes merged";
  } else if (may_be_reversed && pair.port.size() > 0 && actual.size() > expected.size() &&
             merges_into(Shape(actual.rbegin(), actual.rend()), expected)) {
    how = "in ggml's order, with adjacent axes merged";
  } else {
    return;
  }
  pair.guesses.push_back(fmt::format("the port's shape {} is taken as {}, {}", shape_text(pair.port.shape()),
                                     shape_text(pair.reference.shape()), how));
  pair.port = pair.port.reshaped(pair.reference.shape());
}

}  // namespace

std::vector<Tensor> possible_readings(const NamedTensor& entry) {
  if (!entry.headerless) return {entry.tensor};
  std::vector<Tensor> readings;
  for (const Format format : entry.stated_format ? std::vector{*entry.stated_format} : std::vector{f32, f16, bf16}) {
    if (entry.tensor.size() % bytes_of(format) != 0) continue;
    readings.emplace_back(format, Shape{entry.tensor.size() / bytes_of(format)}, entry.tensor.codes());
  }
  return readings;
}

Reconciled reconcile(const NamedTensor& reference, const NamedTensor& port) {
  Reconciled pair{reference.tensor, port.tensor};
  if (reference.headerless && port.headerless) {
    const NamedTensor& described = reference.stated_format ? reference : port;
    const std::vector<Tensor> readings = possible_readings(described);
    if (!described.stated_format || readings.empty()) {
      fail("neither {} ({} bytes) nor {} ({} bytes) has a header. Describe one, as in FILE:f32 or FILE:f32:2x33.",
           quote(reference.name), reference.tensor.size(), quote(port.name), port.tensor.size());
    }
    const NamedTensor flat{.name = described.name, .tensor = readings[0]};
    return reference.stated_format ? reconcile(flat, port) : reconcile(reference, flat);
  }
  if (port.headerless) pair.port = borrow_shape(port, pair.reference, pair.guesses);
  if (reference.headerless) pair.reference = borrow_shape(reference, pair.port, pair.guesses);
  pair.reference_printing = {reference.printed_digits, reference.printed_step};
  pair.port_printing = {port.printed_digits, port.printed_step};
  pair.port = before_printing(pair.port, pair.port_printing, pair.reference.format());
  pair.reference = before_printing(pair.reference, pair.reference_printing, pair.port.format());
  if (!port.is_kernel_result) reconcile_shapes(pair, port.is_from_file);
  return pair;
}

}  // namespace ulpscope
