#include "layout/factoring.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope {
namespace {

constexpr size_t kAxisLetters = 26;

bool has_swizzle(const Factoring& factoring, size_t target, size_t source) {
  return std::ranges::find(factoring.swizzles, Swizzle{target, source}) != factoring.swizzles.end();
}

// For each factor, whether it can be the upper part of one digit with the factor before it. Swizzled bits can if their
// partners do the same, which turns "c0 ^= r0, c1 ^= r1" into "c ^= r".
std::vector<bool> find_joins(const Factoring& factoring, std::span<const int64_t> axis_units) {
  const std::vector<StrideFactor>& factors = factoring.factors;
  std::vector<bool> joins(factors.size() + 1);
  for (size_t i = 1; i < factors.size(); ++i)
    joins[i] = factors[i].stride == factors[i - 1].stride * factors[i - 1].size;

  // Joining reorders the swizzles, which is wrong if one feeds another.
  const bool is_chained = std::ranges::any_of(factoring.swizzles, [&](const Swizzle& swizzle) {
    return std::ranges::count(factoring.swizzles, swizzle.source, &Swizzle::target) > 0;
  });
  for (const auto [target, source] : factoring.swizzles) {
    for (const size_t i : {target, source}) {
      if (is_chained || std::ranges::count(axis_units, factors[i].unit) > 0) joins[i] = false;
    }
  }
  for (std::vector<bool> before; before != joins;) {
    before = joins;
    for (const auto [target, source] : factoring.swizzles) {
      const bool joins_down = joins[target] && joins[source] && has_swizzle(factoring, target - 1, source - 1);
      if (!joins_down) joins[target] = joins[source] = false;
      const bool joins_up = joins[target + 1] && joins[source + 1] && has_swizzle(factoring, target + 1, source + 1);
      if (!joins_up) joins[target + 1] = joins[source + 1] = false;
    }
  }
  return joins;
}

Factoring joined(const Factoring& factoring, std::span<const int64_t> axis_units) {
  const std::vector<bool> joins = find_joins(factoring, axis_units);
  Factoring result;
  std::vector<size_t> digit_of;
  for (size_t i = 0; i < factoring.factors.size(); ++i) {
    if (joins[i]) {
      result.factors.back().size *= factoring.factors[i].size;
    } else {
      result.factors.push_back(factoring.factors[i]);
    }
    digit_of.push_back(result.factors.size() - 1);
  }
  for (const auto [target, source] : factoring.swizzles) {
    if (!joins[target]) result.swizzles.push_back({digit_of[target], digit_of[source]});
  }
  return result;
}

// Makes a digit start at `unit`. Returns false if that is in the middle of one that does not divide there.
bool split_at(Factoring& factoring, int64_t unit) {
  for (size_t i = 0; i < factoring.factors.size(); ++i) {
    const StrideFactor whole = factoring.factors[i];
    if (unit <= whole.unit || unit >= whole.unit * whole.size) continue;
    if (unit % whole.unit != 0 || whole.unit * whole.size % unit != 0) return false;
    const int64_t low_size = unit / whole.unit;
    factoring.factors[i].size = low_size;
    factoring.factors.insert(factoring.factors.begin() + i + 1, {unit, whole.size / low_size, whole.stride * low_size});
    for (Swizzle& swizzle : factoring.swizzles) {
      swizzle = {swizzle.target + (swizzle.target > i ? 1 : 0), swizzle.source + (swizzle.source > i ? 1 : 0)};
    }
  }
  return true;
}

std::vector<Digit> named_digits(const Factoring& factoring, const Shape& shape) {
  const std::vector<int64_t> units = row_major_strides(shape);
  std::vector<Digit> digits;
  std::vector<int> counts(shape.size());
  const auto add = [&](size_t axis, int64_t size, int64_t stride) {
    digits.push_back({fmt::format("{}{}", static_cast<char>('a' + axis), counts[axis]++), axis, size, stride});
  };
  for (const StrideFactor& factor : factoring.factors) {
    add(std::ranges::find_if(units, [&](int64_t unit) { return unit <= factor.unit; }) - units.begin(), factor.size,
        factor.stride);
  }
  // An axis of extent 1 shows nothing; it is taken to be outermost.
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (counts[axis] == 0) add(axis, 1, element_count(shape));
  }
  return digits;
}

// `by_stride` is sorted by rising stride. Returns nothing if the digits leave gaps.
std::optional<std::vector<std::string>> order_of(std::span<const Digit* const> by_stride, const Shape& stored_shape) {
  std::vector<int64_t> starts = row_major_strides(stored_shape);
  if (!starts.empty()) starts.pop_back();
  std::vector<std::string> groups(1);
  int64_t stride = 1;
  for (const Digit* digit : by_stride) {
    if (std::abs(digit->stride) != stride) return std::nullopt;
    if (!groups[0].empty() && std::ranges::count(starts, stride) > 0) groups.emplace(groups.begin());
    groups[0] = (digit->stride < 0 ? "-" : "") + digit->name + (groups[0].empty() ? "" : " ") + groups[0];
    stride *= digit->size;
  }
  return groups.size() == stored_shape.size() ? groups : std::vector{join(groups, " ")};
}

}  // namespace

Layout describe(const Factoring& factoring, const Shape& shape, const Shape& stored_shape, OpenSizes open_sizes) {
  const std::vector<int64_t> axis_units = row_major_strides(shape);
  const Factoring whole = joined(factoring, axis_units);
  Factoring split = whole;
  Layout layout;
  layout.flat = shape.empty() || shape.size() > kAxisLetters ||
                !std::ranges::all_of(axis_units, [&](int64_t unit) { return split_at(split, unit); });
  if (layout.flat) split = whole;
  const Shape extents = layout.flat ? Shape{element_count(shape)} : shape;
  const std::vector<Digit> digits = named_digits(split, extents);

  std::vector<const Digit*> by_stride;
  by_stride.reserve(digits.size());
  for (const Digit& digit : digits) by_stride.push_back(&digit);
  std::ranges::stable_sort(by_stride, {}, [](const Digit* digit) { return std::abs(digit->stride); });
  // A single order keeps the plain shape as a label, so a packed shape that is that label needs no groups.
  layout.order = order_of(by_stride, stored_shape == shape ? Shape{} : stored_shape).value_or(layout.order);

  const bool opens = open_sizes == OpenSizes::slowest && !layout.order.empty();
  std::vector<const Digit*> open(extents.size());
  for (const Digit* digit : by_stride) open[digit->axis] = opens ? digit : nullptr;
  for (const auto [target, source] : split.swizzles) {
    layout.swizzles.push_back(digits[target].name + " ^= " + digits[source].name);
    if (open[digits[target].axis] == &digits[target]) open[digits[target].axis] = nullptr;
  }
  layout.axes.resize(extents.size());
  for (const Digit& digit : digits) {
    std::string& axis = layout.axes[digit.axis];
    axis = fmt::format("{}:{}{}{}", digit.name, &digit == open[digit.axis] ? "*" : std::to_string(digit.size),
                       axis.empty() ? "" : " ", axis);
    if (layout.order.empty()) layout.strides.emplace(layout.strides.begin(), digit.name, digit.stride);
  }
  return layout;
}

}  // namespace ulpscope
