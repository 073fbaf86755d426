#pragma once

// WGSL's types as they lie in memory (WGSL specification, "Alignment and Size").

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "launch/launch.h"
#include "numeric/format.h"
#include "wgsl/shader.h"

namespace ulpscope::wgsl {

struct Type {
  // A sequence is a vector, a matrix or an array. A handle is a texture or a sampler.
  enum class Kind : uint8_t { scalar, sequence, structure, handle };

  Kind kind = Kind::scalar;
  // A scalar has this format. A bool lies in memory as a u32 does.
  Format format = Format::u32;
  bool is_bool = false;
  bool has_atomics = false;
  // An array whose length is not known counts as one element.
  size_t size = 0;
  size_t alignment = 1;
  // In the specification, a member's @align also aligns its struct. In wgpu 27, which reads these bytes, it only pads
  // it. This is the specification's alignment where that is the larger.
  size_t specified_alignment = 1;
  // If the two alignments give a different offset or size, this is a sentence on how to make them agree.
  std::string disputed_layout;
  // The members of a struct, or the one element of a sequence.
  std::vector<Type> parts;

  // A sequence has a stride and a length. The length is unset for an array that takes it from its buffer, or from an
  // expression that the Resolver cannot evaluate.
  size_t stride = 0;
  std::optional<int64_t> length;
  bool is_runtime_sized = false;
  // An array of fixed length has the expression for it, which is valid at module scope.
  std::string_view length_expression;

  // A member of a struct has this name.
  std::string_view member_name;
  size_t offset = 0;

  // A handle is described by these words, as in texture_storage_2d<rgba32uint, write>.
  std::vector<std::string_view> words;

  // Returns WGSL of type u32 for the fixed length of a sequence, to be evaluated at module scope.
  std::string length_text() const;
};

// Works out types and whole-number constants under the overrides of one pass.
class Resolver {
 public:
  Resolver(const Shader& shader, std::span<const Override> overrides) : shader_(shader), overrides_(overrides) {}

  Type type(Tokens tokens) const;
  // Returns nothing for anything but integer arithmetic on literals and constants.
  std::optional<int64_t> integer(Tokens tokens) const;

 private:
  Type take_type(Cursor& cursor) const;
  Type take_array(Cursor& cursor) const;
  Type take_vector_or_matrix(std::string_view name, Cursor& cursor) const;
  Type structure(const Declaration& declaration) const;
  std::optional<int64_t> take_operand(Cursor& cursor) const;
  std::optional<int64_t> take_operations(Cursor& cursor, int level) const;
  std::optional<int64_t> constant(std::string_view name) const;

  const Shader& shader_;
  std::span<const Override> overrides_;
};

}  // namespace ulpscope::wgsl
