#pragma once

#include "graph/array.h"

namespace ulpscope {

// Exporters fold the sines and cosines of rotary and sinusoidal embeddings into constants. The angles were rounded
// before that, and a port that builds its own table rounds them differently: in f32, by 1e-3 at position 8,192.
//
// If the constant is such a table, with a row for each position from 0 on, this is the standard deviation that a
// relative error of `angle_error` in the angles gives each entry, as f32. Otherwise the result is empty.
Array folded_table_sigma(const Array& constant, double angle_error);

// Whether folded_table_sigma has a value for the constant.
bool is_folded_table(const Array& constant);

}  // namespace ulpscope
