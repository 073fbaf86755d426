#include "graph/attributes.h"

#include "base/error.h"
#include "base/text.h"

namespace ulpscope {

Attributes::Attributes() = default;
Attributes::Attributes(std::initializer_list<Entry> entries) : entries_(entries) {}
Attributes::Attributes(const Attributes&) = default;
Attributes::Attributes(Attributes&&) noexcept = default;
Attributes& Attributes::operator=(const Attributes&) = default;
Attributes& Attributes::operator=(Attributes&&) noexcept = default;
Attributes::~Attributes() = default;

void Attributes::set(std::string_view name, Value value) {
  std::erase_if(entries_, [name](const Entry& entry) { return entry.first == name; });
  entries_.emplace_back(name, std::move(value));
}

const Attributes::Value* Attributes::find(std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.first == name) return &entry.second;
  }
  return nullptr;
}

template <typename T>
const T& Attributes::get(std::string_view name, std::string_view type) const {
  const Value* value = find(name);
  if (value == nullptr) fail("attribute {} is missing.", quote(name));
  if (!std::holds_alternative<T>(*value)) fail("attribute {} must be {}.", quote(name), type);
  return std::get<T>(*value);
}

int64_t Attributes::integer(std::string_view name) const { return get<int64_t>(name, "an integer"); }

int64_t Attributes::integer(std::string_view name, int64_t fallback) const {
  return has(name) ? integer(name) : fallback;
}

double Attributes::number(std::string_view name, double fallback) const {
  return has(name) ? get<double>(name, "a float") : fallback;
}

std::string_view Attributes::text(std::string_view name, std::string_view fallback) const {
  return has(name) ? std::string_view(get<std::string>(name, "a string")) : fallback;
}

Format Attributes::format(std::string_view name) const { return get<Format>(name, "a numeric type"); }

const Tensor& Attributes::tensor(std::string_view name) const { return get<Tensor>(name, "a tensor"); }

std::vector<int64_t> Attributes::integers(std::string_view name) const {
  return has(name) ? get<std::vector<int64_t>>(name, "a list of integers") : std::vector<int64_t>();
}

std::vector<double> Attributes::numbers(std::string_view name) const {
  return has(name) ? get<std::vector<double>>(name, "a list of floats") : std::vector<double>();
}

std::vector<std::string> Attributes::texts(std::string_view name) const {
  return has(name) ? get<std::vector<std::string>>(name, "a list of strings") : std::vector<std::string>();
}

}  // namespace ulpscope
