#include "pairing/parts.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "io/encodings.h"

namespace ulpscope {
namespace {

// Returns nothing if the first axis does not divide into `count` parts. The whole tensor then has the wrong shape, and
// is reported as such.
std::optional<NamedTensor> equal_part(const NamedTensor& whole, int64_t index, int64_t count) {
  const Tensor& tensor = whole.tensor;
  Shape shape = tensor.shape();
  while (shape.size() > 1 && shape[0] == 1) shape.erase(shape.begin());
  if (count == 1) return whole;
  if (shape.empty() || shape[0] % count != 0) return std::nullopt;
  shape[0] /= count;
  if (shape[0] == 1) shape.erase(shape.begin());
  NamedTensor part = whole;
  part.name += fmt::format("[{}]", index);
  part.tensor = reinterpreted(tensor, tensor.format(), shape, index * element_count(shape) * bytes_of(tensor.format()));
  return part;
}

}  // namespace

void pair_parts(std::span<const StageInfo> stages, Trace& port, Pairing& pairing) {
  const size_t given = pairing.pairs.size();
  for (size_t i = 0; i < given; ++i) {
    const Pair whole = pairing.pairs[i];
    if (whole.reference >= stages.size()) continue;
    const std::vector<std::string>& names = stages[whole.reference].parts;
    for (int64_t index = 0; index < std::ssize(names); ++index) {
      const size_t stage = std::ranges::find(stages, names[index], &StageInfo::name) - stages.begin();
      auto part = equal_part(port.entries[whole.port], index, std::ssize(names));
      if (!part || std::ranges::count(pairing.pairs, stage, &Pair::reference) != 0) continue;
      pairing.pairs.push_back({stage, port.entries.size(), PairedBy::part});
      port.entries.push_back(std::move(*part));
    }
  }
}

}  // namespace ulpscope
