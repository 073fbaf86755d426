#pragma once

#include <cstdint>
#include <string_view>

#include "verdict/evidence.h"

namespace ulpscope {

// The verdicts are ordered from best to worst.
enum class Verdict : uint8_t { identical, rounding, within_tolerance, undecided, differs };

std::string_view name_of(Verdict verdict);
inline bool passes(Verdict verdict) { return verdict < Verdict::undecided; }

// The only source of a Verdict. More error or more doubt never improves it, and the order of the evidence does not
// matter.
Verdict decide(const Evidence& evidence);

// Adds the evidence of another stage or another case. The verdict on the pool is the worse of the two.
void pool(Evidence& all, const Evidence& more);

// Whether the errors are larger than the expected ones allow.
bool exceeds_limits(const SizeTest& size);
// Whether the measured error is more than any pass may have, even if rounding can account for it.
bool exceeds_ceiling(const SizeTest& size);
// Whether a gross fault could hide in the stage's rounding.
bool is_too_weak(const SizeTest& size);
// Returns the bound of a pass, as a fraction of the signal: an added error of this size, spread over the tensor, could
// not pass. The bound is never below the measured error.
double ruled_out(const SizeTest& size);

}  // namespace ulpscope
