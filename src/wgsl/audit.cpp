#include "wgsl/audit.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

namespace ulpscope::wgsl {
namespace {

// An invocation remembers its last stray read and write without a branch, and logs them as it leaves. The trial loop
// comes last: if the budget of iterations is spent, it stops short. Its count is loaded, so that it cannot be unrolled.
constexpr std::string_view kAuditFunctions = R"(
@group(0) @binding({binding}) var<storage, read_write> ulpscope_log: array<atomic<u32>>;
var<private> ulpscope_stray_read: vec2u;
var<private> ulpscope_stray_write: vec2u;

fn ulpscope_inside(index: u32, count: u32) -> u32 {{
  return select(select(0u, index - count, index - count < count), index, index < count);
}}
fn ulpscope_read(index: u32, count: u32, access: u32) -> u32 {{
  ulpscope_stray_read = select(vec2u(access, index), ulpscope_stray_read, index < count);
  return ulpscope_inside(index, count);
}}
fn ulpscope_write(index: u32, count: u32, access: u32) -> u32 {{
  ulpscope_stray_write = select(vec2u(access, index), ulpscope_stray_write, index < count);
  return ulpscope_inside(index, count);
}}
fn ulpscope_texel(at: vec2u, size: vec2u, access: u32) -> vec2u {{
  return vec2u(ulpscope_read(at.x, size.x, access), ulpscope_read(at.y, size.y, access));
}}
fn ulpscope_leave() {{
  if ulpscope_stray_read.x != 0u {{ atomicMax(&ulpscope_log[ulpscope_stray_read.x], ulpscope_stray_read.y); }}
  if ulpscope_stray_write.x != 0u {{ atomicMax(&ulpscope_log[ulpscope_stray_write.x], ulpscope_stray_write.y); }}
  let wanted = atomicLoad(&ulpscope_log[{rounds_at}]);
  var rounds = 0u;
  while rounds < wanted {{ rounds++; }}
  if rounds != wanted {{ atomicStore(&ulpscope_log[{cut_at}], 1u); }}
}}
)";

class Auditor {
 public:
  Auditor(const Shader& shader, const Resolver& resolver) : shader_(shader), resolver_(resolver) {}

  void guard(const Mention& mention) {
    const Declaration& variable = *mention.declaration;
    if (variable.keyword != "var" || variable.type.empty()) return;
    const Type type = resolver_.type(variable.type);
    if (type.kind != Type::Kind::handle) return guard_indices(mention.token, type);
    if (is_first_argument(mention.token, "textureLoad")) guard_texel(mention.token);
  }

  // Each parameter that places the invocation gets another name, and its own name goes to the mirror image.
  void reverse_invocations(const Declaration& entry, const Shape& size) {
    // With atomics, subgroups or quads, even a correct shader's results may depend on the order of invocations.
    const auto uses = [&](std::string_view word) { return shader_.source().find(word) != std::string_view::npos; };
    if (size.empty() || entry.value.empty() || uses("atomic") || uses("subgroup") || uses("quad")) return;
    const std::string extents = fmt::format("vec3u({}, {}, {})", size[0], size[1], size[2]);
    std::vector<std::string_view> names;
    std::string mirrored;
    for (const Declaration& parameter : parameters_of(entry)) {
      // Built-in values inside a struct parameter are not mirrored, so then no parameter is.
      if (!parameter.attributes.contains("builtin")) return;
      const Token& builtin = parameter.attributes.at("builtin")[0];
      const std::string_view name = parameter.name;
      if (builtin.is("local_invocation_index")) {
        mirrored += fmt::format("let {0} = {1}u - ulpscope_own_{0}; ", name, element_count(size) - 1);
      } else if (builtin.is("local_invocation_id") || builtin.is("global_invocation_id")) {
        mirrored += fmt::format("let {0} = ulpscope_own_{0} + {1} - 1u - ulpscope_own_{0} % {1} * 2u; ", name, extents);
      } else {
        continue;
      }
      names.push_back(name);
    }
    for (const std::string_view name : names) insert(name.begin(), "ulpscope_own_");
    insert(entry.value.front().text.begin(), mirrored);
  }

