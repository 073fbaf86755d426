#include "ptx/program/waiver.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope::ptx {
namespace {

// The words are in the order of FaultKind.
constexpr auto kFaultWords = std::to_array<std::string_view>(
    {"race", "unwritten_read", "out_of_bounds", "misaligned", "unwritten_output", "barrier", "step_limit", "trap"});

}  // namespace

std::string fault_word(FaultKind kind) { return std::string(kFaultWords[static_cast<size_t>(kind)]); }

bool Waiver::covers(const Module& module, const Statement& statement) const {
  const auto is_at = [&](SourceLine source) { return source.line == line && module.file_of(source) == file; };
  return is_at(statement.source) || is_at(statement.inlined_at) ||
         (statement.line == line && without_folder(module.name) == file);
}

std::string Waiver::text() const { return fmt::format("{}@{}:{}", fault_word(kind), file, line); }

Waiver parse_waiver(std::string_view text) {
  const size_t at = text.find('@');
  const size_t colon = text.rfind(':');
  int line = 0;
  const char* const end = text.data() + text.size();
  require(at != text.npos && colon != text.npos && at + 1 < colon &&
              std::from_chars(text.data() + colon + 1, end, line).ptr == end && line > 0,
          "{} is no waiver. Write KIND@FILE:LINE, as in race@softmax.cu:12.", quote(text));
  const auto kind = static_cast<FaultKind>(std::ranges::find(kFaultWords, text.substr(0, at)) - kFaultWords.begin());
  require(kind <= FaultKind::out_of_bounds, "{} cannot be waived. Only race, unwritten_read and out_of_bounds can.",
          quote(text.substr(0, at)));
  return {kind, std::string(without_folder(text.substr(at + 1, colon - at - 1))), line};
}

}  // namespace ulpscope::ptx
