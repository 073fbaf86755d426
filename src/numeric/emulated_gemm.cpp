#include "numeric/emulated_gemm.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/parallel.h"
#include "numeric/mma/gemm.h"
#include "numeric/reduction.h"

namespace ulpscope {
namespace {

// Rows of A, or of B transposed, with whatever scales they have.
class ScaledOperand {
 public:
  ScaledOperand(const Arithmetic& arithmetic, const Factor& factor, const Matrix& rows, RangeLoss* loss)
      : values_(rows) {
    const auto quantiser = arithmetic.quantiser(factor.format, arithmetic.operand_rounding);
    if (!quantiser) return;
    scaled_ = scale_matrix(rows, factor.tensor_range, *quantiser);
    values_ = scaled_->value_matrix();
    // A scale is positive, so the values that became zero show without it.
    for (int64_t i = 0; loss != nullptr && i < rows.rows; ++i) {
      loss->add(measure_range_loss(rows.row(i), values_.row(i), factor.format, true));
    }
  }

  Matrix values(int64_t first, int64_t count) const { return values_.block(0, values_.rows, first, count); }
  const std::optional<ScaledMatrix>& scaled() const { return scaled_; }

  // Returns the factor by which the epilogue multiplies each row, for the block of k that starts at `first`.
  std::vector<double> epilogue_scales(int64_t first, bool unit_scales) const {
    std::vector<double> scales(values_.rows, scaled_ ? scaled_->tensor_scale : 1);
    for (int64_t i = 0; scaled_ && !unit_scales && first < values_.columns && i < values_.rows; ++i) {
      scales[i] = scaled_->scale(i, first / scaled_->block);
    }
    return scales;
  }

 private:
  Matrix values_;
  std::optional<ScaledMatrix> scaled_;
};

}  // namespace

void emulated_gemm(const Arithmetic& arithmetic, const Factor& a, const Factor& b, const Product& c, RangeLoss* loss) {
  const std::optional<Mma> mma =
      arithmetic.unit != nullptr ? std::optional(arithmetic.mma(a.format, b.format)) : std::nullopt;
  const bool unit_scales = mma && mma->scales;
  const ScaledOperand rows(arithmetic, a, a.values, loss);
  const ScaledOperand columns(arithmetic, b, b.values.transposed(), loss);
  const auto multiply = [&](int64_t first, int64_t count, const Product& sums) {
    const Matrix left = rows.values(first, count);
    const Matrix right = columns.values(first, count).transposed();
    if (!mma) return ordered_gemm(arithmetic.reduction(), left, right, sums);
    if (!unit_scales) return mma_gemm(*mma, left, right, sums);
    mma_gemm(*mma, left, right, sums, {rows.scaled()->scale_matrix(), columns.scaled()->scale_matrix().transposed()});
  };

  const int64_t length = a.values.columns;
  const bool scaled = rows.scaled() || columns.scaled();
  if (!scaled && !c.accumulate) return multiply(0, length, c);

  // Block scales that the unit does not apply make the kernel start afresh for each block.
  const bool by_blocks = scaled && !unit_scales && arithmetic.scales.span == Scaling::Span::block;
  const int64_t block_length = by_blocks ? arithmetic.scales.block : std::max<int64_t>(length, 1);
  const bool in_f64 = arithmetic.accumulate == Format::f64;
  const int64_t width = b.values.columns;
  std::vector<double> sums(a.values.rows * width);
  for (int64_t first = 0; first == 0 || first < length; first += block_length) {
    multiply(first, block_length, {sums.data(), width});
    const std::vector<double> row_scales = rows.epilogue_scales(first, unit_scales);
    const std::vector<double> column_scales = columns.epilogue_scales(first, unit_scales);
    const bool adds = c.accumulate || first > 0;
    const auto finish_rows = [&](auto* results, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        for (int64_t j = 0; j < width; ++j) {
          auto& result = results[i * c.row_stride + j];
          const double total = sums[i * width + j] * (row_scales[i] * column_scales[j]) + (adds ? result : 0);
          result = in_f64 ? total : static_cast<float>(total);
        }
      }
    };
    parallel_for(a.values.rows, (1 << 16) / std::max<int64_t>(width, 1), [&](int64_t begin, int64_t end) {
      std::visit([&](auto* results) { finish_rows(results, begin, end); }, c.data);
    });
  }
}

}  // namespace ulpscope
