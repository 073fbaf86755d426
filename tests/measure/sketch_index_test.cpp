#include "measure/sketch_index.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "numeric/special_values.h"

namespace ulpscope {
namespace {

// The stages of a random walk, each with noise of its own. The walk is the same for every amount of noise.
std::vector<Sketch> walk(int64_t size, double scale, double noise) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> uniform(-1, 1);
  std::vector<double> stream(size);
  std::vector<Sketch> sketches;
  for (int stage = 0; stage < 600; ++stage) {
    for (double& value : stream) value += uniform(random);
    std::vector<double> values = stream;
    for (double& value : values) value = scale * (value + noise * uniform(random));
    sketches.emplace_back(Tensor::from_values(Format::f64, {size}, values));
  }
  return sketches;
}

TEST(SketchIndex, FindsTheDistanceThatAScanFinds) {
  for (const double scale : {1.0, 1e-162, 1e140}) {
    std::vector<Sketch> references = walk(3, scale, 0);
    std::ranges::copy(walk(18, scale, 0), std::back_inserter(references));
    std::vector<const Sketch*> addresses;
    addresses.reserve(references.size());
    for (const Sketch& sketch : references) addresses.push_back(&sketch);
    const SketchIndex index(addresses);
    for (const auto& [size, noise] : {std::pair(3, 0.2), std::pair(18, 0.0), std::pair(18, 3.0)}) {
      size_t visits = 0;
      const std::vector<Sketch> queries = walk(size, scale, noise);
      for (size_t i = 0; i < queries.size(); i += 5) {
        const Sketch& query = queries[i];
        const auto distance_to = [&](const Sketch& other) {
          return other.size() == query.size() ? query.distance_if_alike(other).value_or(kInfinity) : kInfinity;
        };
        double scanned = kInfinity;
        for (const Sketch& other : references) scanned = std::min(scanned, distance_to(other));
        double found = kInfinity;
        index.search(query, [&](size_t position) {
          ++visits;
          return found = std::min(found, distance_to(references[position]));
        });
        ASSERT_EQ(found, scanned) << size << " values of size " << scale << " with noise " << noise;
      }
      // The search for a copy meets at most three vantage points, and one member of a leaf on each side.
      if (scale == 1 && noise == 0) {
        EXPECT_LE(visits, 5 * (queries.size() / 5));
      }
    }
  }
}

}  // namespace
}  // namespace ulpscope
