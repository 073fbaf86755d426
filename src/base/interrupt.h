#pragma once

// Lets a caller stop long work from outside, as Ctrl-C does in Python.

#include <exception>

#include "base/function_ref.h"

namespace ulpscope {

// This is not an Error, so that no handler takes it for bad input and carries on.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

// Runs `body`, and asks `wants_to_stop` about 20 times a second, always on the calling thread. After a yes, `body`
// throws Interrupted from its next stopping point.
void run_interruptibly(FunctionRef<bool()> wants_to_stop, FunctionRef<void()> body);

// Throws Interrupted if a stop was requested, and otherwise costs a few ns. Each item of a parallel loop is such a
// stopping point already; a long serial loop calls this itself.
void stop_if_interrupted();

// A stopping point that calls `wants_to_stop` even if the last call was recent. Use it before a step that cannot be
// undone.
void stop_if_interrupted_by_now();

}  // namespace ulpscope
