#pragma once

#include <string>

#include "models/cnn/network.h"

namespace ulpscope::cnn {

// Reads the training script's checkpoint, the binary weight file, or a bare state dict in any tensor format.
Network read_network(const std::string& path);

}  // namespace ulpscope::cnn
