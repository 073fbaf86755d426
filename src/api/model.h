#pragma once

// The only place that knows every kind of MODEL.

#include <memory>
#include <string>
#include <vector>

#include "api/source.h"
#include "tensor/model.h"

namespace ulpscope {

// A MODEL and its INPUTS, as they are spelled on the command line.
struct ModelRequest {
  std::string model;
  // Each is KEY=VALUE: a parameter of a built-in model.
  std::vector<std::string> settings;
  // A SOURCE that holds inputs under their own names. May be empty.
  Source inputs;
  // Each is NAME=SOURCE.
  std::vector<std::string> named_inputs;
  // If it is set, this is the model, and `model` only its name.
  std::shared_ptr<const Graph> graph;
};

// How the kernels of a launch file are run.
struct LaunchOptions {
  // The device's name, such as "cuda". It is empty for the default.
  std::string device;
  bool captures_mma = false;
};

// Whether `text` names a MODEL rather than a SOURCE.
bool names_model(const std::string& text);
bool names_launch(const std::string& text);

// Throws if an option is set and the request is for another kind of model.
void add_launch_options(const LaunchOptions& options, ModelRequest& request);

std::unique_ptr<Model> load_model(const std::string& text, const std::vector<std::string>& settings = {});
std::unique_ptr<Model> load_model(const ModelRequest& request);

// Lines about what only its kind of model has, such as the opset and the images of a Core ML package.
std::vector<std::string> model_summary(const Model& model);

}  // namespace ulpscope
