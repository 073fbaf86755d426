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

// One step D = A B + C of a matrix unit. It covers as much of the summed axis as one instruction takes, for any number
// of rows and columns.
struct MmaStep {
  // The stage whose value this step contributes to.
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
    // The kind of the change, with the same meaning as in a Finding.
    std::string kind;
    // The changed parameter, such as "unit=ada".
    std::string setting;
    std::unique_ptr<ExactModel> model;
  };

  void run(std::span<const Tensor> inputs, const Precision& precision, StageSink& sink) const final;
  // If `steps` is not null, it receives the steps of the matrix products, whether or not their stages are wanted.
  virtual void run_exactly(std::span<const Tensor> inputs, StageSink& sink, const MmaStepSink* steps) const = 0;

  virtual const MatrixUnit& unit() const = 0;
  // Whether run_exactly reports the steps of the whole computation. Where those would be too many, it reports only the
  // steps that lead to the inner stages.
  virtual bool steps_are_complete(std::span<const Tensor> inputs) const = 0;
  // Whether any MmaSteps contribute to the stage.
  virtual bool is_product(size_t stage) const = 0;
  // Whether the stage only selects which part of the computation is shown. A port's value for such a stage is followed,
  // and is not judged.
  virtual bool is_selection(size_t stage) const = 0;
  // Returns the variants that could explain a difference at the stage, and are quick enough to try.
  virtual std::vector<Variant> variants(std::span<const Tensor> inputs, size_t stage) const = 0;
  // Returns where the kernel computes an element, such as "channel 5 of token 27 in block 0:1". The text is empty if
  // the element's index is enough to locate it.
  virtual std::string place_of(std::span<const Tensor> inputs, size_t stage, int64_t element) const = 0;
  // Opens a port's dump, which may be any SOURCE, or a file in a format that only this model can read.
  virtual Trace read_dump(const std::string& source, std::span<const Tensor> inputs) const = 0;
};

// Throws unless the precision is the one that the model declares, since an exact model cannot honour any other.
void require_declared(const Precision& precision);

// Kernels keep narrow floats in integer types, and so do their dumps. If `format` and the tensor's format have the same
// width, of at most 16 bits, and are not both floating-point, returns the tensor's bytes as codes of `format`.
// Otherwise returns `tensor`.
Tensor as_codes_of(Format format, const Tensor& tensor);

}  // namespace ulpscope
