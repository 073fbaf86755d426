#pragma once

#include <complex>
#include <optional>
#include <vector>

#include "explain/causes/variant.h"

namespace ulpscope {

// The positions and the frequencies behind the tables of a rotary embedding, which an exporter may have folded.
class RotaryAngles {
 public:
  // Returns nothing if the angles of the tables are not a product of positions and frequencies.
  static std::optional<RotaryAngles> of(History& history, const Lifted<RotaryParameters>& lifted);

  // The frequencies are in radians per position, the highest first.
  const std::vector<double>& frequencies() const { return frequencies_; }
  // There is one position for each row of the tables.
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
  // Each of these three returns whether the tables agree with the frequencies and positions that it finds.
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
