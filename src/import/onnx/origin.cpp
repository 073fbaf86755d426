#include "import/onnx/origin.h"

#include <algorithm>
#include <string>

#include "base/error.h"
#include "import/onnx/fields.h"
#include "io/onnx_tensor.h"

namespace ulpscope::onnx {
namespace {

constexpr size_t kNone = std::string_view::npos;

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; end != kNone; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    parts.push_back(text.substr(0, end));
  }
  return parts;
}

std::string_view leading_digits(std::string_view text) { return text.substr(0, text.find_first_not_of("0123456789")); }

bool is_number(std::string_view text) { return !text.empty() && leading_digits(text) == text; }

// Returns the innermost module of a list such as "['', 'encoder', 'encoder.layer.0', 'linear']", which has the
// enclosing modules and then the traced operation.
std::string module_in_scopes(std::string_view list) {
  const auto parts = split(list, '\'');
  return parts.size() < 5 ? "" : std::string(parts[parts.size() - 4]);
}

// Returns "/encoder/layer.0" for "/encoder/layer.0/MatMul".
std::string_view scope_of(std::string_view name) {
  return name.starts_with('/') ? name.substr(0, name.rfind('/')) : "";
}

// Returns an empty string for a frame inside PyTorch, since it is the user's line that helps.
std::string source_line(std::string_view file, std::string_view number) {
  std::string path(file);
  std::ranges::replace(path, '\\', '/');
  if (number.empty() || path.find("/torch/") != kNone || !path.ends_with(".py")) return "";
  return fmt::format("{}:{}", path.substr(path.rfind('/') + 1), number);
}

// Reads frames of the form `File "model.py", line 88, in forward`, innermost last.
std::string line_in_traceback(std::string_view trace) {
  constexpr std::string_view kLine = ", line ";
  std::string innermost;
  for (const std::string_view frame : split(trace, '\n')) {
    const auto parts = split(frame, '"');
    if (parts.size() < 3 || !parts[0].ends_with("File ") || !parts[2].starts_with(kLine)) continue;
    const std::string line = source_line(parts[1], leading_digits(parts[2].substr(kLine.size())));
    if (!line.empty()) innermost = line;
  }
  return innermost;
}

// Reads frames of the form `model.py(88): forward`, innermost first.
std::string line_in_doc_string(std::string_view trace) {
  for (const std::string_view frame : split(trace, '\n')) {
    const size_t open = frame.rfind('(', frame.find("): "));
    if (open == kNone) continue;
    std::string line = source_line(frame.substr(0, open), leading_digits(frame.substr(open + 1)));
    if (!line.empty()) return line;
  }
  return "";
}

}  // namespace

void OriginReader::announce(const Message& node) { scopes_.insert(scope_of(node.text(NodeField::name))); }

std::string OriginReader::module_in_name(std::string_view name) const {
  std::string_view scope = scope_of(name);
  // The second call of "norm" is "norm_1". But GPT-2 really has an "ln_1", so the first call has to be there too.
  const size_t mark = scope.rfind('_');
  if (mark != kNone && is_number(scope.substr(mark + 1)) && scopes_.contains(scope.substr(0, mark))) {
    scope = scope.substr(0, mark);
  }
  std::string module;
  std::string_view parent;
  for (const std::string_view part : split(scope, '/')) {
    // A numbered child repeats the name of its container, as in "/mlp/mlp.0".
    if (!parent.empty() && part.starts_with(fmt::format("{}.", parent))) {
      module += part.substr(parent.size());
    } else {
      module += fmt::format("{}{}", module.empty() ? "" : ".", part);
    }
    parent = part;
  }
  return module;
}

Origin OriginReader::read(const Message& node) const {
  const auto module = onnx_property(node, NodeField::metadata_props, kModuleProperty);
  const auto line = onnx_property(node, NodeField::metadata_props, kLineProperty);
  if (module || line) return {std::string(module.value_or("")), std::string(line.value_or(""))};
  const auto scopes = onnx_property(node, NodeField::metadata_props, "pkg.torch.onnx.name_scopes");
  const auto trace = onnx_property(node, NodeField::metadata_props, "pkg.torch.onnx.stack_trace");
  return {.module = scopes ? module_in_scopes(*scopes) : module_in_name(node.text(NodeField::name)),
          .line = trace ? line_in_traceback(*trace) : line_in_doc_string(node.text(NodeField::doc_string))};
}

std::vector<std::string> listed_modules(std::string_view lines) {
  const std::vector<std::string_view> modules = split(lines, '\n');
  return {modules.begin(), modules.end()};
}

}  // namespace ulpscope::onnx
