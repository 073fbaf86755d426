#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "base/error.h"

namespace ulpscope::ptx {

// The operands and results of the matrix instructions that have run.
class MmaCaptureSet {
 public:
  // The codes of A, B, C and D, each row-major, one instruction after another.
  using Matrices = std::array<std::vector<std::byte>, 4>;

  static void check_size(size_t bytes) {
    require(bytes <= size_t{2} << 30, "the captured MMAs take more than 2 GiB. Capture them on a smaller input.");
  }

  // `form` is an index into Program::matrix_forms.
  Matrices& of(uint32_t form) { return by_form_[form]; }
  bool empty() const { return by_form_.empty(); }

  size_t bytes() const {
    size_t total = 0;
    for (const auto& [form, matrices] : by_form_) {
      for (const std::vector<std::byte>& codes : matrices) total += codes.size();
    }
    return total;
  }

  static void append(Matrices& all, const Matrices& later) {
    for (size_t i = 0; i < all.size(); ++i) all[i].insert(all[i].end(), later[i].begin(), later[i].end());
  }

  void append(const MmaCaptureSet& later) {
    for (const auto& [form, matrices] : later.by_form_) append(of(form), matrices);
    check_size(bytes());
  }

 private:
  std::map<uint32_t, Matrices> by_form_;
};

}  // namespace ulpscope::ptx
