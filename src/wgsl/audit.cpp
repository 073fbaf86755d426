#include "wgsl/audit.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.h"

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

// Returns what a parameter or a member would hold in the invocation at the opposite end of the workgroup.
std::string mirror_image(const Declaration& input, const std::string& own, const Shape& size) {
  const auto attribute = input.attributes.find("builtin");
  if (attribute == input.attributes.end()) return own;
  const Token& builtin = attribute->second[0];
  if (builtin.is("local_invocation_index")) return fmt::format("{}u - {}", element_count(size) - 1, own);
  if (!builtin.is("local_invocation_id") && !builtin.is("global_invocation_id")) return own;
  return fmt::format("{0} + {1} - 1u - {0} % {1} * 2u", own,
                     fmt::format("vec3u({}, {}, {})", size[0], size[1], size[2]));
}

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
    if (size.empty() || entry.value.empty() || depends_on_order(entry)) return;
    std::string mirrored;
    for (const Declaration& parameter : parameters_of(entry)) {
      const std::string own = fmt::format("ulpscope_own_{}", parameter.name);
      std::string value = mirror_image(parameter, own, size);
      if (const Declaration* structure = shader_.find(text_of(parameter.type));
          structure && structure->keyword == "struct") {
        std::vector<std::string> members;
        members.reserve(structure->members.size());
        for (const Declaration& member : structure->members)
          members.push_back(mirror_image(member, fmt::format("{}.{}", own, member.name), size));
        value = fmt::format("{}({})", structure->name, join(members, ", "));
      }
      if (value == own) continue;
      insert(parameter.name.begin(), "ulpscope_own_");
      mirrored += fmt::format("let {} = {}; ", parameter.name, value);
    }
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
    audit_.source += functions_;
    audit_.source += fmt::format(kAuditFunctions, fmt::arg("binding", log_binding),
                                 fmt::arg("rounds_at", kTrialRoundsAt), fmt::arg("cut_at", kLoopsWereCut));
    return std::move(audit_);
  }

 private:
  // With atomics, subgroups or quads, even a correct shader's results may depend on the order of invocations. Only the
  // language's own functions count, and only in code that the entry point reaches.
  bool depends_on_order(const Declaration& entry) const {
    const auto is_such_call = [&](const Token& token) {
      const std::string_view name = token.text;
      return (name.starts_with("atomic") || name.starts_with("subgroup") || name.starts_with("quad")) &&
             (&token)[1].is("(") && shader_.find(name) == nullptr;
    };
    const auto is_such_function = [&](const Mention& mention) {
      return mention.declaration->keyword == "fn" && std::ranges::any_of(mention.declaration->value, is_such_call);
    };
    // A place in the subgroup has no mirror image.
    const auto is_subgroup_place = [](const Token& token) {
      return token.is("subgroup_invocation_id") || token.is("subgroup_id");
    };
    return std::ranges::any_of(entry.value, is_such_call) ||
           std::ranges::any_of(shader_.mentions_from(entry), is_such_function) ||
           std::ranges::any_of(shader_.tokens(), is_subgroup_place);
  }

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
      if (!type->length || !is_checked) {
        const std::string count = type->is_runtime_sized ? fmt::format("arrayLength(&{})", array) : length_of(*type);
        wrap(index, writes ? "ulpscope_write(u32(" : "ulpscope_read(u32(", count,
             {variable->text, variable->line, writes});
      }
      type = type->parts.data();
    }
  }

  // A local name may hide one in the expression for a length, so a function of its own evaluates it.
  std::string length_of(const Type& array) {
    if (array.length) return array.length_text();
    const std::string name = fmt::format("ulpscope_length{}", audit_.accesses.size());
    functions_ += fmt::format("\nfn {}() -> u32 {{ return {}; }}", name, array.length_text());
    return name + "()";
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
  std::string functions_;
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
