#pragma once

#include <string>

#include "models/cnn/network.h"

namespace ulpscope::cnn {

// From what the training script saves, from the binary weight file, or from a bare state dict in any tensor format.
Network read_network(const std::string& path);

}  // namespace ulpscope::cnn
