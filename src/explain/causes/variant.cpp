#include "explain/causes/variant.h"

#include <array>
#include <utility>

namespace ulpscope {

void Site::add(Variant variant) const {
  variant.site = &node;
  variants.push_back(std::move(variant));
}

void Site::add_attribute_change(std::string_view kind, std::string change, std::string_view name,
                                Attributes::Value value, double least_effect) const {
  Node changed = node;
  changed.attributes.set(name, std::move(value));
  add({kind, std::move(change), [changed](Rewrite& rewrite, double) { return rewrite.add(changed); }, least_effect});
}

std::vector<Variant> variants_of(History& history, const Node& node) {
  // Where two variants give the same values, the earlier is named, so the generic ones come last.
  constexpr std::array kFamilies = {add_activation_variants, add_norm_variants,    add_attention_variants,
                                    add_mask_variants,       add_rotary_variants,  add_spatial_variants,
                                    add_product_variants,    add_channel_variants, add_operand_variants};
  std::vector<Variant> variants;
  const ValueId result = node.outputs[0];
  if (!history.is_float(result) || !history.is_data(result) || element_count(history.shape(result)) == 0)
    return variants;
  for (const auto family : kFamilies) family({history, node, variants});
  return variants;
}

}  // namespace ulpscope
