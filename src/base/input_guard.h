#pragma once

// Keeps the outputs of a command off its inputs. Whatever opens a file to read it calls `protect_input`, and whatever
// replaces a file calls `require_replaceable`. Files are told apart by device and inode, so no spelling or link hides
// one.

#include <string>

#include "base/function_ref.h"

namespace ulpscope {

class InputGuard;

// Runs one command, with a guard of its own. Outside this, the functions below do nothing.
void with_input_guard(FunctionRef<void()> body);

void protect_input(const std::string& path);
// For an input that is plainly meant to be updated.
void allow_replacing(const std::string& path);
// Throws if the command has read that file.
void require_replaceable(const std::string& path);

// Parallel loops hand the guard to their threads through this.
InputGuard*& current_input_guard();

}  // namespace ulpscope
