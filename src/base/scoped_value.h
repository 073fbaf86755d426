#pragma once

#include <utility>

namespace ulpscope {

// Gives a variable another value until the end of the scope.
template <typename T>
class ScopedValue {
 public:
  ScopedValue(T& variable, T value) : variable_(variable), outer_(std::exchange(variable, value)) {}
  ScopedValue(const ScopedValue&) = delete;
  ScopedValue& operator=(const ScopedValue&) = delete;
  ~ScopedValue() { variable_ = outer_; }

 private:
  T& variable_;
  T outer_;
};

}  // namespace ulpscope
