#pragma once

#include <string>
#include <vector>

#include "api/model.h"
#include "verdict/report.h"

namespace ulpscope {

struct ExportRequest {
  // cnn-v2:CHECKPOINT or a bare CHECKPOINT, with its settings. Inputs are for verify_export.
  ModelRequest model;
  std::string folder;
  bool uses_storage_buffer = false;
  bool is_compatible = false;
};

struct Exported {
  // The launch file comes last.
  std::vector<std::string> files;
  std::vector<std::string> notes;
};

// Writes nothing unless the whole checkpoint can be exported.
Exported export_wgsl(const ExportRequest& request);

// Runs the shaders, and checks them against the model: on the request's inputs, or else on a picture of our own.
Report verify_export(const ExportRequest& request, const Exported& exported, const LaunchOptions& options);

}  // namespace ulpscope
