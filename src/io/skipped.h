#pragma once

// What a reader does with the parts of a file that do not become tensors. A comparison does not pass over them in
// silence.

#include <string>
#include <string_view>
#include <vector>

#include "tensor/trace.h"

namespace ulpscope {

inline constexpr std::string_view kComplexNote = "complex numbers are read with a last axis of 2: real and imaginary";
inline constexpr std::string_view kFurtherSaves = "more data follows the first save. Save one dict, or a file for each";

// Records a part that may hold numbers but could not be read. `reason` says why, and what to try.
void add_unread(Trace& trace, std::string name, std::string_view reason);

// Records a part that is text. Consecutive labels of one name, such as the items of a list, are joined.
void add_label(Trace& trace, std::string name, std::string_view text);

void add_note_once(Trace& trace, std::string_view note);

// Returns one note for each reason, and one for the labels.
std::vector<std::string> notes_on_skipped(const Trace& trace);

}  // namespace ulpscope
