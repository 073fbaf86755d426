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
  // The layers read the binary weight file, in place of literals.
  bool reads_weight_file = false;
  // Upstream's six decimals and order of summation.
  bool is_compatible = false;
};

struct ExportedFile {
  // Relative to the output folder.
  std::string path;
  std::string contents;
};

// The launch file comes last.
std::vector<ExportedFile> exported_files(const Export& source);

std::string layer_shader_path(size_t layer);
std::string layer_shader(const Export& source, size_t layer);
std::string static_features_shader(const Parameters& parameters);

}  // namespace ulpscope::cnn
