#include "noise/ensemble.h"

#include <algorithm>
#include <array>

#include "base/parallel.h"
#include "noise/noise_kernels.h"

namespace ulpscope {

Ensemble Ensemble::rounded(const Array& exact, const Grid& grid, Seed seed) {
  // The value is widened to f64 once here, and not once for each copy.
  return {.exact = grid.is_coarse() ? exact : exact.as(Element::f64),
          .pending = Pending{grid, seed},
          .lineage = {grid.fraction_bits}};
}

Array Ensemble::copy(int index) const {
  if (deferred) return deferred->whole(exact).copy(index);
  if (!pending) return copies.empty() ? exact : copies[index];
  const Seed seed = pending->seed.then(index);
  if (!pending->sigma) return jittered(exact, pending->grid, seed);
  Array values = unshared(exact, pending->grid.element());
  add_noise(values, pending->sigma.values<float>(), seed.then(2));
  return jittered(std::move(values), pending->grid, seed);
}

Ensemble Ensemble::settled() const {
  if (deferred) return {.exact = exact, .copies = deferred->whole(exact).copies, .mask = mask, .lineage = lineage};
  if (!pending) return *this;
  Ensemble result{.exact = exact, .copies = std::vector<Array>(kCopies), .mask = mask, .lineage = lineage};
  parallel_for_each(kCopies, [&](int64_t index) { result.copies[index] = copy(static_cast<int>(index)); });
  return result;
}

Array Ensemble::variance() const {
  constexpr int64_t kChunk = 4096;
  const Ensemble all = settled();
  Array result(Element::f64, Format::f64, exact.shape());
  parallel_for(exact.size(), 4 * kChunk, [&](int64_t begin, int64_t end) {
    std::array<double, kChunk> scratch;
    for (int64_t first = begin; first < end; first += kChunk) {
      const auto sums = result.writable<double>().subspan(first, std::min(kChunk, end - first));
      const auto centre = exact.read(first, std::span(scratch).first(sums.size()));
      std::ranges::fill(sums, 0);
      for (const Array& other : all.copies) add_squared_deviations(other, first, centre, sums);
      for (double& sum : sums) sum *= 1.0 / kCopies;
    }
  });
  return result;
}

const Ensemble& DeferredCopies::part(int64_t index) {
  if (index == last_index_) return last_;
  last_index_ = -1;
  last_ = {};
  last_ = whole_ ? part_of(whole_, division_, index) : compute_(index).settled();
  last_index_ = index;
  reads_left_ = reads_;
  return last_;
}

Ensemble DeferredCopies::take_part(int64_t index) {
  part(index);
  if (--reads_left_ > 0) return last_;
  last_index_ = -1;
  return std::exchange(last_, {});
}

const Ensemble& DeferredCopies::whole(const Array& exact) {
  if (whole_) return whole_;
  Ensemble joined{.exact = exact, .copies = std::vector<Array>(kCopies)};
  bool is_noisy = false;
  for (int64_t index = 0; index < division_.parts(); ++index) {
    const Ensemble& own = part(index);
    is_noisy = is_noisy || own.is_noisy();
    joined.lineage.add(own.lineage);
    if (!exact) division_.insert(own.exact, index, joined.exact);
    parallel_for_each(
        kCopies, [&](int64_t copy) { division_.insert(own.copy(static_cast<int>(copy)), index, joined.copies[copy]); });
  }
  if (!is_noisy) joined.copies.clear();
  compute_ = nullptr;
  last_index_ = -1;
  last_ = {};
  return whole_ = std::move(joined);
}

Ensemble part_of(const Ensemble& value, const Division& division, int64_t index) {
  Ensemble part{.exact = division.part_of(value.exact, index), .copies = value.copies, .pending = value.pending};
  if (part.pending && part.pending->sigma) part.pending->sigma = division.part_of(part.pending->sigma, index);
  parallel_for_each(std::ssize(part.copies),
                    [&](int64_t copy) { part.copies[copy] = division.part_of(value.copies[copy], index); });
  return part;
}

Array jittered(Array values, const Grid& grid, Seed seed) {
  if (values.element() != grid.element()) values = values.as(grid.element());
  Array result = values.is_shared() ? Array(values.element(), values.declared(), values.shape()) : values;
  jitter_array(values, grid, seed, result);
  return result;
}

}  // namespace ulpscope
