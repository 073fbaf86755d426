#include "explain/causes/variant.h"

#include <array>
#include <utility>

namespace ulpscope {
namespace {

bool has_numbers(const History& history, ValueId id) {
  return history.is_float(id) && element_count(history.shape(id)) > 0;
}

}  // namespace

void Site::add(Variant variant) const {
  variant.site = &node;
  variants.push_back(std::move(variant));
}

void Site::add_omission(Variant variant) const {
  variant.is_omission = true;
  add(std::move(variant));
}

void Site::add_attribute_change(std::string_view kind, std::string change, std::string_view name,
                                Attributes::Value value) const {
  Node changed = node;
  changed.attributes.set(name, std::move(value));
  add({kind, std::move(change), [changed](Rewrite& rewrite, double) { return rewrite.add(changed); }});
}

std::vector<Variant> variants_of(History& history, const Node& node, bool stage_differs) {
  // Where two variants give the same values, the earlier is named, so the generic ones come last.
  constexpr std::array kFamilies = {add_activation_variants, add_norm_variants,   add_attention_variants,
                                    add_mask_variants,       add_rotary_variants, add_spatial_variants,
                                    add_product_variants,    add_sum_variants,    add_channel_variants,
                                    add_top_k_variants,      add_operand_variants};
  std::vector<Variant> variants;
  const ValueId result = node.outputs[0];
  if (!has_numbers(history, result) || !history.is_data(result)) return variants;
  for (const auto family : kFamilies) family({history, node, variants});
  if (stage_differs) add_overflow_variants({history, node, variants});
  return variants;
}

std::vector<Variant> mutations_of(History& history, const Node& node, std::optional<int64_t> first_token) {
  constexpr std::array kFamilies = {add_rotary_mutations, add_mask_mutations, add_window_mutations,
                                    add_sum_mutations,    add_term_mutations, add_order_mutations};
  std::vector<Variant> variants;
  const Site site{history, node, variants, first_token};
  if (!has_numbers(history, node.outputs[0])) return variants;
  for (const auto family : kFamilies) {
    if (history.is_data(node.outputs[0])) family(site);
  }
  add_narrowing_mutations(site);
  for (Variant& variant : variants) variant.is_mutation = true;
  return variants;
}

bool is_weight(const History& history, ValueId id) {
  while (const Node* move = history.made_by(id, {"Reshape", "Unsqueeze", "Transpose", "Expand"})) id = move->inputs[0];
  return history.graph().values[history.source(id)].constant.has_value();
}

}  // namespace ulpscope
