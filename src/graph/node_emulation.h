#pragma once

#include <array>
#include <mutex>
#include <optional>

#include "graph/context.h"
#include "numeric/arithmetic.h"
#include "numeric/scaling.h"
#include "tensor/model.h"

namespace ulpscope {

// The products and sums inside one node, in a given Arithmetic. The steps of a composite operator share that
// Arithmetic, and their results are not rounded to the storage format, as in one fused kernel.
class NodeEmulation : public Context {
 public:
  // The overflow and underflow in the operands and the sums are added to `losses`, unless that is null.
  NodeEmulation(const Arithmetic& arithmetic, StageLosses* losses) : arithmetic_(arithmetic), losses_(losses) {}

  std::vector<Array> evaluate(const Node& node, std::span<const Array> inputs) override;
  // Runs a node. `stored` has the formats that its first two operands are already rounded to, where those are known.
  std::vector<Array> evaluate(const Node& node, std::span<const Array> inputs,
                              const std::array<std::optional<Format>, 2>& stored);

  void multiply(const Matrix& a, const Matrix& b, const Product& c) const override;
  double sum(std::span<const double> terms) const override;
  bool may_cut() const override { return !arithmetic_.has_wide_scales(); }

 private:
  struct FactorInfo {
    Format format = Format::f64;
    ValueRange range;
  };

  Array cached(const Array& array, int axis, Format format) const;
  Array prepare_factor(const Array& array, std::optional<Format> stored, FactorInfo& factor) const;
  void watch_sums(std::span<const double> exact, std::span<const double> sums, bool scaled) const;

  const Arithmetic& arithmetic_;
  StageLosses* losses_;
  mutable std::mutex losses_mutex_;
  // These are the factors of the product that is being evaluated.
  std::array<FactorInfo, 2> factors_;
  bool sums_from_bias_ = false;
};

}  // namespace ulpscope
