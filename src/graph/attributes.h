#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "numeric/format.h"
#include "tensor/tensor.h"

namespace ulpscope {

// A node's settings, under ONNX's names. An attribute that names a type, such as Cast's `to`, holds a Format.
class Attributes {
 public:
  using Value = std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>,
                             std::vector<std::string>, Format, Tensor>;
  using Entry = std::pair<std::string, Value>;

  // The special members are not inline, because the variant makes their code long.
  Attributes();
  Attributes(std::initializer_list<Entry> entries);
  Attributes(const Attributes&);
  Attributes(Attributes&&) noexcept;
  Attributes& operator=(const Attributes&);
  Attributes& operator=(Attributes&&) noexcept;
  ~Attributes();

  void set(std::string_view name, Value value);
  const Value* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  const std::vector<Entry>& entries() const { return entries_; }

  // Each throws if the attribute is of another type, or if it is absent and there is no fallback.
  int64_t integer(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t fallback) const;
  double number(std::string_view name, double fallback) const;
  std::string_view text(std::string_view name, std::string_view fallback) const;
  Format format(std::string_view name) const;
  const Tensor& tensor(std::string_view name) const;
  // Each returns an empty list if the attribute is absent.
  std::vector<int64_t> integers(std::string_view name) const;
  std::vector<double> numbers(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name) const;

 private:
  template <typename T>
  const T& get(std::string_view name, std::string_view type) const;

  std::vector<Entry> entries_;
};

}  // namespace ulpscope
