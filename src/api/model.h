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
};

// Whether `text` names a MODEL rather than a SOURCE.
bool names_model(const std::string& text);

std::unique_ptr<Model> load_model(const std::string& text, const std::vector<std::string>& settings = {});

}  // namespace ulpscope
