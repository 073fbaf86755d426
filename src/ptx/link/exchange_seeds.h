#pragma once

#include "ptx/program/program.h"

namespace ulpscope::ptx {

// A loop of atom.cas takes its first guess from a plain load, which other threads' exchanges may overtake at no harm.
// Sets Flag::seeds_exchange on what comes before an atom.cas, or before a call that leads to one, in the same function
// and with no barrier between.
void mark_exchange_seeds(Program& program);

}  // namespace ulpscope::ptx
