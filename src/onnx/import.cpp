#include "onnx/import.h"

#include "base/error.h"

namespace ulpscope {

Graph import_onnx(const std::string& path) { fail("{}: this build cannot read ONNX models.", path); }

}  // namespace ulpscope
