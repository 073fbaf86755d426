#include "import/coreml/operation.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "import/coreml/ops/families.h"

namespace ulpscope::coreml {
namespace {

// This is far longer than any real list of axes, pads or lengths.
constexpr int64_t kLongestSetting = 1 << 20;

}  // namespace

void Parameters::bind(std::string_view name, Symbol symbol) {
  entries_[std::string(name)].symbols.push_back(std::move(symbol));
}

void Parameters::require_all_read() const {
  for (const auto& [name, entry] : entries_) {
    if (!entry.was_read) fail("its parameter {} is not supported.", quote(name));
  }
}

int Parameters::compression_depth() const {
  int depth = 0;
  for (const auto& [name, entry] : entries_) {
    for (const Symbol& each : entry.symbols) depth = std::max(depth, each.compression_depth);
  }
  return depth;
}

bool Parameters::has(std::string_view name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) return false;
  found->second.was_read = true;
  return true;
}

void Parameters::ignore(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) has(name);
}

const std::vector<Symbol>& Parameters::symbols(std::string_view name) const {
  require(has(name), "its parameter \"{}\" is missing.", name);
  return entries_.find(name)->second.symbols;
}

const Symbol& Parameters::symbol(std::string_view name) const {
  const std::vector<Symbol>& all = symbols(name);
  require(all.size() == 1, "its parameter \"{}\" must be one value, but is {}.", name, all.size());
  return all.front();
}

Values Parameters::values(std::string_view name) const {
  Values ids;
  for (const Symbol& each : symbols(name)) {
    require(each.id != kNoValue, "its parameter \"{}\" must be a tensor of numbers.", name);
    require(!each.is_dense_already, "reading the mask or the nonzero values of a sparse weight is not supported.");
    ids.push_back(each.id);
  }
  return ids;
}

ValueId Parameters::value(std::string_view name) const {
  symbol(name);
  return values(name).front();
}

Shape Parameters::shape(std::string_view name) const {
  const std::optional<Type>& type = emitter_.types()[values(name).front()];
  if (!type || !type->has_rank) fail("the rank of its parameter \"{}\" must be fixed.", name);
  return type->shape;
}

int64_t Parameters::extent(std::string_view name, int64_t axis) const {
  const int64_t fixed = shape(name)[axis_within(axis, rank(name))];
  require(fixed != kFree, "axis {} of its parameter \"{}\" must have a fixed extent.", axis, name);
  return fixed;
}

Tensor Parameters::tensor(std::string_view name) const {
  const Tensor* constant = symbol(name).id == kNoValue ? nullptr : emitter_.known(symbol(name).id);
  if (constant == nullptr) fail("its parameter \"{}\" must be a constant tensor.", name);
  return *constant;
}

Integers Parameters::integers(std::string_view name) const {
  const Tensor constant = tensor(name);
  require(!is_float(constant.format()) && constant.size() <= kLongestSetting,
          "its parameter \"{}\" must be a list of integers.", name);
  Integers numbers(constant.size());
  constant.read(0, numbers);
  // Sums and products of two 32-bit values cannot overflow.
  require(std::ranges::all_of(numbers, [](int64_t x) { return x >= INT32_MIN && x <= INT32_MAX; }),
          "its parameter \"{}\" must fit 32 bits.", name);
  return numbers;
}

Integers Parameters::integers(std::string_view name, Integers fallback) const {
  return has(name) ? integers(name) : std::move(fallback);
}

double Parameters::number(std::string_view name, std::optional<double> fallback) const {
  if (fallback && !has(name)) return *fallback;
  const Tensor constant = tensor(name);
  require(constant.size() == 1, "its parameter \"{}\" must be one number.", name);
  return constant.values().front();
}

int64_t Parameters::integer(std::string_view name, std::optional<int64_t> fallback) const {
  if (fallback && !has(name)) return *fallback;
  const Integers numbers = integers(name);
  require(numbers.size() == 1, "its parameter \"{}\" must be one integer.", name);
  return numbers.front();
}

std::string_view Parameters::text(std::string_view name) const {
  require(symbol(name).texts.size() == 1, "its parameter \"{}\" must be a string.", name);
  return symbol(name).texts.front();
}

std::string_view Parameters::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  if (!has(name)) return *choices.begin();
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const std::string_view candidate : choices) {
    if (std::ranges::equal(candidate, text(name), {}, lower, lower)) return candidate;
  }
  fail("{} {} is not supported. These are: {}.", name, quote(text(name)), join(choices, ", "));
}

int64_t axis_within(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "axis {} does not exist in a tensor with {} axes.", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Integers axes_from(int64_t first, int64_t end) {
  require(first >= 0 && first <= end && end <= kLongestSetting, "its operands have too few axes, or too many.");
  Integers axes(end - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Integers inverse_of(const Integers& order) {
  Integers inverse(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
  return inverse;
}

const Operation* find_operation(std::string_view name) {
  for (const std::span<const Operation> family :
       {elementwise_operations(), image_operations(), indexing_operations(), normalization_operations(),
        product_operations(), recurrent_operations(), reduction_operations(), shape_operations(),
        window_operations()}) {
    const auto found = std::ranges::find(family, name, &Operation::name);
    if (found != family.end()) return &*found;
  }
  return nullptr;
}

}  // namespace ulpscope::coreml