  void log_on_leaving(const Declaration& entry) {
    if (entry.value.empty()) return;
    for (const Token& token : entry.value) {
      if (token.is("return")) insert(token.text.begin(), "ulpscope_leave(); ");
    }
    insert(entry.value.back().text.end(), " ulpscope_leave();");
  }

  Audit finish(uint32_t log_binding) && {
    const char* copied = shader_.source().begin();
    for (const auto& [at, text] : insertions_) audit_.source.append(std::exchange(copied, at), at).append(text);
    audit_.source.append(copied, shader_.source().end());
    audit_.source += fmt::format(kAuditFunctions, fmt::arg("binding", log_binding),
                                 fmt::arg("rounds_at", kTrialRoundsAt), fmt::arg("cut_at", kLoopsWereCut));
    return std::move(audit_);
  }

 private:
  // A function's head lies before each mention, so there are always tokens to look back at.
  static bool is_first_argument(const Token* token, std::string_view function) {
    return token[-1].is("(") && token[-2].text.starts_with(function);
  }

  bool is_written(const Token* variable) const {
    if (variable[-1].is("&")) {
      return is_first_argument(variable - 1, "atomic") && !is_first_argument(variable - 1, "atomicLoad");
    }
    Cursor cursor(shader_.tokens_from(variable + 1));
    while (cursor.peek().is("[") || cursor.take_if(".")) {
      if (cursor.peek().is("[")) {
        cursor.take_bracketed();
      } else {
        cursor.take();
      }
    }
    const std::string_view next = text_of(cursor.rest());
    constexpr std::string_view kAssignments[] = {
        "=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", "++", "--"};
    return !next.starts_with("==") &&
           std::ranges::any_of(kAssignments, [&](std::string_view mark) { return next.starts_with(mark); });
  }

  // Follows a chain such as tile[y][x] or matrix.values[i].
  void guard_indices(const Token* variable, const Type& whole) {
    const bool writes = is_written(variable);
    Cursor cursor(shader_.tokens_from(variable + 1));
    for (const Type* type = &whole; !type->parts.empty();) {
      if (type->kind == Type::Kind::structure && cursor.take_if(".")) {
        const auto member = std::ranges::find(type->parts, cursor.take().text, &Type::member_name);
        if (member == type->parts.end()) return;
        type = &*member;
        continue;
      }
      if (!cursor.peek().is("[")) return;
      const std::string_view array = text_of({variable, &cursor.peek()});
      const Tokens index = cursor.take_bracketed();
      // The compiler has checked a literal index against a fixed length.
      const bool is_checked = index.size() == 1 && index[0].is_number();
      if (type->is_runtime_sized || (type->length && !is_checked)) {
        const std::string count =
            type->length ? fmt::format("{}u", *type->length) : fmt::format("arrayLength(&{})", array);
        wrap(index, writes ? "ulpscope_write(u32(" : "ulpscope_read(u32(", count,
             {variable->text, variable->line, writes});
      }
      type = type->parts.data();
    }
  }

  // A store outside a texture needs no guard: the specification has it dropped.
  void guard_texel(const Token* texture) {
    Cursor cursor(shader_.tokens_from(texture + 2));
    wrap(cursor.take_until(",)"), "ulpscope_texel(vec2u(", fmt::format("textureDimensions({})", texture->text),
         {texture->text, texture->line});
  }

  void wrap(Tokens index, std::string opening, const std::string& bound, AuditedAccess access) {
    insert(index.front().text.begin(), std::move(opening));
    insert(index.back().text.end(), fmt::format("), {}, {}u)", bound, kFirstAccess + audit_.accesses.size()));
    audit_.accesses.push_back(access);
  }

  void insert(const char* at, std::string text) { insertions_.emplace(at, std::move(text)); }

  const Shader& shader_;
  const Resolver& resolver_;
  std::multimap<const char*, std::string> insertions_;
  Audit audit_;
};

}  // namespace

Audit audited_copy(const Shader& shader, const Declaration& entry, const Resolver& resolver, const Shape& workgroup,
                   uint32_t log_binding) {
  Auditor auditor(shader, resolver);
  auditor.reverse_invocations(entry, workgroup);
  for (const Mention& mention : shader.mentions_from(entry)) auditor.guard(mention);
  auditor.log_on_leaving(entry);
  return std::move(auditor).finish(log_binding);
}

}  // namespace ulpscope::wgsl
