#include "wgsl/portability.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope::wgsl {
namespace {

// The least that a device's limits must be for one pass.
class RequiredLimits {
 public:
  void at_least(WebGpuLimit limit, size_t value) {
    values_[limit] = std::max(values_[limit], static_cast<int64_t>(value));
  }
  void one_more(WebGpuLimit limit) { ++values_[limit]; }
  void aligned(WebGpuLimit limit, size_t offset) {
    if (offset == 0) return;
    int64_t& alignment = values_.try_emplace(limit, INT64_MAX).first->second;
    alignment = std::min(alignment, static_cast<int64_t>(offset & (~offset + 1)));
  }
  const std::map<WebGpuLimit, int64_t>& values() const { return values_; }

 private:
  std::map<WebGpuLimit, int64_t> values_;
};

void add_needs(const Binding& binding, const Launch& launch, RequiredLimits& needs) {
  using enum WebGpuLimit;
  needs.at_least(groups, binding.group + 1);
  needs.at_least(bindings_in_group, binding.number + 1);
  if (binding.sampler) return needs.one_more(samplers);
  if (binding.type.kind == Type::Kind::handle) {
    const Shape& shape = launch.buffers[*binding.buffer].shape;
    needs.at_least(texture_extent, std::max(shape[0], shape[1]));
    return needs.one_more(binding.is_storage_texture() ? storage_textures : sampled_textures);
  }
  const bool is_uniform = binding.variable->space == "uniform";
  const size_t size = binding.buffer ? launch.buffers[*binding.buffer].size_in_bytes() : binding.numbers.size();
  needs.one_more(is_uniform ? uniform_buffers : storage_buffers);
  needs.at_least(buffer_bytes, size);
  // A host need bind no more of a buffer than a uniform takes.
  needs.at_least(is_uniform ? uniform_bytes : storage_bytes, is_uniform ? binding.type.size : size - binding.offset);
  needs.aligned(is_uniform ? uniform_alignment : storage_alignment, binding.offset);
}

RequiredLimits needs_of(const Kernel& kernel, const Launch& launch, const Pass& pass) {
  using enum WebGpuLimit;
  RequiredLimits needs;
  for (const Binding& binding : kernel.bindings()) add_needs(binding, launch, needs);
  needs.at_least(workgroups, std::ranges::max(pass.grid));
  needs.at_least(workgroup_bytes, kernel.workgroup_bytes());
  const Shape& size = kernel.workgroup();
  if (size.empty()) return needs;
  needs.at_least(invocations, element_count(size));
  needs.at_least(workgroup_x, size[0]);
  needs.at_least(workgroup_y, size[1]);
  needs.at_least(workgroup_z, size[2]);
  return needs;
}

}  // namespace

std::vector<std::string> portability_doubts(const Kernel& kernel, const Launch& launch, const Pass& pass) {
  std::vector<std::string> doubts;
  const RequiredLimits needs = needs_of(kernel, launch, pass);
  for (const auto& [which, needed] : needs.values()) {
    const NamedLimit& limit = launch.limits[static_cast<size_t>(which)];
    if (limit.allows(needed)) continue;
    doubts.push_back(
        fmt::format("a browser refuses the pass {0}: it needs {1} = {2}, and the device has {3}. Stay within that, or "
                    "ask for it in "
                    "your host's requiredLimits and put {1} = {2} under [required_limits] in the launch file",
                    quote(pass.name), limit.name, needed, limit.value));
  }
  for (const Binding& binding : kernel.bindings()) {
    const std::string& dispute = binding.type.disputed_layout;
    if (dispute.empty()) continue;
    const std::string text = fmt::format(
        "wgpu 27 and the WGSL specification lay out {} ({}:{}) in different ways, because of a nested @align. {}",
        quote(binding.variable->name), pass.source, binding.variable->line, dispute);
    // There is no telling which of the two layouts a buffer's bytes are meant to have.
    require(!binding.buffer, "{}.", text);
    doubts.push_back(text);
  }
  return doubts;
}

std::vector<std::string> operators_of_builtins(const Shader& shader) {
  constexpr std::pair<std::string_view, std::string_view> kOperators[] = {
      {"acos", "Acos"},   {"acosh", "Acosh"}, {"asin", "Asin"}, {"asinh", "Asinh"}, {"atan", "Atan"}, {"atan2", "Atan"},
      {"atanh", "Atanh"}, {"cos", "Cos"},     {"cosh", "Cosh"}, {"exp", "Exp"},     {"exp2", "Exp"},  {"log", "Log"},
      {"log2", "Log"},    {"pow", "Pow"},     {"sin", "Sin"},   {"sinh", "Sinh"},   {"tan", "Tan"},   {"tanh", "Tanh"}};
  std::vector<std::string> operators;
  for (const auto& [builtin, op] : kOperators) {
    const auto is_call = [&](const Token& name, const Token& next) { return name.is(builtin) && next.is("("); };
    const auto calls = [&](const Declaration& function) {
      return std::ranges::adjacent_find(function.value, is_call) != function.value.end();
    };
    // A function of the shader's own hides the built-in one.
    if (shader.find(builtin) == nullptr && std::ranges::any_of(shader.declarations(), calls))
      operators.emplace_back(op);
  }
  return operators;
}

}  // namespace ulpscope::wgsl
