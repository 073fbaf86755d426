#include "import/coreml/features.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "import/coreml/fields.h"
#include "io/encodings.h"

namespace ulpscope::coreml {
namespace {

constexpr int kRgbSpace = 20;
constexpr int kBgrSpace = 30;
// Core ML itself allows 128 enumerated shapes.
constexpr size_t kMostEnumeratedShapes = 1024;

Tensor filled(Format format, const Shape& shape, double value) {
  return strided(Tensor::from_values(format, {}, {&value, 1}), shape, std::vector<int64_t>(shape.size()));
}

double default_value(const Message& array) {
  if (array.has(ArrayField::float_default)) return array.number(ArrayField::float_default);
  const Bytes wide = array.fixed_width(ArrayField::double_default);
  if (wide.size() == sizeof(double)) return load_unaligned<double>(wide.data());
  return static_cast<double>(array.integer(ArrayField::int_default));
}

}  // namespace

Feature::Feature(std::string name, Type type, const Message& description)
    : name_(std::move(name)), type_(std::move(type)) {
  if (description.has(FeatureTypeField::image)) {
    read_image(description.message(FeatureTypeField::image));
  } else {
    read_array(description.message(FeatureTypeField::array), description.integer(FeatureTypeField::is_optional) != 0);
  }
  require(enumerated_.size() <= kMostEnumeratedShapes, "it lists {} shapes, and the limit is {}.", enumerated_.size(),
          kMostEnumeratedShapes);
  const auto has_other_rank = [&](const Shape& shape) { return shape.size() != type_.shape.size(); };
  if (!type_.has_rank || std::ranges::any_of(enumerated_, has_other_rank)) enumerated_.clear();
  if (!type_.has_rank || ranges_.size() != type_.shape.size()) ranges_.clear();
}

Feature Feature::state(std::string name, Type type) {
  require(type.is_static(), "a state cannot be {}.", type.text());
  Feature feature(std::move(name), std::move(type), Message());
  feature.is_state_ = true;
  feature.fallback_ = filled(feature.type_.format, feature.type_.shape, 0);
  return feature;
}

void Feature::read_array(const Message& array, bool is_optional) {
  for (const Message& shape : array.message(ArrayField::enumerated).messages(kOnlyField)) {
    enumerated_.push_back(shape.integers(kOnlyField));
  }
  for (const Message& range : array.message(ArrayField::ranges).messages(kOnlyField)) {
    ranges_.push_back({range.integer(SizeRangeField::lower), range.integer(SizeRangeField::upper)});
  }
  if (is_optional) {
    fallback_ =
        filled(type_.format, type_.is_static() ? type_.shape : array.integers(ArrayField::shape), default_value(array));
  }
}

void Feature::read_image(const Message& image) {
  const int64_t space = image.integer(ImageField::colour_space);
  colours_ = space == kRgbSpace ? Colours::rgb : space == kBgrSpace ? Colours::bgr : Colours::grey;
  const size_t rank = type_.shape.size();
  require(type_.has_rank && rank >= 3, "an image cannot be {}.", type_.text());
  for (const Message& size : image.message(ImageField::enumerated).messages(kOnlyField)) {
    Shape& shape = enumerated_.emplace_back(type_.shape);
    shape[rank - 2] = size.integer(ImageSizeField::height);
    shape[rank - 1] = size.integer(ImageSizeField::width);
  }
  if (!image.has(ImageField::ranges)) return;
  ranges_.resize(rank - 2);
  for (const int field : {ImageSizeField::height, ImageSizeField::width}) {
    const Message range = image.message(ImageField::ranges).message(field);
    ranges_.push_back({range.integer(SizeRangeField::lower), range.integer(SizeRangeField::upper)});
  }
}

// Returns text such as "1..512" or "16|32".
std::string Feature::extents_text(size_t axis) const {
  if (!ranges_.empty()) {
    const auto [lower, upper] = ranges_[axis];
    return upper < 0 ? fmt::format("{}..", lower) : fmt::format("{}..{}", lower, upper);
  }
  std::vector<std::string> extents;
  for (const Shape& shape : enumerated_) {
    const std::string extent = std::to_string(shape[axis]);
    if (std::ranges::count(extents, extent) == 0) extents.push_back(extent);
  }
  return join(extents, "|");
}

InputInfo Feature::info() const {
  InputInfo info{.name = name_, .format = type_.format, .fallback = fallback_};
  if (!type_.has_rank) return info;
  std::vector<Dimension>& shape = info.shape.emplace();
  for (const int64_t extent : type_.shape) {
    shape.push_back(extent == kFree ? Dimension{.name = extents_text(shape.size())} : Dimension{.extent = extent});
  }
  return info;
}

std::string Feature::role() const {
  if (is_state_) return "a state";
  if (colours_ == Colours::none) return "";
  return colours_ == Colours::rgb ? "an RGB image" : colours_ == Colours::bgr ? "a BGR image" : "a grey image";
}

std::string_view Feature::order_of_planes() const {
  return colours_ == Colours::rgb ? "R, G, B" : colours_ == Colours::bgr ? "B, G, R" : "";
}

std::optional<Tensor> Feature::planes_of(const Tensor& picture) const {
  const Shape& from = picture.shape();
  const int64_t channels = from.size() == 3 ? from[2] : 1;
  const bool is_picture = (from.size() == 2 || from.size() == 3) && channels >= 1 && channels <= 4;
  if (colours_ == Colours::none || !is_picture || type_.admits(from)) return std::nullopt;
  const bool has_colour = channels >= 3;
  require(picture.format() != Format::u16, "the picture has 16 bits a sample, and Core ML takes 8. Save it in 8.");
  require(!has_colour || colours_ != Colours::grey, "the picture is in colour, but the model takes a grey one.");

  const int64_t planes = colours_ == Colours::grey ? 1 : 3;
  const int64_t pixels = from[0] * from[1];
  const std::vector<double> samples = picture.values();
  std::vector<double> values(planes * pixels);
  for (int64_t plane = 0; plane < planes; ++plane) {
    const int64_t channel = !has_colour ? 0 : colours_ == Colours::bgr ? 2 - plane : plane;
    for (int64_t i = 0; i < pixels; ++i) values[plane * pixels + i] = samples[i * channels + channel];
  }
  Shape shape(type_.shape.size() - 3, 1);
  shape.insert(shape.end(), {planes, from[0], from[1]});
  require(type_.admits(shape), "the picture is {} wide and {} high, but the model takes {}. Resize it first.", from[1],
          from[0], info().type_text());
  return Tensor::from_values(picture.format(), shape, values);
}

void Feature::check(const Tensor& tensor, std::vector<std::string>& notes) const {
  const Shape& shape = tensor.shape();
  const auto is_in_range = [](int64_t extent, const Range& range) {
    return extent >= range.lower && (range.upper < 0 || extent <= range.upper);
  };
  require(ranges_.empty() || std::ranges::equal(shape, ranges_, is_in_range),
          "input {} has shape {}, but the package takes {}, and Core ML would refuse it.", quote(name_),
          shape_text(shape), info().type_text());
  if (!enumerated_.empty() && std::ranges::count(enumerated_, shape) == 0) {
    std::vector<std::string> shapes(enumerated_.size());
    std::ranges::transform(enumerated_, shapes.begin(), [](const Shape& own) { return shape_text(own); });
    fail("input {} has shape {}, but the package takes only {}, and Core ML would refuse it.", quote(name_),
         shape_text(shape), join(shapes, " or "));
  }
  // A grey image may have f16 samples, so only images in colour are checked.
  if (colours_ != Colours::rgb && colours_ != Colours::bgr) return;
  const auto is_sample = [](double x) { return x >= 0 && x <= 255 && x == std::floor(x); };
  if (!std::ranges::all_of(tensor.values(), is_sample)) {
    notes.push_back(
        fmt::format("input {} is {}, but its values are not whole numbers from 0 to 255. The package applies "
                    "its own scale and bias",
                    quote(name_), role()));
  }
}

}  // namespace ulpscope::coreml
