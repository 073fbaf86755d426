#include "pairing/weights/cuts.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "io/pieces.h"

namespace ulpscope {
namespace {

// A piece of a stack is a matrix, and not a stack of one.
Tensor piece_at(const Tensor& whole, const WeightCut& cut, int64_t first, int64_t length) {
  const Tensor piece = slice_of(whole.reshaped(cut.shape), cut.axis, first, length);
  Shape shape = piece.shape();
  std::erase(shape, 1);
  return piece.reshaped(shape);
}

// A tensor may be cut along any axis, or by rows with all the matrices of a stack on top of each other.
std::vector<WeightCut> possible_cuts(const Shape& shape) {
  std::vector<WeightCut> cuts;
  cuts.reserve(shape.size() + 1);
  for (int axis = 0; axis < std::ssize(shape); ++axis) cuts.push_back({shape, axis});
  if (shape.size() > 2) cuts.push_back({{element_count(shape) / shape.back(), shape.back()}, 0});
  return cuts;
}

}  // namespace

std::vector<NamedTensor> WeightCut::pieces_of(const NamedTensor& whole) const {
  std::vector<NamedTensor> pieces;
  for (int64_t first = 0; const int64_t length : lengths) {
    std::string earlier_axes;
    for (int i = 0; i < axis; ++i) earlier_axes += ":, ";
    pieces.push_back({fmt::format("{}[{}{}:{}]", whole.name, earlier_axes, first, first + length),
                      piece_at(whole.tensor, *this, first, length)});
    first += length;
  }
  return pieces;
}

WeightCut cut_to_fit(const Tensor& whole, std::vector<Tensor>& parts,
                     FunctionRef<bool(const Tensor&, const Tensor&)> are_alike) {
  for (WeightCut& cut : whole.size() == 0 ? std::vector<WeightCut>() : possible_cuts(whole.shape())) {
    const int64_t extent = cut.shape[cut.axis];
    const int64_t unit = whole.size() / extent;
    int64_t first = 0;
    // Parts tend to come in order, so each search starts where the last one ended.
    for (size_t next = 0, misses = 0; first < extent && misses < parts.size();) {
      next %= parts.size();
      const int64_t length = parts[next].size() / unit;
      const bool fits = parts[next].size() % unit == 0 && length > 0 && length < extent && first + length <= extent;
      if (fits && are_alike(piece_at(whole, cut, first, length), parts[next])) {
        cut.lengths.push_back(length);
        first += length;
        parts.erase(parts.begin() + static_cast<ptrdiff_t>(next));
        misses = 0;
      } else {
        ++next;
        ++misses;
      }
    }
    if (first == 0) continue;
    // One piece and a rest that fits nothing is only a tensor that was cut short.
    const auto fits_rest = [&](const Tensor& part) { return part.size() == (extent - first) * unit; };
    if (cut.lengths.size() == 1 && std::ranges::none_of(parts, fits_rest)) return {};
    if (first < extent) cut.lengths.push_back(extent - first);
    return cut;
  }
  return {};
}

}  // namespace ulpscope
