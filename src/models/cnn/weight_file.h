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

// Returns the network as a weight file of version 2.
std::string weight_file_contents(const Network& network);

}  // namespace ulpscope::cnn
