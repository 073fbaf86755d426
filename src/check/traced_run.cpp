#include "check/traced_run.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <unordered_map>

#include "base/error.h"
#include "base/parallel.h"
#include "graph/evaluator.h"
#include "numeric/special_values.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

constexpr int64_t kComparedChunk = 1 << 14;

// The geometric mean of the magnitudes, which a few large values do not move. Masks are left out, since they may be the
// majority.
double usual_magnitude(const Array& values) {
  // The first of each pair is for values that cannot be masks, and the second for all.
  std::array<int64_t, 2> exponents{};
  std::array<int64_t, 2> counts{};
  std::vector<double> scratch;
  for (int64_t first = 0; first < values.size(); first += kComparedChunk) {
    scratch.resize(std::min(kComparedChunk, values.size() - first));
    for (const double value : values.read(first, scratch)) {
      for (size_t i = std::abs(value) < -policy::kMaskLevel ? 0 : 1; std::isnormal(value) && i < 2; ++i) {
        exponents[i] += static_cast<int64_t>(std::bit_cast<uint64_t>(std::abs(value)) >> 52) - 1023;
        ++counts[i];
      }
    }
  }
  const size_t i = counts[0] > 0 ? 0 : 1;
  return counts[i] > 0 ? std::exp2(static_cast<double>(exponents[i]) / static_cast<double>(counts[i]) + 0.5) : 0;
}

// Each error is relative to its own element, or to the usual magnitude if that is larger.
bool is_within(const Array& ours, const Tensor& theirs, double limit) {
  // The usual magnitude of Gaussian values is about half their RMS.
  constexpr double kRmsFactor = 2;
  // One wrong element hardly moves the RMS of a large result.
  constexpr double kOutlierFactor = 32;
  if (ours.shape() != theirs.shape() || ours.is_float() != is_float(theirs.format())) return false;
  if (!ours.is_float()) return std::ranges::equal(ours.values<int64_t>(), Array::from(theirs).values<int64_t>());
  const double usual = usual_magnitude(ours);
  std::vector<double> squares((ours.size() + kComparedChunk - 1) / kComparedChunk);
  parallel_for(ours.size(), kComparedChunk, [&](int64_t begin, int64_t end) {
    std::vector<double> scratch(end - begin);
    std::vector<double> given(end - begin);
    const auto own = ours.read(begin, scratch);
    theirs.read(begin, given);
    double sum = 0;
    for (size_t i = 0; i < own.size(); ++i) {
      const double error = own[i] == given[i] ? 0 : std::abs(own[i] - given[i]) / std::max(std::abs(own[i]), usual);
      sum += error <= kOutlierFactor * limit ? error * error : kInfinity;
    }
    squares[begin / kComparedChunk] = sum;
  });
  return std::accumulate(squares.begin(), squares.end(), 0.0) <=
         std::pow(kRmsFactor * limit, 2) * static_cast<double>(ours.size());
}

}  // namespace

bool plainly_agrees(const Graph& graph, std::span<const Tensor> inputs,
                    std::span<const std::pair<std::string, Tensor>> results, double limit) try {
  // A limit from this size on is far above the errors of long sums in f32, so the run need not be in f64.
  constexpr double kLeastLimitInF32 = 1e-4;
  std::unordered_map<std::string_view, ValueId> ids;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) ids[graph.values[id].name] = id;
  std::map<ValueId, std::vector<Tensor>> by_value;
  for (const auto& [name, tensor] : results) by_value[ids.at(name)].push_back(tensor);
  std::vector<ValueId> wanted;
  wanted.reserve(by_value.size());
  for (const auto& [id, tensors] : by_value) wanted.push_back(id);
  std::vector<Array> known(graph.values.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    known[graph.inputs[i].value] = input_array(inputs[i], graph.inputs[i].info.format);

  Context context(limit < kLeastLimitInF32 ? Element::f64 : Element::f32);
  evaluate(graph, std::move(known), wanted, context, [&](ValueId id, Array& value) {
    const auto tensors = by_value.extract(id).mapped();
    for (const Tensor& tensor : tensors) require(is_within(value, tensor, limit), "a result is not the graph's.");
    value = Array::encoded(tensors.back()).redeclared(value.declared());
  });
  return by_value.empty();
} catch (const Error&) {
  return false;
}

}  // namespace ulpscope
