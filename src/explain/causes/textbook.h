#pragma once

// Formulas that are right on paper, and lose values when their steps are stored.

#include <span>
#include <string_view>

#include "graph/context.h"

namespace ulpscope {

struct TextbookFormula {
  std::string_view kind;
  // The subject of "... loses the same values as the port". "{}" stands for the format.
  std::string_view flaw;
  std::string_view remedy;
  // The node's first result with the steps stored in a format, or nothing if the formula is not for this node.
  Array (*evaluate)(const Node&, std::span<const Array>, Format);
};

std::span<const TextbookFormula> textbook_formulas();

// Whether any of the formulas may be for this node or for one of its steps.
bool has_textbook_formula(const Node& node);

// Exact arithmetic, but for the nodes that one formula is for.
class TextbookContext : public Context {
 public:
  TextbookContext(const TextbookFormula& formula, Format format) : formula_(formula), format_(format) {}

  std::vector<Array> evaluate(const Node& node, std::span<const Array> inputs) override;

 private:
  const TextbookFormula& formula_;
  Format format_;
};

}  // namespace ulpscope
