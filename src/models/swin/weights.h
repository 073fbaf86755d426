#pragma once

#include <cstdint>

#include "base/bytes.h"
#include "models/swin/layer.h"
#include "models/swin/tile.h"

namespace ulpscope::swin {

// A layer's weights, in natural order. The heads, and the chunks of the MLP, lie side by side in one matrix. Vectors
// are single rows.
struct Weights {
  Tile we, be;  // Patch expand.
  Tile g1;
  Tile wq, wv;
  // A row for each head, which holds its table of [query, key].
  Tile relative_bias;
  Tile wo, bo;
  Tile g2;
  Tile w1, b1, w2, b2;
  Tile wm, bm;  // Patch merge.
};

int64_t weight_bytes(const Layer& layer);

// `buffer` has weight_bytes(layer) bytes.
Weights unpack_weights(const Layer& layer, const Bytes& buffer);

}  // namespace ulpscope::swin
