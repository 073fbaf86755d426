#pragma once

// WebGPU lets three things go wrong in silence. An access outside an array or a texture is sent somewhere inside, or
// dropped, as the driver pleases. And Mesa's lavapipe has one budget of 65,535 iterations for all the loops of an
// invocation, after which each loop runs once. An audited copy of a shader reports both. It also numbers the
// invocations of each workgroup backwards, which changes nothing unless they are in a race.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/shape.h"
#include "wgsl/shader.h"
#include "wgsl/types.h"

namespace ulpscope::wgsl {

// A place in the source that indexes a variable.
struct AuditedAccess {
  std::string_view variable;
  int line = 0;
  bool writes = false;
};

// The audited copy writes a log, which is an array of u32. It starts as zeros, except for kTrialRounds at the index
// kTrialRoundsAt.
inline constexpr size_t kLoopsWereCut = 0;
inline constexpr size_t kTrialRoundsAt = 1;
inline constexpr uint32_t kTrialRounds = 2;
// From this index on, the log has a word for each access: the largest index that was out of bounds, or 0.
inline constexpr size_t kFirstAccess = 2;

struct Audit {
  // The audited shader. It sends an access out of bounds to an element that is not the last, so a result that depends
  // on the driver's choice changes.
  std::string source;
  std::vector<AuditedAccess> accesses;
};

// `log_binding` is free in group 0. `workgroup` has three extents, or none if they are not known.
Audit audited_copy(const Shader& shader, const Declaration& entry, const Resolver& resolver, const Shape& workgroup,
                   uint32_t log_binding);

}  // namespace ulpscope::wgsl
