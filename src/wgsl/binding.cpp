#include "wgsl/binding.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope::wgsl {
namespace {

bool holds_only_numbers(const PassArgument& argument) {
  return !argument.sampler &&
         std::ranges::none_of(argument.fields, [](const ArgumentField& field) { return field.buffer.has_value(); });
}

// The shader's resources, by group and then by binding.
std::vector<Binding> declared_resources(const Shader& shader, const Resolver& resolver) {
  std::vector<Binding> resources;
  for (const Declaration& variable : shader.declarations()) {
    if (!variable.is_resource()) continue;
    const auto group = resolver.integer(variable.attributes.at("group"));
    const auto number = resolver.integer(variable.attributes.at("binding"));
    require(group && number, "write the @group and the @binding of {} as plain numbers.", quote(variable.name));
    resources.push_back(
        {&variable, resolver.type(variable.type), static_cast<uint32_t>(*group), static_cast<uint32_t>(*number)});
  }
  std::ranges::stable_sort(resources, {}, [](const Binding& each) { return std::pair(each.group, each.number); });
  return resources;
}

std::string names_of(const std::vector<Binding>& resources) {
  std::vector<std::string_view> names(resources.size());
  std::ranges::transform(resources, names.begin(), [](const Binding& each) { return each.variable->name; });
  return names.empty() ? "none" : join(names, ", ");
}

// A kernel's list of scalar arguments becomes a shader's one uniform struct.
std::vector<PassArgument> with_numbers_joined(const std::vector<PassArgument>& arguments) {
  std::vector<PassArgument> joined;
  for (const PassArgument& argument : arguments) {
    if (joined.empty() || !holds_only_numbers(joined.back()) || !holds_only_numbers(argument)) {
      joined.push_back(argument);
    } else {
      joined.back().fields.insert(joined.back().fields.end(), argument.fields.begin(), argument.fields.end());
    }
  }
  return joined;
}

// Gives each positional argument the name of its variable. The arguments stand either for the resources that the entry
// point uses, or for all that are declared.
std::vector<PassArgument> named_arguments(const Pass& pass, const std::vector<Binding>& used,
                                          const std::vector<Binding>& declared) {
  if (!pass.arguments.empty() && !pass.arguments[0].name.empty()) return pass.arguments;
  for (std::vector<PassArgument> arguments : {pass.arguments, with_numbers_joined(pass.arguments)}) {
    const std::vector<Binding>& resources = arguments.size() == used.size() ? used : declared;
    if (arguments.size() != resources.size()) continue;
    for (size_t i = 0; i < arguments.size(); ++i) arguments[i].name = resources[i].variable->name;
    return arguments;
  }
  fail("it has {} args, but {} uses {} bindings, which are in order: {}.", pass.arguments.size(), quote(pass.entry),
       used.size(), names_of(used));
}

struct ScalarSlot {
  size_t offset = 0;
  Format format = Format::u32;
  std::string path;
};

// Stops once there are more than `most`, since a type may be a large array.
void list_scalars(const Type& type, size_t offset, const std::string& path, size_t most,
                  std::vector<ScalarSlot>& scalars) {
  if (type.kind == Type::Kind::scalar) scalars.push_back({offset, type.format, path});
  if (type.kind == Type::Kind::structure) {
    for (const Type& member : type.parts) {
      list_scalars(member, offset + member.offset, fmt::format("{}.{}", path, member.member_name), most, scalars);
    }
  }
  if (type.kind != Type::Kind::sequence) return;
  const auto has_element = [&](int64_t i) {
    return type.length ? i < *type.length && scalars.size() <= most : scalars.size() < most;
  };
  for (int64_t i = 0; has_element(i); ++i) {
    list_scalars(type.parts[0], offset + i * type.stride, fmt::format("{}[{}]", path, i), most, scalars);
  }
}

// An i32 that is not negative has the bits of the u32, and the other way round.
bool has_bits_of(const ArgumentField& field, Format format) {
  const auto is_word = [](Format each) { return each == Format::i32 || each == Format::u32; };
  return field.format == format || (is_word(field.format) && is_word(format) && field.code <= INT32_MAX);
}

std::vector<std::byte> lay_out_numbers(const PassArgument& argument, const Binding& binding) {
  const std::vector<ArgumentField>& fields = argument.fields;
  std::vector<ScalarSlot> scalars;
  list_scalars(binding.type, 0, argument.name, fields.size(), scalars);
  if (scalars.size() > fields.size()) fail("it is given no number for {}.", scalars[fields.size()].path);
  require(scalars.size() == fields.size(), "it holds {} numbers, but is given {}.", scalars.size(), fields.size());
  std::vector<std::byte> bytes(std::max(binding.type.size, scalars.back().offset + bytes_of(scalars.back().format)));
  for (size_t i = 0; i < fields.size(); ++i) {
    require(has_bits_of(fields[i], scalars[i].format), "{} is {}, but is given {}.", scalars[i].path,
            name_of(scalars[i].format), name_of(fields[i].format));
    std::memcpy(&bytes[scalars[i].offset], &fields[i].code, bytes_of(fields[i].format));
  }
  return bytes;
}

void check_texture(const Binding& binding, const LaunchBuffer& buffer) {
  const std::vector<std::string_view>& words = binding.type.words;
  require(buffer.texture != nullptr && binding.offset == 0,
          "it is a texture, so {} needs a key such as texture = \"rgba16float\", and takes no offset.",
          quote(buffer.name));
  const std::string_view needed = binding.is_storage_texture() ? buffer.texture->name : buffer.texture->sampled_as;
  require(words.at(1) == needed, "it is a {} of {}, but the texture {} is {}.", words[0], words[1], quote(buffer.name),
          buffer.texture->name);
}

void check_buffer(const Binding& binding, const LaunchBuffer& buffer) {
  require(buffer.texture == nullptr, "it is a buffer, but {} is a texture.", quote(buffer.name));
  const size_t size = aligned_up(std::max<size_t>(buffer.size_in_bytes(), 1), sizeof(uint32_t));
  require(binding.offset + binding.type.size <= size, "it needs at least {} bytes, but {} has {}.",
          binding.offset + binding.type.size, quote(buffer.name), buffer.size_in_bytes());
}

void bind(const PassArgument& argument, const Launch& launch, Binding& binding) {
  const bool is_handle = binding.type.kind == Type::Kind::handle;
  const std::string_view handle = is_handle ? binding.type.words[0] : "";
  require(!is_handle || handle == "sampler" || handle == "texture_2d" || binding.is_storage_texture(),
          "{} is not supported. Use buffers, samplers, texture_2d and texture_storage_2d.", handle);
  require((handle == "sampler") == argument.sampler.has_value(), "{}",
          argument.sampler ? "it is no sampler." : "it takes a sampler, such as { sampler = \"linear\" }.");
  binding.sampler = argument.sampler;
  if (argument.sampler) return;
  if (holds_only_numbers(argument)) {
    require(!is_handle && binding.variable->access != "read_write", "it takes a name from [buffers], not numbers.");
    binding.numbers = lay_out_numbers(argument, binding);
    return;
  }
  require(argument.fields.size() == 1, "a struct in WGSL cannot point to a buffer.");
  binding.buffer = argument.fields[0].buffer;
  binding.offset = argument.fields[0].code;
  (is_handle ? check_texture : check_buffer)(binding, launch.buffers[*binding.buffer]);
}

}  // namespace

