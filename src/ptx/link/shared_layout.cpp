#include "ptx/link/shared_layout.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <set>
#include <tuple>
#include <vector>

namespace ulpscope::ptx {
namespace {

// The names that a kernel can reach, through its calls and through the initial values of variables.
class ReachedNames {
 public:
  ReachedNames(const Module& module, const Function& entry) : module_(module), functions_{&entry} {
    for (size_t next = 0; next < functions_.size() || !open_.empty();) {
      if (open_.empty()) {
        for (const Statement& statement : functions_[next++]->statements) {
          for (const SyntaxTerm& term : statement.operands) visit(term);
        }
        continue;
      }
      const Declaration* variable = open_.back();
      open_.pop_back();
      for (const auto& element : variable->initial) visit(element.second);
    }
  }

  bool contains(std::string_view name) const { return names_.contains(name); }
  const std::vector<const Function*>& functions() const { return functions_; }

 private:
  void visit(const SyntaxTerm& term) {
    for (const SyntaxTerm& item : term.items) visit(item);
    if (term.name.empty() || !names_.insert(term.name).second) return;
    if (const auto found = module_.function_index.find(term.name); found != module_.function_index.end()) {
      const Function* function = &module_.functions[found->second];
      if (std::ranges::count(functions_, function) == 0) functions_.push_back(function);
    }
    if (const auto found = module_.variable_index.find(term.name); found != module_.variable_index.end())
      open_.push_back(&module_.variables[found->second]);
  }

  const Module& module_;
  std::set<std::string_view> names_;
  std::vector<const Function*> functions_;
  std::vector<const Declaration*> open_;
};

// Exported symbols come first, then the others, each in the order of their first declarations. A function stands for
// the variables that it declares. Names are views of the module's text, so their addresses give that order.
struct SharedSymbol {
  bool is_internal;
  const char* symbol;
  const Declaration* variable;

  auto rank() const { return std::tuple(is_internal, symbol, variable->name.data()); }
};

// With -G, the most aligned come first, and of those the smallest. Ties are ordered as by a merge sort that deals the
// items alternately onto two piles.
std::vector<SharedSymbol> sorted_for_debugging(const std::vector<SharedSymbol>& all) {
  if (all.size() < 2) return all;
  std::array<std::vector<SharedSymbol>, 2> piles;
  for (size_t i = all.size(); i-- > 0;) piles[i % 2].push_back(all[i]);
  const auto key = [](const SharedSymbol& one) { return std::pair(-one.variable->alignment(), one.variable->bytes()); };
  std::vector<SharedSymbol> merged;
  std::ranges::merge(sorted_for_debugging(piles[0]), sorted_for_debugging(piles[1]), std::back_inserter(merged), {},
                     key, key);
  return merged;
}

int64_t rounded_up(int64_t offset, int64_t alignment) { return (offset + alignment - 1) / alignment * alignment; }

}  // namespace

SharedLayout lay_out_shared(const Module& module, const Function& entry) {
  const ReachedNames reached(module, entry);
  std::vector<SharedSymbol> order;
  const auto consider = [&](const Declaration& variable, bool is_exported, std::string_view symbol) {
    if (variable.space == Space::shared && reached.contains(variable.name))
      order.push_back({!is_exported, &symbol.front(), &variable});
  };
  for (const Declaration& variable : module.variables) consider(variable, variable.is_exported, variable.name);
  for (const Function* function : reached.functions()) {
    for (const LexicalScope& scope : function->scopes) {
      for (const auto& [name, variable] : scope.declarations)
        consider(variable, function->is_exported, module.function_index.find(function->name)->first);
    }
  }
  std::ranges::sort(order, {}, &SharedSymbol::rank);
  int64_t dynamic_alignment = 16;
  for (const SharedSymbol& placed : order) {
    if (placed.variable->is_extern) dynamic_alignment = std::max(dynamic_alignment, placed.variable->alignment());
  }
  std::erase_if(order, [](const SharedSymbol& placed) { return placed.variable->is_extern; });
  if (module.is_debug) order = sorted_for_debugging(order);

  SharedLayout layout;
  for (const SharedSymbol& placed : order) {
    const Declaration& variable = *placed.variable;
    layout.offsets[&variable] = rounded_up(layout.static_bytes, variable.alignment());
    layout.static_bytes = layout.offsets[&variable] + variable.bytes();
  }
  layout.dynamic_offset = rounded_up(layout.static_bytes, dynamic_alignment);
  return layout;
}

}  // namespace ulpscope::ptx
