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

// Returns the only axis on which the shapes differ, or else the last axis before the features that could hold the
// tokens.
std::optional<int> joining_axis(std::span<const Tensor> parts, const Tokens& tokens) {
  const Shape& first = parts.front().shape();
  std::optional<int> differing;
  std::optional<int> equal;
  for (int axis = 0; axis < std::ssize(first); ++axis) {
    if (std::ranges::any_of(parts, [&](const Tensor& part) { return part.shape()[axis] != first[axis]; })) {
      if (differing) return std::nullopt;
      differing = axis;
    }
    const bool fits = first[axis] == 1 || first[axis] * std::ssize(parts) == tokens.count();
    if (fits && axis + 1 < std::ssize(first)) equal = axis;
  }
  return differing ? differing : equal;
}

// What each pass gave for one name.
struct PassTensors {
  std::vector<size_t> places;
  std::vector<Tensor> tensors;
  int axis = 0;

  int64_t length(size_t pass) const { return tensors[pass].shape()[axis]; }
  int64_t total() const {
    int64_t sum = 0;
    for (size_t pass = 0; pass < tensors.size(); ++pass) sum += length(pass);
    return sum;
  }
};

// Returns nothing unless the entries hold all the tokens between them, or at most one token each.
std::optional<PassTensors> parts_at(std::vector<size_t> places, const Trace& port, const Tokens& tokens) {
  const Tensor& first = port.entries[places[0]].tensor;
  size_t rank = 2;
  bool are_rows = tokens.batch() > 1 && is_float(first.format());
  for (const size_t place : places) {
    const NamedTensor& entry = port.entries[place];
    if (entry.headerless || entry.tensor.format() != first.format()) return std::nullopt;
    const Shape& shape = entry.tensor.shape();
    rank = std::max(rank, shape.size());
    are_rows = are_rows && shape.size() == 2 && shape[0] % tokens.batch() == 0 && shape[1] == first.shape()[1];
  }
  PassTensors parts{.places = std::move(places)};
  for (const size_t place : parts.places) {
    const Tensor& tensor = port.entries[place].tensor;
    // ggml leaves out leading axes of one, and many runtimes have one axis for the batch and the tokens.
    Shape shape = tensor.shape();
    shape.insert(shape.begin(), rank - shape.size(), 1);
    if (are_rows) shape = {tokens.batch(), shape[0] / tokens.batch(), shape[1]};
    parts.tensors.push_back(tensor.reshaped(shape));
  }
  const auto axis = joining_axis(parts.tensors, tokens);
  if (!axis) return std::nullopt;
  parts.axis = *axis;
  const bool are_single =
      std::ranges::all_of(parts.tensors, [&](const Tensor& part) { return part.shape()[*axis] <= 1; });
  const bool fits = parts.total() == tokens.count() || (are_single && parts.total() < tokens.count());
  return fits ? std::optional(std::move(parts)) : std::nullopt;
}

// Returns the last pass of more than one token. From that pass on, the last tokens of the passes are consecutive. A
// prompt that is run in chunks has passes before it.
size_t last_long_pass(std::span<const PassTensors> all, const Tokens& tokens) {
  const auto whole = std::ranges::find(all, tokens.count(), &PassTensors::total);
  if (whole == all.end()) return 0;
  size_t pass = whole->tensors.size() - 1;
  while (pass > 0 && whole->length(pass) <= 1) --pass;
  return pass;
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
  // One row of features is no more likely the last token than anything else that is pooled from them all.
  if (!are_ids_ && entry.joined_tokens == 0) return 0;
  const int64_t length = entry.joined_tokens > 0 ? entry.joined_tokens : 1;
  if (entry.is_kernel_result || entry.headerless || length >= count_ || !axis_in(shape, count_)) return 0;
  return entry.tensor.size() * count_ == element_count(shape) * length && entry.tensor.size() > 0 ? length : 0;
}

Tensor Tokens::last_of(const Tensor& value, int64_t length) const {
  const auto axis = axis_in(value.shape(), count_);
  return axis && length > 0 ? slice_of(value, *axis, count_ - length, length) : value;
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
    // If the model itself calls the module that often, the repeats are not passes.
    if (own.size() > 1 && calls[name] >= own.size()) return std::nullopt;
    if (own.size() > 1) passes = std::gcd(passes, own.size());
  }
  if (passes < 2) return std::nullopt;

  std::vector<PassTensors> all;
  for (const auto& [name, own] : places) {
    const size_t uses = own.size() / passes;
    for (size_t use = 0; use < uses; ++use) {
      std::vector<size_t> one;
      for (size_t i = use; i < own.size(); i += uses) one.push_back(own[i]);
      if (auto parts = parts_at(std::move(one), port, tokens)) all.push_back(std::move(*parts));
    }
  }
  if (all.empty()) return std::nullopt;

  std::vector<std::optional<NamedTensor>> entries(port.entries.begin(), port.entries.end());
  const size_t last_long = last_long_pass(all, tokens);
  for (const PassTensors& parts : all) {
    NamedTensor whole = port.entries[parts.places[0]];
    const size_t first = parts.total() == tokens.count() ? 0 : last_long;
    for (size_t pass = 0; pass < passes; ++pass) {
      const NamedTensor& entry = port.entries[parts.places[pass]];
      entries[parts.places[pass]].reset();
      whole.printed_digits = std::max(whole.printed_digits, entry.printed_digits);
      if (pass >= first || parts.length(pass) == 0) continue;
      port.skipped.push_back({fmt::format("{} of pass {}", whole.name, pass + 1),
                              "it is of a token inside the prompt, and only the last tokens are compared"});
    }
    whole.tensor = joined({parts.tensors.begin() + static_cast<ptrdiff_t>(first), parts.tensors.end()}, parts.axis);
    whole.joined_tokens = whole.tensor.shape()[parts.axis];
    entries[parts.places[0]] = std::move(whole);
  }
  port.entries.clear();
  for (auto& entry : entries) {
    if (entry) port.entries.push_back(std::move(*entry));
  }
  return fmt::format("joined {} passes of the port along the token axis", passes);
}

}  // namespace ulpscope
