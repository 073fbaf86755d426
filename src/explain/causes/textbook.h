#pragma once

// Formulas that are right on paper, and lose values when their steps are stored.

#include <span>
#include <string_view>

#include "graph/context.h"

namespace ulpscope {

struct TextbookFormula {
  std::string_view kind;
  // This is the subject of the sentence "... loses the same values as the port". "{}" stands for the format.
  std::string_view flaw;
  std::string_view remedy;
  // Returns the node's first result with the steps stored in a format, or nothing if the formula does not apply to the
  // node.
  Array (*evaluate)(const Node&, std::span<const Array>, Format);
};

std::span<const TextbookFormula> textbook_formulas();

// Whether any of the formulas may be for this node or for one of its steps.
bool has_textbook_formula(const Node& node);

// Exact arithmetic, except in the nodes that one textbook formula applies to.
class TextbookContext : public Context {
 public:
  // With `only`, the formula is used in just that node.
  TextbookContext(const TextbookFormula& formula, Format format, const Node* only = nullptr)
      : formula_(formula), format_(format), only_(only) {}

  std::vector<Array> evaluate(const Node& node, std::span<const Array> inputs) override;

  // The nodes so far in which the formula has lost values, and not just rounded them.
  std::span<const Node* const> lossy_nodes() const { return lossy_nodes_; }

 private:
  const TextbookFormula& formula_;
  Format format_;
  const Node* only_;
  // The node of the graph that is being evaluated, which may have steps.
  const Node* outermost_ = nullptr;
  std::vector<const Node*> lossy_nodes_;
};

}  // namespace ulpscope
