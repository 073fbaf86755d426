#pragma once

// Stopping long work from outside, as Ctrl-C does in Python.

#include <exception>

#include "base/function_ref.h"

namespace ulpscope {

// Not an Error, so that nothing takes it for a fault of the input and carries on.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

// Runs `body`, and asks `wants_to_stop` about 20 times a second, always on the calling thread. After a yes, `body`
// throws Interrupted from its next stopping point.
void run_interruptibly(FunctionRef<bool()> wants_to_stop, FunctionRef<void()> body);

// Each item of a parallel loop is a stopping point. A long loop that has none calls this, at a cost of a few ns.
void stop_if_interrupted();

// A stopping point that asks at once, however recent the last question was. It comes before what cannot be undone.
void stop_if_interrupted_by_now();

}  // namespace ulpscope
