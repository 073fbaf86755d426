#pragma once

#include <cstdint>
#include <string_view>

#include "verdict/evidence.h"

namespace ulpscope {

// From best to worst.
enum class Verdict : uint8_t { identical, rounding, within_tolerance, undecided, differs };

std::string_view name_of(Verdict verdict);
inline bool passes(Verdict verdict) { return verdict < Verdict::undecided; }

// The only source of a Verdict. More error or more doubt never improves it, and the order of the evidence is of no
// account.
Verdict decide(const Evidence& evidence);

// Adds the evidence of another stage or another case. The verdict on the pool is the worse of the two.
void pool(Evidence& all, const Evidence& more);

// Whether the errors are larger than the expected ones allow.
bool exceeds_limits(const SizeTest& size);
// Whether the measured error is more than any pass may have, even if rounding can account for it.
bool exceeds_ceiling(const SizeTest& size);
// Whether a gross fault could hide in the stage's rounding.
bool is_too_weak(const SizeTest& size);
// The share of the signal that an added error, spread over the tensor, could not reach and still pass. It is never
// below the measured error.
double ruled_out(const SizeTest& size);

}  // namespace ulpscope
