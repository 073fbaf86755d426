#pragma once

#include "check/check.h"

namespace ulpscope {

// check_at for a port whose precision is not declared. It passes only in the narrowest format that holds all its
// values. One that needs a coarser precision to pass is undecided, since a faulty f32 port can look like a correct bf16
// one.
Report check_at_inferred_precision(const CheckSubject& subject, const CheckOptions& options);

}  // namespace ulpscope
