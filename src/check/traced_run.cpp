#include "check/traced_run.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include "base/error.h"
#include "base/parallel.h"
#include "graph/evaluator.h"

namespace ulpscope {
namespace {

struct Squares {
  double errors = 0;
  double values = 0;
  // Of the errors that are too large for their own element.
  double largest_outlier = 0;
};

bool is_within(const Array& ours, const Tensor& theirs, double limit) {
  // One wrong element hardly moves the RMS of a large result. It may have this many times the error of the others.
  constexpr double kOutlierFactor = 16;
  // Larger values are masks, which would hide every error.
  constexpr double kLargestValue = 1e30;
  constexpr int64_t kPiece = 1 << 14;
  if (ours.shape() != theirs.shape() || ours.is_float() != is_float(theirs.format())) return false;
  if (!ours.is_float()) return std::ranges::equal(ours.values<int64_t>(), Array::from(theirs).values<int64_t>());
  std::vector<Squares> pieces((ours.size() + kPiece - 1) / kPiece);
  parallel_for(ours.size(), kPiece, [&](int64_t begin, int64_t end) {
    std::vector<double> scratch(end - begin);
    std::vector<double> given(end - begin);
    const auto own = ours.read(begin, scratch);
    theirs.read(begin, given);
    Squares sums;
    for (size_t i = 0; i < own.size(); ++i) {
      const double error = own[i] == given[i] ? 0 : std::abs(own[i] - given[i]);
      sums.errors += error * error;
      sums.values += std::abs(own[i]) < kLargestValue ? own[i] * own[i] : 0;
      if (error > kOutlierFactor * limit * std::abs(own[i]))
        sums.largest_outlier = std::max(sums.largest_outlier, error * error);
    }
    pieces[begin / kPiece] = sums;
  });
  Squares all;
  for (const Squares& sums : pieces)
    all = {all.errors + sums.errors, all.values + sums.values, std::max(all.largest_outlier, sums.largest_outlier)};
  const double allowed = limit * limit * all.values;
  return all.errors <= allowed &&
         all.largest_outlier * static_cast<double>(ours.size()) <= kOutlierFactor * kOutlierFactor * allowed;
}

}  // namespace

bool plainly_agrees(const Graph& graph, std::span<const Tensor> inputs,
                    std::span<const std::pair<std::string, Tensor>> results, double limit) try {
  // Far above the errors of long sums in f32.
  constexpr double kLeastLimitInF32 = 1e-4;
  std::unordered_map<std::string_view, ValueId> ids;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) ids[graph.values[id].name] = id;
  std::map<ValueId, std::vector<Tensor>> by_value;
  for (const auto& [name, tensor] : results) by_value[ids.at(name)].push_back(tensor);
  std::vector<ValueId> wanted;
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
