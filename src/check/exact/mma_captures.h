#pragma once

// The matrices of single MMA instructions in a dump: mma.A, mma.B, mma.C and mma.D, or mma.LABEL.A and so on.
// docs/swin-fp8.md defines them.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "numeric/gemm.h"
#include "numeric/mma/units.h"
#include "tensor/exact_model.h"
#include "tensor/trace.h"

namespace ulpscope {

// The values of one instruction, row-major.
struct CapturedMma {
  std::vector<double> a, b, c, d;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;

  MmaStep step() const {
    return {
        0, {a.data(), rows, depth}, {b.data(), depth, columns}, {c.data(), rows, columns}, {d.data(), rows, columns}};
  }
};

// Four tensors that share a name. Their leading axes count instructions.
class MmaCaptures {
 public:
  // `entries` are those of A, B, C and D. Throws if their shapes are not those of single instructions.
  MmaCaptures(const Trace& trace, std::array<size_t, 4> entries, const ExactModel& model);

  // Returns the name that the four tensors share, such as "mma.LABEL".
  const std::string& name() const { return name_; }
  const std::array<size_t, 4>& entries() const { return entries_; }
  // The product of the model that the label names, if it does.
  std::optional<size_t> stage() const { return stage_; }
  int64_t count() const { return count_; }
  // These return M, N and K.
  int64_t rows() const { return d().shape().rbegin()[1]; }
  int64_t columns() const { return d().shape().back(); }
  int64_t depth() const { return tensors_[0].shape().back(); }
  MmaFormats formats() const { return {.a = operands_, .b = operands_, .result = Format::f16}; }
  const Tensor& d() const { return tensors_[3]; }
  // Throws if an operand is not on its format's grid.
  CapturedMma at(int64_t index) const;

 private:
  std::string name_;
  std::array<size_t, 4> entries_;
  std::array<Tensor, 4> tensors_;
  Format operands_ = Format::f16;
  std::optional<size_t> stage_;
  int64_t count_ = 0;
};

// Throws if one of four matrices is missing.
std::vector<MmaCaptures> find_mma_captures(const Trace& trace, const ExactModel& model);

}  // namespace ulpscope
