#include "pairing/usual_order.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <numeric>
#include <string>

#include "base/text.h"

namespace ulpscope {
namespace {

struct Hint {
  std::string_view text;
  char place;
};

// The first hint whose text occurs in a part of a name gives that part its place among its siblings.
constexpr auto kHints = std::to_array<Hint>({
    {"post_att", 'e'},     {"ffn_norm", 'e'},  {"ln_2", 'e'},    {"norm2", 'e'},  {"final", 'i'},
    {"result", 'j'},       {"head", 'j'},      {"logit", 'j'},   {"pooler", 'j'}, {"classif", 'j'},
    {"prob", 'k'},         {"inp", 'a'},       {"emb", 'b'},     {"wte", 'b'},    {"wpe", 'b'},
    {"attn", 'd'},         {"attention", 'd'}, {"mlp", 'f'},     {"ffn", 'f'},    {"feed_forward", 'f'},
    {"intermediate", 'f'}, {"act", 'g'},       {"decoder", 'g'}, {"o_proj", 'h'}, {"c_proj", 'h'},
    {"down_proj", 'h'},    {"out", 'h'},
});
constexpr char kUnknownPlace = 'c';
constexpr char kAfterEveryPart = 'z';

// A part of a name ends at a dot, at a slash and after a number. Each part goes into the key after the letter of its
// place.
std::string order_key(std::string_view name) {
  const auto is_digit_at = [&](size_t i) { return i < name.size() && name[i] >= '0' && name[i] <= '9'; };
  std::string key;
  std::string part;
  for (size_t i = 0; i < name.size(); ++i) {
    const bool separates = name[i] == '.' || name[i] == '/';
    if (!separates) part += static_cast<char>(std::tolower(static_cast<unsigned char>(name[i])));
    const bool ends = separates || i + 1 == name.size() || (is_digit_at(i) && !is_digit_at(i + 1));
    if (!ends || part.empty()) continue;
    const auto* const hint =
        std::ranges::find_if(kHints, [&](const Hint& known) { return part.find(known.text) != std::string::npos; });
    key.append(1, hint != kHints.end() ? hint->place : kUnknownPlace).append(part).append(" ");
    part.clear();
  }
  return key + kAfterEveryPart;
}

}  // namespace

std::vector<size_t> usual_order(std::span<const std::string_view> names) {
  std::vector<std::string> keys(names.size());
  std::ranges::transform(names, keys.begin(), order_key);
  std::vector<size_t> order(names.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](size_t a, size_t b) { return natural_less(keys[a], keys[b]); });
  return order;
}

}  // namespace ulpscope
