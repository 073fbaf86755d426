#pragma once

#include <string>

#include "tensor/trace.h"

namespace ulpscope {

// Opens a SOURCE. Where the file's format allows, values are decoded only when they are used. See docs/files.md.
//
//   PATH                 a file or a folder
//   PATH:NAME            one tensor of it
//   PATH:f16             the format of headerless bytes, which still lack a shape
//   PATH:f32:2x33x1024   their format and shape
//
// The result has at least one entry. A tensor that its file does not name is named after the file.
Trace load_source(const std::string& source);

// Reads a source without verifying checksums, for a listing that shows no values.
Trace list_source(const std::string& source);

// Keeps the command's outputs from overwriting a SOURCE that will be read only later.
void protect_source(const std::string& source);

// Leaves out the plain numbers, with a note, unless there is nothing else. Callers that want only weights or operands
// use this.
void drop_plain_numbers(Trace& trace);

// Makes each headerless entry of a stated format a vector of that format. Callers use this if no other tensor can
// supply a shape.
void flatten_headerless(Trace& trace);

}  // namespace ulpscope
