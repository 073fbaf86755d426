#include "io/pieces.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <utility>

namespace ulpscope {
namespace {

// Each row of the view is one run from each source, in turn.
class InterleavedRuns : public Encoding {
 public:
  struct Run {
    Tensor source;
    // Row r takes `length` elements from `first + r * stride` on.
    int64_t first = 0;
    int64_t stride = 0;
    int64_t length = 0;
  };

  explicit InterleavedRuns(std::vector<Run> runs) : runs_(std::move(runs)) {
    for (const Run& run : runs_) ends_.push_back(run.length + (ends_.empty() ? 0 : ends_.back()));
  }

  void read(int64_t first, int64_t count, std::byte* codes) const override {
    while (count > 0) {
      const int64_t column = first % ends_.back();
      const size_t index = std::ranges::upper_bound(ends_, column) - ends_.begin();
      const Run& run = runs_[index];
      const int64_t left = ends_[index] - column;
      const int64_t taken = std::min(count, left);
      const Bytes part = run.source.codes(run.first + first / ends_.back() * run.stride + run.length - left, taken);
      std::memcpy(codes, part.data(), part.size());
      codes += part.size();
      first += taken;
      count -= taken;
    }
  }

  std::string description() const override {
    const Encoding* inner = runs_.front().source.encoding();
    return inner == nullptr ? "" : inner->description();
  }

 private:
  std::vector<Run> runs_;
  std::vector<int64_t> ends_;
};

int64_t elements_after(const Shape& shape, int axis) { return element_count(std::span(shape).subspan(axis + 1)); }

}  // namespace

Tensor slice_of(const Tensor& whole, int axis, int64_t first, int64_t count) {
  Shape shape = whole.shape();
  const int64_t inner = elements_after(shape, axis);
  const int64_t stride = std::exchange(shape[axis], count) * inner;
  std::vector<InterleavedRuns::Run> runs = {{whole, first * inner, stride, count * inner}};
  return {whole.format(), std::move(shape), std::make_shared<InterleavedRuns>(std::move(runs))};
}

Tensor joined(std::vector<Tensor> pieces, int axis) {
  const Format format = pieces.front().format();
  Shape shape = pieces.front().shape();
  shape[axis] = 0;
  std::vector<InterleavedRuns::Run> runs;
  for (Tensor& piece : pieces) {
    shape[axis] += piece.shape()[axis];
    const int64_t length = piece.shape()[axis] * elements_after(shape, axis);
    runs.push_back({std::move(piece), 0, length, length});
  }
  return {format, std::move(shape), std::make_shared<InterleavedRuns>(std::move(runs))};
}

}  // namespace ulpscope
