#include "graph/cut.h"

#include <algorithm>

#include "graph/operator.h"
#include "graph/ops/loops.h"
#include "graph/own_attributes.h"

namespace ulpscope {
namespace {

// The 16 noisy copies of a part of this size fit a last-level cache, and those of the smallest cut value do not.
constexpr int64_t kPartElements = 1 << 16;
constexpr int64_t kSmallestCut = 1 << 19;
// At most this many elements of a weight are decoded at a time, unless a panel of the least width is larger.
constexpr int64_t kLargestPanel = 1 << 21;
// Each block of queries reads all the keys again.
constexpr int64_t kFewestQueries = 128;

constexpr int kHeadAxis = -3;
constexpr int kQueryAxis = -2;

// An axis that the array lacks has extent 1, as in broadcasting.
int64_t extent_at(const Array& x, int axis) { return x && x.rank() >= -axis ? x.shape().end()[axis] : 1; }

bool has_one_result(const Node& node) {
  return !node.outputs.empty() && std::ranges::count(node.outputs, kNoValue) + 1 == std::ssize(node.outputs) &&
         node.outputs[0] != kNoValue;
}

// Cuts every operand that is not broadcast along the axis. Returns nothing if one has another extent there.
std::optional<Cut> broadcasting_cut(std::span<const Array> operands, const Division& division) {
  Cut cut{division};
  for (const Array& operand : operands) {
    const int64_t extent = extent_at(operand, division.axis);
    if (extent != 1 && extent != division.units) return std::nullopt;
    cut.axes.push_back(extent == 1 ? 0 : division.axis);
  }
  return cut;
}

std::optional<Cut> cut_by_columns(const Node& node, std::span<const Array> operands, int64_t least_width) {
  const Array& weight = operands[1];
  const int weight_axis = node.attributes.integer("transB", 0) != 0 ? -2 : -1;
  const int64_t columns = extent_at(weight, weight_axis);
  const int64_t depth = weight.size() / columns;
  const int64_t rows = std::max<int64_t>(operands[0].size() / depth, 1);
  if (rows * columns < kSmallestCut && weight.size() < 2 * kLargestPanel) return std::nullopt;
  const int64_t widest = std::min(kPartElements / rows, kLargestPanel / depth);
  const int64_t width = std::max<int64_t>(widest / least_width, 1) * least_width;
  const int64_t bias_extent = operands.size() > 2 ? extent_at(operands[2], -1) : 1;
  if (columns < 2 * width || (bias_extent != 1 && bias_extent != columns)) return std::nullopt;
  Cut cut{{-1, columns, width}, {0, weight_axis, bias_extent == 1 ? 0 : -1}};
  cut.axes.resize(operands.size());
  return cut;
}

// Whether the node picks positions along earlier axes only.
bool picks_before(const Node& node, std::span<const Array> operands, int axis) {
  const int rank = operands[0].rank();
  const auto is_before = [&](int64_t own) { return (own < 0 ? own : own - rank) < axis; };
  if (node.is("Gather")) return is_before(node.axis());
  return node.is("Slice") && operands.size() > 3 && operands[3] &&
         std::ranges::all_of(operands[3].integers(), is_before);
}

}  // namespace

Array Division::part_of(const Array& whole, int64_t index) const {
  const int64_t unit = extent_at(whole, axis) / units;
  return ops::sliced(whole, whole.rank() + axis, index * step * unit, std::min(step, units - index * step) * unit);
}

void Division::insert(const Array& part, int64_t index, Array& whole) const {
  const int64_t unit = extent_at(part, axis) / std::min(step, units - index * step);
  if (!whole) {
    Shape shape = part.shape();
    shape.end()[axis] = units * unit;
    whole = Array(part.element(), part.declared(), shape);
  }
  ops::insert_slice(part, part.rank() + axis, index * step * unit, whole);
}

Node Cut::node_for(const Node& node, int64_t index) const {
  Node own = node;
  if (node.is("Attention") && division.axis == kQueryAxis)
    own.attributes.set(kFirstQuery, node.attributes.integer(kFirstQuery, 0) + index * division.step);
  return own;
}

std::optional<Cut> attention_cut(const Node& node, std::span<const Array> operands) {
  constexpr size_t kMask = 3;
  constexpr size_t kPastKeys = 4;
  constexpr size_t kLengths = 6;
  const auto given = [&](size_t index) { return index < operands.size() ? operands[index] : Array(); };
  // The search for causes may set the softmax's axis.
  if (!node.is("Attention") || !has_one_result(node) || node.attributes.has("softmax_axis")) return std::nullopt;
  const auto is_headed = [](const Array& x) { return x.rank() == 4 && x.size() > 0; };
  if (!std::ranges::all_of(operands.first(kMask), is_headed)) return std::nullopt;
  const Shape& queries = operands[0].shape();
  const int64_t keys =
      extent_at(operands[1], kQueryAxis) + (given(kPastKeys) ? extent_at(given(kPastKeys), kQueryAxis) : 0);
  const int64_t scores = queries[0] * queries[1] * queries[2] * keys;
  if (scores < kSmallestCut) return std::nullopt;

  // Shapes that do not suit each other are left for the operator to refuse.
  const int64_t groups = extent_at(operands[1], kHeadAxis);
  const auto suits = [&](size_t index) {
    const int64_t heads = extent_at(given(index), kHeadAxis);
    if (index == 0) return heads % groups == 0;
    return index == kMask ? heads == 1 || heads == queries[1] : !given(index) || heads == groups;
  };
  Cut cut{{kHeadAxis, groups, std::max<int64_t>(kPartElements * groups / scores, 1)},
          std::vector<int>(operands.size())};
  for (size_t i = 0; i < std::min(operands.size(), kLengths); ++i) {
    if (!suits(i)) return std::nullopt;
    if (extent_at(operands[i], kHeadAxis) > 1) cut.axes[i] = kHeadAxis;
  }
  if (cut.division.parts() > 1) return cut;

  // One group of heads cannot be divided, so the queries are divided. That is not possible if sequence lengths are
  // given, since the positions of the queries are then counted from the end.
  const int64_t mask_rows = extent_at(given(kMask), kQueryAxis);
  cut = {{kQueryAxis, queries[2], std::max(kPartElements * queries[2] / scores, kFewestQueries)},
         std::vector<int>(operands.size())};
  if (cut.division.parts() < 2 || given(kLengths) || (mask_rows != 1 && mask_rows != queries[2])) return std::nullopt;
  cut.axes[0] = kQueryAxis;
  if (mask_rows > 1) cut.axes[kMask] = kQueryAxis;
  return cut;
}

std::optional<Cut> product_cut(const Node& node, std::span<const Array> operands, int64_t least_width) {
  if (!node.is(Family::product) || !node.is_any_of({"MatMul", "Gemm"})) return std::nullopt;
  const Array& a = operands[0];
  const Array& b = operands[1];
  if (!a.is_float() || a.rank() < 2 || b.rank() < 2 || a.size() == 0 || b.size() == 0) return std::nullopt;
  if (b.rank() == 2) return cut_by_columns(node, operands, least_width);
  const int64_t heads = extent_at(a, kHeadAxis);
  const int64_t scores = a.size() / a.shape().back() * b.shape().back();
  if (scores < kSmallestCut || heads < 2) return std::nullopt;
  return broadcasting_cut(operands, {kHeadAxis, heads, std::max<int64_t>(kPartElements * heads / scores, 1)});
}

std::optional<Cut> continued_cut(const Node& node, std::span<const Array> operands, size_t operand,
                                 const Division& division) {
  if (!has_one_result(node)) return std::nullopt;
  const int rank = operands[operand].rank();
  const bool is_batched = node.is("MatMul") && node.is(Family::product) && division.axis <= kHeadAxis &&
                          operands[0].rank() >= 2 && operands[1].rank() >= 2;
  const bool is_within_part =
      node.is(Family::softmax) && (node.axis() < 0 ? node.axis() : node.axis() - rank) > division.axis;
  if (node.op->is_elementwise || is_batched || is_within_part) return broadcasting_cut(operands, division);
  if (operand != 0 || !picks_before(node, operands, division.axis)) return std::nullopt;
  Cut cut{division, std::vector<int>(operands.size())};
  cut.axes[0] = division.axis;
  return cut;
}

Array evaluate_in_parts(const Node& node, std::span<const Array> operands, const Cut& cut, Context& context) {
  Array result;
  for (int64_t index = 0; index < cut.division.parts(); ++index) {
    std::vector<Array> parts(operands.begin(), operands.end());
    for (size_t i = 0; i < parts.size(); ++i) {
      if (cut.axes[i] != 0) parts[i] = cut.division.along(cut.axes[i]).part_of(parts[i], index);
    }
    cut.division.insert(evaluate_node(cut.node_for(node, index), parts, context).front(), index, result);
  }
  return result;
}

}  // namespace ulpscope
