#pragma once

// Matches the arguments of a pass to the variables of its shader.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "launch/launch.h"
#include "wgsl/shader.h"
#include "wgsl/types.h"

namespace ulpscope::wgsl {

struct Binding {
  const Declaration* variable = nullptr;
  Type type;
  uint32_t group = 0;
  uint32_t number = 0;

  // The variable is given a buffer from an offset in bytes, or a sampler, or else the bytes of some numbers.
  std::optional<size_t> buffer;
  size_t offset = 0;
  std::optional<TextureSampler> sampler;
  std::vector<std::byte> numbers;

  bool has_atomics() const { return type.has_atomics; }
  bool is_storage_texture() const { return !type.words.empty() && type.words[0] == "texture_storage_2d"; }
};

// Throws unless the pass names a compute entry point.
const Declaration& find_entry(const Shader& shader, const Pass& pass);

// The variables at module scope that the entry point uses, in the order of the source.
std::vector<const Declaration*> variables_of(const Shader& shader, const Declaration& entry);

// Returns a Binding for each resource that the entry point uses. Throws where an argument does not fit its variable.
std::vector<Binding> bind_arguments(const Shader& shader, const Pass& pass, const Launch& launch);

}  // namespace ulpscope::wgsl
