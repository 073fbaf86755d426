// Mutations that apply to any graph: a factor, a term or a step that is dropped, doubled, inverted or taken from the
// wrong place.

#include <fmt/core.h>

#include <deque>
#include <set>

#include "explain/causes/variant.h"
#include "graph/operator.h"

namespace ulpscope {
namespace {

// Returns a phrase such as "the ReduceSum's result". Corresponding values of different layers get the same phrase.
std::string described(const History& history, ValueId id) {
  const Node* writer = history.writer(history.source(id));
  while (writer != nullptr && writer->is(Family::rearrangement))
    writer = history.writer(history.source(writer->inputs[0]));
  return writer == nullptr ? "an input or a weight" : fmt::format("the {}'s result", writer->operation());
}

BuildVariant operand_alone(const Site& site, size_t operand) {
  return [x = site.input(operand), shape = site.shape()](Rewrite& rewrite, double) { return rewrite.expand(x, shape); };
}

BuildVariant as_operation(const Site& site, std::string_view name, size_t first = 0) {
  return [name, a = site.input(first), b = site.input(1 - first)](Rewrite& rewrite, double) {
    return rewrite.op(name, {a, b});
  };
}

void add_factor_variants(const Site& site, size_t factor) {
  const bool divides = site.node.is("Div");
  const std::string step =
      fmt::format("the {} by {}", divides ? "division" : "multiplication", described(site.history, site.input(factor)));
  if (site.history.is_data(site.input(1 - factor)))
    site.add_omission({"scale_missing", "leaving out " + step, operand_alone(site, 1 - factor)});
  site.add(
      {"scale_doubled", fmt::format("doing {} twice", step), [&node = site.node, factor](Rewrite& rewrite, double) {
         return rewrite.with_operand(node, 1 - factor, rewrite.add(node));
       }});
  site.add({"scale_inverted", fmt::format("a {} in place of {}", divides ? "multiplication" : "division", step),
            as_operation(site, divides ? "Mul" : "Div", 1 - factor)});
}

void add_term_variants(const Site& site) {
  const bool subtracts = site.node.is("Sub");
  for (size_t term = subtracts ? 1 : 0; term < 2; ++term) {
    const std::string name = described(site.history, site.input(term));
    site.add({"sign_flipped",
              fmt::format("{} {} in place of {} it", subtracts ? "adding" : "subtracting", name,
                          subtracts ? "subtracting" : "adding"),
              as_operation(site, subtracts ? "Add" : "Sub", 1 - term)});
    if (!subtracts) continue;
    site.add_omission({"term_missing", "leaving out the subtraction of " + name, operand_alone(site, 0)});
    site.add({"term_doubled", fmt::format("subtracting {} twice", name), [&node = site.node](Rewrite& rewrite, double) {
                return rewrite.with_operand(node, 0, rewrite.add(node));
              }});
  }
}

// Proposes that this node alone reads a value from before its last step. The other readers of the value may have been
// right.
void add_skipped_steps(const Site& site, size_t operand) {
  const History& history = site.history;
  const ValueId read = site.input(operand);
  const Node* writer = history.writer(history.source(read));
  if (writer == nullptr || history.readers(read).size() + history.readers(writer->outputs[0]).size() < 3) return;
  const bool scales = writer->is(Family::scaling);
  const size_t choices = writer->is_any_of({"Mul", "Add"}) ? 2 : 1;
  for (size_t i = 0; i < choices && !writer->is(Family::rearrangement); ++i) {
    const ValueId earlier = writer->inputs[i];
    if (!history.is_data(earlier) || !history.is_float(earlier) || history.shape(earlier) != history.shape(read))
      continue;
    Variant variant{scales ? "scale_missing" : "wrong_operand",
                    scales ? fmt::format("leaving out the factor of {} in just one of its uses, the {}",
                                         described(history, writer->inputs[1 - i]), site.node.operation())
                           : fmt::format("reading operand {} of the {} in place of its result in the {}", i,
                                         writer->operation(), site.node.operation()),
                    [&node = site.node, operand, earlier](Rewrite& rewrite, double) {
                      return rewrite.with_operand(node, operand, earlier);
                    }};
    scales ? site.add_omission(std::move(variant)) : site.add(std::move(variant));
  }
}

// Proposes changes to an operand that does not depend on the data, such as a gain or a bias by position.
void add_fixed_operand_variants(const Site& site) {
  const auto operand = site.history.fixed_operand(site.node);
  if (!operand || element_count(site.input_shape(*operand)) == 1) return;
  const auto changed = [&node = site.node, index = *operand](std::string_view name) -> BuildVariant {
    return [&node, index, name](Rewrite& rewrite, double value) {
      return rewrite.with_operand(node, index,
                                  rewrite.op(name, {node.inputs[index], rewrite.number(name == "Sub" ? 1 : value)}));
    };
  };
  if (site.node.is("Mul")) site.add({"gain_plus_one", "a gain of weight in place of 1 + weight", changed("Sub")});
  if (site.node.is(Family::addition)) {
    site.add({"constant_changed", fmt::format("{{}} times the addend of {}", shape_text(site.input_shape(*operand))),
              changed("Mul"), kAlwaysGross, FittedScalar{1, {1.1, 2, 4, 0.5, 0.25}}});
  }
}

// A norm that is spelled out ends in two factors, the inverse deviation and the gain.
void add_missing_factors(const Site& site) {
  const History& history = site.history;
  const auto gain = history.fixed_operand(site.node);
  const Node* inner = gain ? history.made_by(site.input(1 - *gain), {"Mul", "Div"}) : nullptr;
  if (inner == nullptr || history.shape(inner->inputs[0]) != site.shape() ||
      history.shape(inner->inputs[1]) == site.shape())
    return;
  site.add_omission(
      {"step_missing", "leaving out the norm with its gain", [x = inner->inputs[0]](Rewrite&, double) { return x; }});
}

// Returns the input of the branch that starts at a residual, which is the residual after its norm.
ValueId normalised(const Site& site, ValueId residual) {
  constexpr size_t kMostSteps = 24;
  std::set<ValueId> seen;
  for (std::deque<ValueId> waiting = {residual}; !waiting.empty() && seen.size() < kMostSteps; waiting.pop_front()) {
    const ValueId id = waiting.front();
    for (const Node* reader : site.history.readers(id)) {
      if (reader >= &site.node || !site.history.has(reader->outputs[0])) continue;
      if (reader->is(Family::product)) return id;
      if (seen.insert(reader->outputs[0]).second) waiting.push_back(reader->outputs[0]);
    }
  }
  return kNoValue;
}

void add_normalised_residual(const Site& site, size_t operand) {
  const ValueId later = normalised(site, site.input(operand));
  if (later == kNoValue || later == site.input(operand) ||
      element_count(site.history.shape(later)) != element_count(site.shape()))
    return;
  site.add({"wrong_operand", "a residual that is taken after the norm, in place of before it",
            [&node = site.node, operand, later, shape = site.shape()](Rewrite& rewrite, double) {
              return rewrite.with_operand(node, operand, rewrite.reshape(later, shape));
            }});
}

}  // namespace

void add_term_mutations(const Site& site) {
  const Node& node = site.node;
  const bool is_binary = node.is(Family::scaling) || node.is(Family::addition);
  if (node.is("Mul") && site.input(0) != site.input(1)) add_factor_variants(site, 0);
  if (node.is(Family::scaling)) add_factor_variants(site, 1);
  if (node.is(Family::addition)) add_term_variants(site);
  if (is_binary) add_fixed_operand_variants(site);
  if (node.is("Mul")) add_missing_factors(site);
  if (node.inputs.empty() || !site.history.is_float(site.input(0)) || node.is(Family::rearrangement) ||
      is_transparent(node))
    return;
  if (!is_binary && !node.is(Family::product) && site.input_shape(0) == site.shape()) {
    site.add_omission({"step_missing", fmt::format("leaving out the {}", node.operation()), operand_alone(site, 0)});
  }
  if (node.is(Family::norm) && site.input(1) != kNoValue) {
    site.add_omission({"scale_missing", "leaving out the norm's gain", [&node](Rewrite& rewrite, double) {
                         return rewrite.with_operand(node, 1, rewrite.op("Pow", {node.inputs[1], rewrite.number(0)}));
                       }});
  }
  if (node.is_any_of({"Sigmoid", "Softmax"}) && !site.shape().empty() && site.shape().back() > 1) {
    const bool is_sigmoid = node.is("Sigmoid");
    site.add({"activation_swapped",
              is_sigmoid ? "a softmax in place of the sigmoid" : "a sigmoid in place of the softmax",
              [x = site.input(0), is_sigmoid](Rewrite& rewrite, double) {
                return rewrite.op(is_sigmoid ? "Softmax" : "Sigmoid", {x});
              }});
  }
  if (node.is("CumSum")) {
    for (const std::string_view flag : {"exclusive", "reverse"}) {
      const int64_t other = 1 - node.attributes.integer(flag, 0);
      site.add_attribute_change("scan_mode", fmt::format("a running sum with {}={}", flag, other), flag, other);
    }
  }
  for (size_t operand = 0; operand < (is_binary ? 2 : 1); ++operand) {
    add_skipped_steps(site, operand);
    if (node.is("Add")) add_normalised_residual(site, operand);
  }
}

}  // namespace ulpscope
