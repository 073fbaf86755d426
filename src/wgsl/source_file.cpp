#include "wgsl/source_file.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "io/file.h"
#include "wgsl/tokens.h"

namespace ulpscope::wgsl {
namespace {

// Browsers demand `enable subgroups`. wgpu-native has the functions, but refuses the directive.
void drop_subgroups_directive(std::vector<Token>& tokens) {
  for (size_t i = 1; i + 1 < tokens.size() && !tokens[i].is("{"); ++i) {
    const bool follows_another = tokens[i - 1].is(",");
    if (!tokens[i].is("subgroups") || !(follows_another || tokens[i - 1].is("enable"))) continue;
    const bool goes_on = !follows_another && tokens[i + 1].is(",");
    const auto first = tokens.begin() + static_cast<ptrdiff_t>(goes_on ? i : i - 1);
    tokens.erase(first, first + (follows_another || goes_on ? 2 : 3));
    return;
  }
}

}  // namespace

std::string read_shader_file(const std::string& path) {
  const Bytes contents = map_file(path);
  std::string_view source = contents.text();
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  require(source.find('\0') == std::string::npos, "{} is not UTF-8 text. Was it saved as UTF-16?", path);
  std::vector<Token> tokens = split_into_tokens(source);
  drop_subgroups_directive(tokens);

  // Comments become spaces, since the library trusts its text to be UTF-8, which an editor's comments may not be.
  std::string text(source);
  std::ranges::replace_if(text, [](char c) { return c != '\n'; }, ' ');
  for (const Token& token : tokens) {
    if (printable(token.text) != token.text)
      fail("{}:{}: {} cannot be part of a shader.", path, token.line, quote(token.text));
    text.replace(token.text.data() - source.data(), token.text.size(), token.text);
  }
  return text;
}

}  // namespace ulpscope::wgsl
