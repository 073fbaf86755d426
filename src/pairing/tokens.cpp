#include "pairing/tokens.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "io/pieces.h"

namespace ulpscope {
namespace {

// A recording numbers a name that repeats, as in "norm#2".
std::string_view without_call_number(std::string_view name) {
  const size_t mark = name.find_last_not_of("0123456789");
  return mark != std::string_view::npos && mark + 1 < name.size() && name[mark] == '#' ? name.substr(0, mark) : name;
}

// The one axis on which the shapes differ, or else the last one before the features that has a single position.
std::optional<int> joining_axis(std::span<const Tensor> parts) {
  const Shape& first = parts.front().shape();
  std::optional<int> differing;
  std::optional<int> single;
  for (int axis = 0; axis < std::ssize(first); ++axis) {
    if (std::ranges::any_of(parts, [&](const Tensor& part) { return part.shape()[axis] != first[axis]; })) {
      if (differing) return std::nullopt;
      differing = axis;
    }
    if (first[axis] == 1 && axis + 1 < std::ssize(first)) single = axis;
  }
  // Chunks of equal length have the tokens just before the features.
  return differing ? differing : single.value_or(static_cast<int>(first.size()) - 2);
}

std::optional<NamedTensor> joined_entry(std::span<const NamedTensor* const> entries, const Tokens& tokens) {
  size_t rank = 2;
  for (const NamedTensor* entry : entries) rank = std::max(rank, entry->tensor.shape().size());
  NamedTensor whole = *entries.front();
  std::vector<Tensor> parts;
  for (const NamedTensor* entry : entries) {
    if (entry->headerless || entry->tensor.format() != whole.tensor.format()) return std::nullopt;
    // ggml leaves out leading axes of one.
    Shape shape = entry->tensor.shape();
    shape.insert(shape.begin(), rank - shape.size(), 1);
    parts.push_back(entry->tensor.reshaped(shape));
    whole.printed_digits = std::max(whole.printed_digits, entry->printed_digits);
  }
  const auto axis = joining_axis(parts);
  if (!axis) return std::nullopt;
  const bool has_single_tokens =
      std::ranges::all_of(parts, [&](const Tensor& part) { return part.shape()[*axis] <= 1; });
  whole.tensor = joined(std::move(parts), *axis);
  whole.joined_tokens = whole.tensor.shape()[*axis];
  const bool fits =
      whole.joined_tokens == tokens.count() || (has_single_tokens && whole.joined_tokens < tokens.count());
  return fits ? std::optional(whole) : std::nullopt;
}

}  // namespace

std::optional<Tokens> Tokens::among(const Model& model, std::span<const Tensor> inputs) {
  for (const bool wants_integers : {true, false}) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const InputInfo& input = model.inputs()[i];
      const Shape& shape = inputs[i].shape();
      const bool fits = wants_integers ? shape.size() == 1 || shape.size() == 2 : shape.size() == 3;
      if (input.fallback || is_float(input.format) == wants_integers || !fits) continue;
      const Tokens tokens = shape.size() == 1 ? Tokens(1, shape[0], true) : Tokens(shape[0], shape[1], wants_integers);
      if (tokens.count_ > 1) return tokens;
    }
  }
  return std::nullopt;
}

std::optional<int> Tokens::axis_in(const Shape& shape, int64_t length) const {
  int64_t before = 1;
  for (int axis = 0; axis + 1 < std::ssize(shape) && before <= batch_; before *= shape[axis++]) {
    if (before == batch_ && shape[axis] == length) return axis;
  }
  return std::nullopt;
}

int64_t Tokens::last_held(const Shape& shape, const NamedTensor& entry) const {
  const int64_t length = entry.joined_tokens > 0 ? entry.joined_tokens : 1;
  if (entry.is_kernel_result || entry.headerless || length >= count_ || !axis_in(shape, count_)) return 0;
  return entry.tensor.size() * count_ == element_count(shape) * length && entry.tensor.size() > 0 ? length : 0;
}

bool Tokens::may_all_be_in(const Shape& shape) const { return std::ranges::count(shape, count_) > 0; }

std::optional<std::string> join_passes(const Tokens& tokens, std::span<const StageInfo> stages, Trace& port) {
  std::map<std::string_view, std::vector<size_t>> places;
  for (size_t i = 0; i < port.entries.size(); ++i) places[without_call_number(port.entries[i].name)].push_back(i);
  if (places.empty() || places[without_call_number(port.entries.back().name)].size() < 2) return std::nullopt;
  std::unordered_map<std::string_view, size_t> calls;
  for (const StageInfo& stage : stages) {
    for (const std::string& alias : stage.aliases) ++calls[alias];
  }
  size_t passes = 0;
  for (const auto& [name, own] : places) {
    // The model itself calls that module so often.
    if (own.size() > 1 && calls[name] >= own.size()) return std::nullopt;
    if (own.size() > 1) passes = std::gcd(passes, own.size());
  }
  if (passes < 2) return std::nullopt;

  std::vector<std::optional<NamedTensor>> entries(port.entries.begin(), port.entries.end());
  bool has_joined = false;
  for (const auto& [name, own] : places) {
    const size_t uses = own.size() / passes;
    for (size_t use = 0; use < uses; ++use) {
      std::vector<const NamedTensor*> parts;
      for (size_t i = use; i < own.size(); i += uses) parts.push_back(&port.entries[own[i]]);
      auto whole = joined_entry(parts, tokens);
      if (!whole) continue;
      for (size_t i = use; i < own.size(); i += uses) entries[own[i]].reset();
      entries[own[use]] = std::move(whole);
      has_joined = true;
    }
  }
  if (!has_joined) return std::nullopt;
  port.entries.clear();
  for (auto& entry : entries) {
    if (entry) port.entries.push_back(std::move(*entry));
  }
  return fmt::format("joined {} passes of the port along the token axis", passes);
}

}  // namespace ulpscope
