#include "noise/ensemble.h"

#include <algorithm>
#include <array>

#include "base/parallel.h"
#include "noise/noise_kernels.h"

namespace ulpscope {

Ensemble Ensemble::rounded(const Array& exact, const Grid& grid, Seed seed) {
  // Widened once here, and not once for each copy.
  return {.exact = grid.is_coarse() ? exact : exact.as(Element::f64),
          .pending = Pending{grid, seed},
          .lineage = {grid.fraction_bits}};
}

Array Ensemble::copy(int index) const {
  if (!pending) return copies.empty() ? exact : copies[index];
  const Seed seed = pending->seed.then(index);
  if (!pending->sigma) return jittered(exact, pending->grid, seed);
  Array values = unshared(exact, pending->grid.element());
  add_noise(values, pending->sigma.values<float>(), seed.then(2));
  return jittered(std::move(values), pending->grid, seed);
}

Ensemble Ensemble::settled() const {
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

Array jittered(Array values, const Grid& grid, Seed seed) {
  if (values.element() != grid.element()) values = values.as(grid.element());
  Array result = values.is_shared() ? Array(values.element(), values.declared(), values.shape()) : values;
  jitter_array(values, grid, seed, result);
  return result;
}

}  // namespace ulpscope
