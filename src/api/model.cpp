#include "api/model.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "graph/graph_model.h"
#include "onnx/import.h"

namespace ulpscope {

bool names_model(const std::string& text) {
  std::string extension = text.substr(std::min(text.rfind('.'), text.size()));
  std::ranges::transform(extension, extension.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return extension == ".onnx";
}

std::unique_ptr<Model> load_model(const std::string& text, const std::vector<std::string>& settings) {
  require(names_model(text), "{}: a model is an .onnx file. To compare two sets of tensors, use `ulpscope diff`.",
          text);
  require(settings.empty(), "{}: an ONNX model has no parameters to --set.", text);
  return std::make_unique<GraphModel>(import_onnx(text));
}

}  // namespace ulpscope