const Declaration& find_entry(const Shader& shader, const Pass& pass) {
  std::vector<std::string> names;
  for (const Declaration& each : shader.declarations()) {
    if (!each.attributes.contains("compute")) continue;
    if (each.name == pass.entry) return each;
    names.push_back(quote(each.name));
  }
  fail("{} has no @compute function {}. It has {}.", pass.source, quote(pass.entry),
       names.empty() ? "none" : join(names, ", "));
}

std::vector<const Declaration*> variables_of(const Shader& shader, const Declaration& entry) {
  std::set<const Declaration*> variables;
  for (const Mention& mention : shader.mentions_from(entry)) {
    if (mention.declaration->keyword == "var") variables.insert(mention.declaration);
  }
  return {variables.begin(), variables.end()};
}

std::vector<Binding> bind_arguments(const Shader& shader, const Pass& pass, const Launch& launch) {
  const std::vector<const Declaration*> variables = variables_of(shader, find_entry(shader, pass));
  const std::vector<Binding> declared = declared_resources(shader, Resolver(shader, pass.overrides));
  std::vector<Binding> used = declared;
  std::erase_if(used, [&](const Binding& each) { return std::ranges::count(variables, each.variable) == 0; });

  const std::vector<PassArgument> arguments = named_arguments(pass, used, declared);
  for (const PassArgument& argument : arguments) {
    const Declaration* variable = shader.find(argument.name);
    require(variable != nullptr && variable->is_resource(), "{} has no binding {}. It has: {}.", pass.source,
            quote(argument.name), names_of(declared));
  }
  for (Binding& binding : used) {
    const Declaration& variable = *binding.variable;
    with_context(fmt::format("{} ({}:{})", quote(variable.name), pass.source, variable.line), [&] {
      const auto argument = std::ranges::find(arguments, variable.name, &PassArgument::name);
      require(argument != arguments.end(), "it is missing from the pass's bindings.");
      bind(*argument, launch, binding);
    });
  }
  return used;
}

}  // namespace ulpscope::wgsl
