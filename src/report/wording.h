#pragma once

// The sentences that the renderers share. Users' names are in them as they are.

#include <string>
#include <string_view>
#include <vector>

#include "verdict/report.h"

namespace ulpscope::wording {

// A stage's name, with its case if there are several.
std::string label(const Stage& stage);

// "differs: first at layers.0.attn", or what a pass rules out.
std::string conclusion(const Report& report);

// Where the error jumps, or that it does not. Empty if that would add nothing to the first failure.
std::string growth(const Report& report);

// "paired 96 of 97 tensors; rule: exact"
std::string overview(const Report& report);
// When a kernel fails, and its smallest case.
std::vector<std::string> failing_case(const KernelCases& kernel);

// "layers.0.attn (port: blk.0.attn, [2, 512, 64], model.py:88)"
std::string heading(const Stage& stage);

// The relative RMS error, or the largest error where that is not finite.
double headline_error(const Statistics& statistics);

// Everything that is known about a stage, a line or a paragraph each: figures, patterns, causes, notes.
std::vector<std::string> details(const Stage& stage);

// One line for each side that has unpaired tensors, and one for those of both, with at most `limit` names.
std::vector<std::string> unpaired(const Unpaired& tensors, size_t limit);

// In HTML, the sign that tells a verdict from the others without colour, and a space. Empty for a pass.
std::string mark(Verdict verdict);

// Printable text that stays text in HTML and XML, also inside an attribute.
std::string markup(std::string_view text);

}  // namespace ulpscope::wording
