#pragma once

// CNN v2 as WGSL, for a host that was written for upstream's shaders. See docs/cnn-v2.md.

#include <cstddef>
#include <string>
#include <vector>

#include "models/cnn/network.h"
#include "models/cnn/parameters.h"

namespace ulpscope::cnn {

struct Export {
  Network network;
  Parameters parameters;
  // Whether the layers read their weights from the binary weight file, in place of literals.
  bool reads_weight_file = false;
  // Whether to follow upstream in rounding the weights to six decimals, and in the order of summation.
  bool is_compatible = false;
};

struct ExportedFile {
  // The path is relative to the output folder.
  std::string path;
  std::string contents;
};

// The launch file comes last.
std::vector<ExportedFile> exported_files(const Export& source);

std::string layer_shader_path(size_t layer);
std::string layer_shader(const Export& source, size_t layer);
std::string static_features_shader(const Parameters& parameters);

}  // namespace ulpscope::cnn
