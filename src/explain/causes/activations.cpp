#include <fmt/core.h>

#include <array>

#include "explain/causes/variant.h"

namespace ulpscope {
namespace {

struct ActivationForm {
  Activation function;
  std::string_view name;
  // Only the forms of GELU have this kind of cause. Ports exchange them on purpose, and they differ very little.
  std::string_view gelu_kind;
  ValueId (*build)(Rewrite&, ValueId);
};

ValueId gated(Rewrite& rewrite, ValueId x, double slope) {
  return rewrite.op("Mul", {x, rewrite.op("Sigmoid", {rewrite.op("Mul", {x, rewrite.number(slope)})})});
}

// The rows are in the order of the enumeration Activation.
constexpr auto kForms = std::to_array<ActivationForm>({
    {Activation::gelu_erf, "exact GELU", "gelu_erf", [](Rewrite& r, ValueId x) { return r.op("Gelu", {x}); }},
    {Activation::gelu_tanh, "GELU's tanh form", "gelu_tanh",
     [](Rewrite& r, ValueId x) { return r.op("Gelu", {x}, {{"approximate", "tanh"}}); }},
    {Activation::gelu_sigmoid, "GELU's sigmoid form", "gelu_sigmoid",
     [](Rewrite& r, ValueId x) { return gated(r, x, 1.702); }},
    {Activation::silu, "SiLU", "", [](Rewrite& r, ValueId x) { return gated(r, x, 1); }},
    {Activation::relu, "ReLU", "", [](Rewrite& r, ValueId x) { return r.op("Relu", {x}); }},
    {Activation::tanh, "tanh", "", [](Rewrite& r, ValueId x) { return r.op("Tanh", {x}); }},
    {Activation::sigmoid, "a sigmoid", "", [](Rewrite& r, ValueId x) { return r.op("Sigmoid", {x}); }},
    {Activation::hard_swish, "hard swish", "", [](Rewrite& r, ValueId x) { return r.op("HardSwish", {x}); }},
    {Activation::mish, "Mish", "", [](Rewrite& r, ValueId x) { return r.op("Mish", {x}); }},
});

bool saturates(Activation function) { return function == Activation::tanh || function == Activation::sigmoid; }

void add_other_functions(const Site& site, const LiftedActivation& activation) {
  const ActivationForm& own = kForms[static_cast<size_t>(activation.function)];
  const ValueId x = activation.input;
  for (const ActivationForm& form : kForms) {
    if (&form == &own || saturates(form.function) != saturates(own.function)) continue;
    const bool both_gelu = !own.gelu_kind.empty() && !form.gelu_kind.empty();
    site.add({both_gelu ? form.gelu_kind : "activation_swapped", fmt::format("{} in place of {}", form.name, own.name),
              [&form, x](Rewrite& rewrite, double) { return form.build(rewrite, x); },
              both_gelu ? kMayBeSmall / 100 : kAlwaysGross});
  }
  site.add_omission({"activation_missing", fmt::format("leaving out {}", own.name), [x](Rewrite&, double) { return x; },
                     saturates(own.function) ? kMayBeSmall : kAlwaysGross});
  if (own.function == Activation::relu || own.function == Activation::sigmoid) {
    site.add({"activation_swapped", fmt::format("a clamp to [0, 1] in place of {}", own.name),
              [x](Rewrite& rewrite, double) { return rewrite.op("Clip", {x, rewrite.number(0), rewrite.number(1)}); }});
  }
  if (own.function != Activation::relu) return;
  site.add({"activation_swapped", "a leaky ReLU with slope {} in place of ReLU",
            [x](Rewrite& rewrite, double slope) { return rewrite.op("LeakyRelu", {x}, {{"alpha", slope}}); },
            kAlwaysGross, FittedScalar{0, {0.01, 0.1, 0.2}}});
}

// A clamp from 0 upward is an activation, as in ReLU6.
void add_clamp_variants(const Site& site) {
  if (site.input(1) == kNoValue || site.history.scalar(site.input(1)) != 0) return;
  const ValueId x = site.input(0);
  for (const Activation function : {Activation::relu, Activation::sigmoid}) {
    const ActivationForm& form = kForms[static_cast<size_t>(function)];
    site.add({"activation_swapped", fmt::format("{} in place of the clamp", form.name),
              [&form, x](Rewrite& rewrite, double) { return form.build(rewrite, x); }});
  }
  site.add_omission({"activation_missing", "leaving out the clamp", [x](Rewrite&, double) { return x; }});
}

// In act(gate) * up, proposes act(up) * gate. `gate` is the index of the operand that holds the activation.
void add_swapped_gate(const Site& site, size_t gate) {
  const Node* last = site.history.writer(site.history.source(site.input(gate)));
  const auto activation = last == nullptr ? std::nullopt : lift_activation(site.history, *last);
  const ValueId up = site.input(1 - gate);
  if (!activation || !site.history.is_data(up) || site.input_shape(0) != site.input_shape(1)) return;
  const ActivationForm& form = kForms[static_cast<size_t>(activation->function)];
  site.add({"operands_swapped", "swapping the gate and the value that it gates",
            [&form, up, x = activation->input](Rewrite& rewrite, double) {
              return rewrite.op("Mul", {form.build(rewrite, up), x});
            }});
}

}  // namespace

void add_activation_variants(const Site& site) {
  if (const auto activation = lift_activation(site.history, site.node)) return add_other_functions(site, *activation);
  for (size_t gate = 0; site.node.is("Mul") && gate < 2; ++gate) add_swapped_gate(site, gate);
  if (site.node.is("Clip")) add_clamp_variants(site);
  if (site.node.is("LeakyRelu")) {
    const double slope = site.node.attributes.number("alpha", 0.01);
    site.add(
        {"activation_swapped", fmt::format("a slope of {{}} in place of {:g}", slope),
         [&node = site.node](Rewrite& rewrite, double value) { return rewrite.with_attribute(node, "alpha", value); },
         kAlwaysGross, FittedScalar{slope, {0, 0.01, 0.1, 0.2}}});
  }
}

}  // namespace ulpscope
