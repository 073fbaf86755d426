#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "numeric/gemm.h"
#include "numeric/mma/units.h"
#include "tensor/model.h"
#include "tensor/trace.h"

namespace ulpscope {

// D = A B + C over as much of the summed axis as one instruction takes, for any number of rows and columns.
struct MmaStep {
  // The stage that it works towards.
  size_t stage = 0;
  Matrix a;
  Matrix b;
  Matrix c;
  Matrix d;
};

using MmaStepSink = FunctionRef<void(const MmaStep&)>;

// A model of one kernel that fixes every rounding and the order of every sum. A port either has its bits or differs, so
// `check` needs no limits for it.
class ExactModel : public Model {
 public:
  // A variant is this model with one parameter changed.
  struct Variant {
    // As in Finding.
    std::string kind;
    // Such as "unit=ada".
    std::string setting;
    std::unique_ptr<ExactModel> model;
  };

  void run(std::span<const Tensor> inputs, const Precision& precision, StageSink& sink) const final;
  // With `steps`, the products go there, whether or not their stages are wanted.
  virtual void run_exactly(std::span<const Tensor> inputs, StageSink& sink, const MmaStepSink* steps) const = 0;

  virtual const MatrixUnit& unit() const = 0;
  // Whether the steps are those of all the work. Where that is too much, they are those behind the inner stages.
  virtual bool steps_are_complete(std::span<const Tensor> inputs) const = 0;
  // Whether MmaSteps work towards the stage.
  virtual bool is_product(size_t stage) const = 0;
  // Whether the stage only says which part of the work is shown, so that a port's own value is followed and not judged.
  virtual bool is_selection(size_t stage) const = 0;
  // Returns the variants that could explain a difference at the stage, and are quick enough to try.
  virtual std::vector<Variant> variants(std::span<const Tensor> inputs, size_t stage) const = 0;
  // Where the kernel computes an element, such as "channel 5 of token 27 in block 0:1". Empty if its index says it all.
  virtual std::string place_of(std::span<const Tensor> inputs, size_t stage, int64_t element) const = 0;
  // Opens a port's dump: any SOURCE, or what only this model can read.
  virtual Trace read_dump(const std::string& source, std::span<const Tensor> inputs) const = 0;
};

// Throws for any other precision, since an exact model cannot honour it.
void require_declared(const Precision& precision);

// Kernels keep narrow floats in integer types, and so do their dumps. If the two formats are 8 or 16 bits wide alike
// and one is an integer, this is the tensor's bytes as codes of `format`; otherwise it is `tensor`.
Tensor as_codes_of(Format format, const Tensor& tensor);

}  // namespace ulpscope
