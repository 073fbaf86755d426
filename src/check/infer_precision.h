#pragma once

#include "check/check.h"

namespace ulpscope {

// check_at for a port whose precision is not declared. It passes only in the narrowest format that holds all its
// values. One that needs a coarser precision to pass is undecided, since a faulty f32 port can look like a correct bf16
// one.
Report check_at_inferred_precision(const CheckSubject& subject, const CheckOptions& options);

// The same for a runtime that keeps to the model's types, but may have running sums in f16, as Apple's does. A port
// that differs without such sums is undecided at best.
Report check_at_declared_types(const CheckSubject& subject, const CheckOptions& options);

// Whether each value of a dumped tensor is a number of the format.
bool lies_on_grid(const NamedTensor& dumped, Format format);

}  // namespace ulpscope
