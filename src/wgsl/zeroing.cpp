#include "wgsl/zeroing.h"

#include <fmt/core.h>

#include <optional>

#include "wgsl/binding.h"

namespace ulpscope::wgsl {
namespace {

// Statements that clear `place`. If it is a sequence, they take its elements from `first` on, in steps.
std::string clearing(const std::string& place, const Type& type, std::string_view first = "0u", int64_t step = 1) {
  if (type.kind == Type::Kind::scalar) {
    if (type.has_atomics) return fmt::format("atomicStore(&{}, 0); ", place);
    return fmt::format("{} = {}; ", place, type.is_bool ? "false" : "0");
  }
  if (type.kind == Type::Kind::sequence) {
    // A nested element has a longer expression, so no two nested loops share the name of their index.
    const std::string index = fmt::format("ulpscope_i{}", place.size());
    return fmt::format("for (var {0} = {1}; {0} < {2}; {0} += {3}u) {{ {4}}} ", index, first, type.length_text(), step,
                       clearing(fmt::format("{}[{}]", place, index), type.parts[0]));
  }
  std::string all;
  for (const Type& member : type.parts) all += clearing(fmt::format("{}.{}", place, member.member_name), member);
  return all;
}

bool is_invocation_index(const Declaration& parameter) {
  const auto builtin = parameter.attributes.find("builtin");
  return builtin != parameter.attributes.end() && builtin->second[0].is("local_invocation_index");
}

// Returns the expression by which the entry point's body can name its local_invocation_index, if it takes that.
std::optional<std::string> invocation_index(const Shader& shader, const Declaration& entry) {
  for (const Declaration& parameter : parameters_of(entry)) {
    if (is_invocation_index(parameter)) return std::string(parameter.name);
    const Declaration* structure = shader.find(text_of(parameter.type));
    for (size_t i = 0; structure != nullptr && i < structure->members.size(); ++i) {
      const Declaration& member = structure->members[i];
      if (is_invocation_index(member)) return fmt::format("{}.{}", parameter.name, member.name);
    }
  }
  return std::nullopt;
}

}  // namespace

std::string with_zeroed_workgroup(const Shader& shader, const Declaration& entry, const Resolver& resolver,
                                  const Shape& workgroup) {
  const std::optional<std::string> own_index = invocation_index(shader, entry);
  const std::string index = own_index.value_or("ulpscope_index");
  std::string statements;
  for (const Declaration* variable : variables_of(shader, entry)) {
    if (variable->space != "workgroup") continue;
    const std::string name(variable->name);
    const Type type = resolver.type(variable->type);
    statements += type.kind == Type::Kind::sequence && !workgroup.empty()
                      ? clearing(name, type, "ulpscope_index", element_count(workgroup))
                      : fmt::format("if ulpscope_index == 0u {{ {}}} ", clearing(name, type));
  }
  std::string source(shader.source());
  if (statements.empty()) return source;

  const auto offset_of = [&](std::string_view part) { return part.data() - shader.source().data(); };
  source.insert(offset_of(entry.value.front().text), fmt::format("ulpscope_clear({}); workgroupBarrier(); ", index));
  if (!own_index) {
    source.insert(source.find('(', offset_of(entry.name)) + 1,
                  "@builtin(local_invocation_index) ulpscope_index: u32, ");
  }
  // The statements go in a function of their own, where no parameter of the entry point can hide a variable.
  return fmt::format("{}\nfn ulpscope_clear(ulpscope_index: u32) {{ {}}}\n", source, statements);
}

}  // namespace ulpscope::wgsl
