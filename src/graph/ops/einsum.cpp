// Einsum, as ReduceSum and MatMul steps from left to right.

#include <algorithm>
#include <array>
#include <string>

#include "base/text.h"
#include "graph/ops/families.h"
#include "graph/ops/loops.h"

namespace ulpscope::ops {
namespace {

// Labels have one character for each axis: a letter, or for an axis under "...", its place from the right, counted from
// 1.
using Labels = std::string;
static_assert(kMaxRank < 'A');

constexpr std::string_view kEllipsis = "...";

struct EinsumTerm {
  Array array;
  Labels labels;

  int64_t extent(char label) const { return array.shape()[labels.find(label)]; }
};

bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

Labels filtered_labels(Labels labels, std::string_view others, bool shared) {
  std::erase_if(labels, [&](char label) { return has(others, label) != shared; });
  return labels;
}
Labels within(const Labels& labels, std::string_view others) { return filtered_labels(labels, others, true); }
Labels without(const Labels& labels, std::string_view others) { return filtered_labels(labels, others, false); }

Labels parse_labels(std::string_view text, int64_t hidden_axes) {
  Labels labels(text);
  const size_t dots = labels.find(kEllipsis);
  if (dots != Labels::npos) labels.erase(dots, kEllipsis.size());
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  if (!std::ranges::all_of(labels, is_letter)) fail("{} is not a list of subscripts.", quote(text));
  for (char place = 1; dots != Labels::npos && place <= hidden_axes; ++place) labels.insert(dots, 1, place);
  return labels;
}

std::vector<EinsumTerm> parse_terms(const Call& call, std::string_view text) {
  const auto count = static_cast<size_t>(std::ranges::count(text, ',') + 1);
  require(count == call.inputs.size(), "the equation has {} terms, but there are {} operands.", count,
          call.inputs.size());
  std::vector<EinsumTerm> terms;
  for (size_t i = 0; i < count; ++i) {
    const std::string_view subscripts = text.substr(0, text.find(','));
    text.remove_prefix(std::min(subscripts.size() + 1, text.size()));
    const Array& array = call.input(i);
    terms.push_back({array, parse_labels(subscripts, array.rank() - std::ssize(subscripts) + std::ssize(kEllipsis))});
    if (std::ssize(terms.back().labels) != array.rank()) {
      fail("subscripts {} do not suit shape {}.", quote(subscripts), shape_text(array.shape()));
    }
  }
  return terms;
}

Labels all_labels(std::span<const EinsumTerm> terms) {
  Labels labels;
  for (const EinsumTerm& term : terms) labels += term.labels;
  return labels;
}

// With no "->", the result has the axes under "...", and then the letters that occur once, in alphabetical order.
Labels result_labels(std::string_view equation, const Labels& used) {
  int hidden_axes = 0;
  while (hidden_axes < kMaxRank && has(used, static_cast<char>(hidden_axes + 1))) ++hidden_axes;
  const size_t arrow = equation.find("->");
  Labels labels = parse_labels(arrow == std::string_view::npos ? kEllipsis : equation.substr(arrow + 2), hidden_axes);
  for (char letter = 'A'; arrow == std::string_view::npos && letter <= 'z'; ++letter) {
    if (std::ranges::count(used, letter) == 1) labels += letter;
  }
  for (const char label : labels) {
    require(has(used, label) && std::ranges::count(labels, label) == 1,
            "in the result, subscript {} is repeated or belongs to no operand.", label);
  }
  return labels;
}

// Takes diagonals, and drops the axes that are broadcast. Each label then has one extent, and occurs once in a term.
void simplify(std::vector<EinsumTerm>& terms) {
  std::array<int64_t, 128> extents{};
  extents.fill(1);
  for (const EinsumTerm& term : terms) {
    for (size_t axis = 0; axis < term.labels.size(); ++axis) {
      int64_t& extent = extents[static_cast<uint8_t>(term.labels[axis])];
      extent = broadcast_shape({extent}, {term.array.shape()[axis]})[0];
    }
  }
  for (EinsumTerm& term : terms) {
    const Integers own_strides = row_major_strides(term.array.shape());
    Labels labels;
    Shape shape;
    Integers strides;
    for (size_t axis = 0; axis < term.labels.size(); ++axis) {
      const char label = term.labels[axis];
      if (term.array.shape()[axis] != extents[static_cast<uint8_t>(label)]) continue;
      if (!has(labels, label)) {
        labels += label;
        shape.push_back(term.array.shape()[axis]);
        strides.push_back(0);
      }
      strides[labels.find(label)] += own_strides[axis];
    }
    term = {strided_copy(term.array, shape, strides), labels};
  }
}

Integers axes_of(const EinsumTerm& term, const Labels& labels) {
  Integers axes;
  for (const char label : labels) axes.push_back(static_cast<int64_t>(term.labels.find(label)));
  return axes;
}

Shape extents_of(const EinsumTerm& term, const Labels& labels) {
  Shape extents;
  for (const char label : labels) extents.push_back(term.extent(label));
  return extents;
}

EinsumTerm summed_down_to(Context& context, const EinsumTerm& term, const Labels& needed) {
  const Integers axes = axes_of(term, without(term.labels, needed));
  if (axes.empty()) return term;
  return {context.apply("ReduceSum", {term.array}, {{"axes", axes}, {"keepdims", int64_t{0}}}),
          within(term.labels, needed)};
}

Array as_matrices(const EinsumTerm& term, const Labels& batch, const Labels& rows, const Labels& columns) {
  const auto size = [&](const Labels& labels) { return element_count(extents_of(term, labels)); };
  return transposed(term.array, axes_of(term, batch + rows + columns))
      .reshaped({size(batch), size(rows), size(columns)});
}

EinsumTerm contracted(Context& context, const EinsumTerm& left, const EinsumTerm& right, const Labels& needed) {
  const EinsumTerm a = summed_down_to(context, left, needed + right.labels);
  const EinsumTerm b = summed_down_to(context, right, needed + left.labels);
  const Labels batch = within(within(a.labels, b.labels), needed);
  const Labels inner = without(within(a.labels, b.labels), needed);
  const Labels rows = without(a.labels, b.labels);
  const Labels columns = without(b.labels, a.labels);
  Shape shape = extents_of(a, batch + rows);
  for (const char label : columns) shape.push_back(b.extent(label));
  const Array product =
      context.apply("MatMul", {as_matrices(a, batch, rows, inner), as_matrices(b, batch, inner, columns)});
  return {product.reshaped(shape), batch + rows + columns};
}

Results eval_einsum(const Call& call) {
  std::string equation(call.attributes().text("equation", ""));
  std::erase(equation, ' ');
  std::vector<EinsumTerm> terms = parse_terms(call, std::string_view(equation).substr(0, equation.find("->")));
  const Labels wanted = result_labels(equation, all_labels(terms));
  simplify(terms);
  EinsumTerm result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    result = contracted(call.context, result, terms[i], wanted + all_labels(std::span(terms).subspan(i + 1)));
  }
  result = summed_down_to(call.context, result, wanted);
  return only(transposed(result.array, axes_of(result, wanted)));
}

constexpr Operator kEinsumRows[] = {
    Operator{"Einsum", eval_einsum, Role::composite, Operands::stored, 1, kAnyCount, 1, "equation"}.in(Family::product),
};

}  // namespace

std::span<const Operator> einsum_operators() { return kEinsumRows; }

}  // namespace ulpscope::ops
