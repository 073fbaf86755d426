#pragma once

// What a thread block of the kernel computes. Each function takes the rows of any number of blocks, one block after
// the other. docs/swin-fp8.md has the same formulas in words.

#include <cstdint>

#include "models/swin/layer.h"
#include "models/swin/stages.h"
#include "models/swin/tile.h"
#include "models/swin/weights.h"
#include "numeric/mma/units.h"
#include "numeric/reduction_order.h"

namespace ulpscope::swin {

// The kernel's approximation in place of exp. It is about exp(0.353 s) / 8, and ranges from 2^-14 to 256.
Tile exponential(const Tile& scores);
// The kernel's polynomial GELU, which is within 0.046 of the erf form.
Tile gelu(const Tile& z);
// The patch merge clamps its results to this magnitude.
inline constexpr double kMergeLimit = 6.28125;

// The kernel's two instructions, m16n8k32 and m16n8k16.
inline constexpr MmaFormats kFp8Formats = {.a = Format::e4m3, .b = Format::e4m3, .result = Format::f16};
inline constexpr MmaFormats kF16Formats = {.a = Format::f16, .b = Format::f16, .result = Format::f16};

// The weights, instructions and reduction trees that all the blocks of a layer share.
struct LayerKernel {
  // Throws if the unit has no fp8 with f16 results.
  LayerKernel(const Layer& sizes, Weights unpacked, const MatrixUnit& unit);

  Layer layer;
  Weights weights;
  Mma fp8_mma;
  Mma f16_mma;
  ReductionOrder sum1;
  ReductionOrder sum2;
  ReductionOrder softmax_sum;
  Tabulated exponential{[](const Tile& scores) { return swin::exponential(scores); }};
  Tabulated quantised_gelu{[](const Tile& z) { return q(gelu(z)); }};
};

// Sees each stage and product of a block, and may replace them. The base class changes nothing.
class BlockProbe {
 public:
  virtual ~BlockProbe() = default;

  // Returns the value to go on with.
  virtual Tile pass(Stage /*stage*/, const Tile& value) { return value; }
  // Does a part of the product behind a stage.
  virtual void multiply(Stage /*stage*/, const Mma& mma, const Matrix& a, const Matrix& b, const Product& d) {
    multiply_add(mma, a, b, d);
  }
};

class ThreadBlock {
 public:
  ThreadBlock(const LayerKernel& kernel, BlockProbe& probe) : kernel_(kernel), w_(kernel.weights), probe_(probe) {}

  // Computes a decoder's x0 from its half-resolution cells and the tokens of `skip`.
  Tile expand(const Tile& cells, const Tile& skip) const;
  // Computes the stages from x0 to `out`.
  Tile transform(const Tile& tokens) const;
  // Computes the stages from `out` to merge_acc.
  Tile merge(const Tile& out) const;

 private:
  Tile attend(const Tile& queries, const Tile& values) const;
  Tile mm(Stage stage, const Tile& a, const Tile& b, const Tile& start) const;
  Tile show(Stage stage, const Tile& value) const { return probe_.pass(stage, value); }

  const LayerKernel& kernel_;
  const Weights& w_;
  BlockProbe& probe_;
};

}  // namespace ulpscope::swin
