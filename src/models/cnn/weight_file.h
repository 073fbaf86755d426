#pragma once

// Upstream's binary weight file: a header, a record for each layer, and then the f16 weights. docs/cnn-v2.md has the
// fields.

#include <cstdint>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "models/cnn/network.h"

namespace ulpscope::cnn {

inline constexpr std::string_view kWeightFileMagic = "CNN2";

Network read_weight_file(const Bytes& contents);

// In version 2.
std::string weight_file_contents(const Network& network);

// Where a layer's weights start in those contents, in bytes. For the layer after the last, where the file ends.
int64_t weight_file_offset(const Network& network, size_t layer);

}  // namespace ulpscope::cnn
