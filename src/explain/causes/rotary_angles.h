#pragma once

#include <complex>
#include <optional>
#include <vector>

#include "explain/causes/variant.h"

namespace ulpscope {

// The positions and the frequencies behind the tables of a rotary embedding, which an exporter may have folded.
class RotaryAngles {
 public:
  // Empty if the tables are no product of the two.
  static std::optional<RotaryAngles> of(History& history, const Lifted<RotaryParameters>& lifted);

  // In radians for each position, the fastest first.
  const std::vector<double>& frequencies() const { return frequencies_; }
  // One for each row of the tables.
  const std::vector<double>& positions() const { return positions_; }

  // Builds the embedding with another angle for each position and pair.
  ValueId build(Rewrite& rewrite, FunctionRef<double(double position, size_t pair)> angle) const;

 private:
  RotaryAngles(Lifted<RotaryParameters> lifted, Array cos, Array sin)
      : lifted_(std::move(lifted)), cos_(std::move(cos)), sin_(std::move(sin)) {}

  int64_t columns() const { return cos_.shape().back(); }
  int64_t rows() const { return cos_.size() / columns(); }
  bool has_neighbours() const { return lifted_.parameters.tables_interleaved.value_or(false); }
  std::complex<double> turn(int64_t row, int64_t pair) const;
  // Each returns whether the tables agree with what it finds.
  bool read_neighbouring_rows();
  bool read_geometric_series();
  bool find_positions();

  Lifted<RotaryParameters> lifted_;
  Array cos_;
  Array sin_;
  std::vector<double> frequencies_;
  std::vector<double> positions_;
};

}  // namespace ulpscope
