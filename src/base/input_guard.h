#pragma once

// Keeps a command from overwriting its own inputs. Code that opens a file to read it calls `protect_input`, and code
// that replaces a file calls `require_replaceable`. Files are identified by device and inode, so another spelling of
// the path or a link makes no difference.

#include <string>

#include "base/function_ref.h"

namespace ulpscope {

class InputGuard;

// Runs one command with a guard of its own. Outside such a call, the functions below do nothing.
void with_input_guard(FunctionRef<void()> body);

void protect_input(const std::string& path);
// Lifts the protection from an input that the command is meant to update.
void allow_replacing(const std::string& path);
// Throws if the command has read that file.
void require_replaceable(const std::string& path);

// Parallel loops hand the guard to their threads through this.
InputGuard*& current_input_guard();

}  // namespace ulpscope
