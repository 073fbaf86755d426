#include "layout/digits.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>
#include <sstream>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope {
namespace {

std::vector<std::string> words_of(const std::string& text) {
  std::vector<std::string> words;
  std::istringstream stream(text);
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

bool is_digit_name(std::string_view name) {
  const auto allowed = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  return !name.empty() && std::ranges::all_of(name, allowed);
}

Digit parse_digit(std::string_view word, size_t axis) {
  const size_t colon = word.find(':');
  Digit digit = {.name = std::string(word.substr(0, colon)), .axis = axis, .size = kRestOfAxis};
  require(colon != std::string_view::npos && is_digit_name(digit.name),
          "axes: {} is not a digit. Write a name and a size, as in \"tile:* row:16\".", quote(word));
  const std::string_view size = word.substr(colon + 1);
  if (size == "*") return digit;
  const auto [end, error] = std::from_chars(size.data(), size.data() + size.size(), digit.size);
  require(error == std::errc{} && end == size.data() + size.size() && digit.size >= 1,
          "axes: the size in {} must be a whole number from 1 up, or *.", quote(word));
  return digit;
}

std::vector<Digit> parse_axes(const std::vector<std::string>& axes) {
  require(!axes.empty(), "axes is empty. Give the digits of each axis, as in [\"row:*\", \"tile:* column:16\"].");
  std::vector<Digit> digits;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const std::vector<std::string> words = words_of(axes[axis]);
    require(!words.empty(), "axes: axis {} has no digits. To leave it whole, write \"row:*\".", axis);
    require(digits.size() + words.size() <= kMaxDigits, "axes: a layout may have at most {} digits.", kMaxDigits);
    int open_sizes = 0;
    for (const std::string& word : words) {
      Digit digit = parse_digit(word, axis);
      require(std::ranges::find(digits, digit.name, &Digit::name) == digits.end(),
              "axes: there are two digits named {}.", quote(digit.name));
      open_sizes += digit.size == kRestOfAxis ? 1 : 0;
      digits.push_back(std::move(digit));
    }
    require(open_sizes <= 1, "axes: {} has more than one size *.", quote(axes[axis]));
  }
  return digits;
}

size_t index_of_digit(const std::vector<Digit>& digits, std::string_view name, std::string_view key) {
  const auto found = std::ranges::find(digits, name, &Digit::name);
  require(found != digits.end(), "{}: axes has no digit named {}.", key, quote(name));
  return found - digits.begin();
}

void place_digits(const Layout& layout, Digits& digits) {
  require(layout.order.empty() != layout.strides.empty(), "a layout needs either order or strides, and not both.");
  const std::string_view key = layout.order.empty() ? "strides" : "order";
  std::vector<bool> placed(digits.list.size());
  const auto place = [&](std::string_view name, int64_t stride) {
    const size_t index = index_of_digit(digits.list, name, key);
    require(!placed[index], "{}: the digit {} is there twice.", key, quote(name));
    require(stride >= -kMaxElements && stride <= kMaxElements, "{}: the stride of {} is too large.", key, quote(name));
    placed[index] = true;
    digits.list[index].stride = stride;
    return index;
  };
  for (const auto& [name, stride] : layout.strides) place(name, stride);
  for (const std::string& stored_axis : layout.order) {
    std::vector<size_t>& group = digits.order.emplace_back();
    for (const std::string& word : words_of(stored_axis)) {
      group.push_back(word.starts_with('-') ? place(word.substr(1), -1) : place(word, 1));
    }
  }
  for (size_t i = 0; i < placed.size(); ++i) {
    require(placed[i], "{}: the digit {} is missing.", key, quote(digits.list[i].name));
  }
}

Swizzle parse_swizzle(const std::string& text, const std::vector<Digit>& digits) {
  const size_t sign = text.find("^=");
  const std::vector<std::string> left = words_of(text.substr(0, sign));
  const std::vector<std::string> right = words_of(sign == std::string::npos ? "" : text.substr(sign + 2));
  require(left.size() == 1 && right.size() == 1 && left != right,
          "xor: {} must name two different digits, as in \"chunk ^= row\".", quote(text));
  const Swizzle swizzle = {index_of_digit(digits, left[0], "xor"), index_of_digit(digits, right[0], "xor")};
  require(std::has_single_bit(static_cast<uint64_t>(digits[swizzle.target].size)),
          "xor: in {}, the size of {} must be a power of two.", quote(text), quote(left[0]));
  return swizzle;
}

}  // namespace

Digits parse_digits(const Layout& layout) {
  Digits digits = {.list = parse_axes(layout.axes)};
  require(!layout.flat || layout.axes.size() == 1, "a flat layout has one axis, not {}.", layout.axes.size());
  place_digits(layout, digits);
  for (const std::string& text : layout.swizzles) digits.swizzles.push_back(parse_swizzle(text, digits.list));
  return digits;
}

Shape tile_shape(const Layout& layout) {
  Shape shape(layout.axes.size(), 1);
  for (const Digit& digit : parse_axes(layout.axes)) {
    if (digit.size != kRestOfAxis) shape[digit.axis] = element_count(Shape{shape[digit.axis], digit.size});
  }
  return shape;
}

}  // namespace ulpscope
