#pragma once

// The sentences that the renderers share. They contain users' names unescaped.

#include <string>
#include <string_view>
#include <vector>

#include "verdict/report.h"

namespace ulpscope::wording {

// A stage's name, with its case if there are several.
std::string label(const Stage& stage);

// The line that states the verdict, with the first stage that did not pass, or with the error that a pass rules out.
std::string conclusion(const Report& report);

// Where the error jumps, or that it does not. It is empty if that would add nothing to the first failure.
std::string growth(const Report& report);

// The opening line, such as "paired 96 of 97 stages; rule: exact".
std::string overview(const Report& report);
// The lines that give the condition under which a kernel fails, and its smallest failing case.
std::vector<std::string> failing_case(const KernelCases& kernel);

// The title of a stage, such as "layers.0.attn [2, 512, 64] (model.py:88; port: blk.0.attn)".
std::string heading(const Stage& stage);

// The relative RMS error, or the largest error where that is not finite.
double headline_error(const Statistics& statistics);

// Everything that is known about a stage, a line or a paragraph each: figures, patterns, causes, notes.
std::vector<std::string> details(const Stage& stage);

// One line for each side that has unpaired tensors, and one for those of both, with at most `limit` names.
std::vector<std::string> unpaired(const Unpaired& tensors, size_t limit);

// In HTML, the sign that tells a verdict from the others without colour, and a space. It is empty for a pass.
std::string mark(Verdict verdict);

// Makes text printable and escapes it for HTML and XML, including their attributes.
std::string markup(std::string_view text);

}  // namespace ulpscope::wording
