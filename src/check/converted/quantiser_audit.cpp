#include "check/converted/quantiser_audit.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "base/text.h"
#include "graph/context.h"
#include "noise/size_test.h"
#include "numeric/special_values.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

// What one quantiser did to the values that it was given.
struct QuantiserLoss {
  ActivationQuantiser quantiser;
  std::string title;
  Interval range;
  Interval values{kInfinity, -kInfinity};
  int64_t count = 0;
  int64_t clipped = 0;
  bool clips_masks = false;
  // These are sums of squares. Masks are left out, since they would outweigh all else.
  double energy = 0;
  double clipping = 0;
  double rounding = 0;

  double fraction_of(double squares) const { return squares == 0 ? 0 : std::sqrt(squares / energy); }
  double rounding_fraction() const { return fraction_of(rounding); }
  double clipping_fraction() const { return fraction_of(clipping); }

  std::string clipping_text() const {
    return fmt::format(
        "{} has the range [{:.3g}, {:.3g}], and clips {} of the values, which span [{:.3g}, {:.3g}]", title, range.low,
        range.high, percent_text(static_cast<double>(clipped) / static_cast<double>(count)), values.low, values.high);
  }
  std::string rounding_text() const {
    return fmt::format("{} has the range [{:.3g}, {:.3g}], and its rounding is {} of the values", title, range.low,
                       range.high, percent_text(rounding_fraction()));
  }
};

void measure_loss(const Node& node, std::span<const Array> operands, const Array& codes, Interval clamp,
                  QuantiserLoss& loss) {
  std::vector<Array> coded(operands.begin(), operands.end());
  coded[0] = codes;
  coded[1] = coded[1].as(Element::f64).redeclared(Format::f64);
  const Array real = Context().apply("DequantizeLinear", coded, scale_layout(node));
  const Interval ends = code_range(codes.declared());
  loss.range = quantiser_range(operands, codes.declared());
  loss.count = codes.size();
  for (int64_t i = 0; i < codes.size(); ++i) {
    const double x = std::min(std::max(operands[0].at(i), clamp.low), clamp.high);
    const double error = real.at(i) - x;
    const bool is_clipped = (codes.at(i) == ends.low && error > 0) || (codes.at(i) == ends.high && error < 0);
    loss.values = {std::min(loss.values.low, x), std::max(loss.values.high, x)};
    loss.clipped += is_clipped ? 1 : 0;
    if (x < policy::kMaskLevel) {
      loss.clips_masks |= is_clipped;
    } else if (std::isfinite(error)) {
      loss.energy += x * x;
      (is_clipped ? loss.clipping : loss.rounding) += error * error;
    }
  }
}

std::string quantiser_title(const Graph& graph, const Node& node) {
  const Value& operand = graph.values[node.inputs[0]];
  if (!operand.temporary) return "quantiser of " + quote(operand.name);
  return fmt::format("quantiser in the {} {}", node.operation(), quote(node.name));
}

class QuantiserAuditor {
 public:
  QuantiserAuditor(const GraphRun& port, const AbsorbedClamps& clamps, std::span<const ActivationQuantiser> quantisers,
                   std::span<const Array> smooth_outputs)
      : port_(port), clamps_(clamps), quantisers_(quantisers), smooth_outputs_(smooth_outputs) {}

  QuantiserAudit audit(double cost_of_weights) && {
    std::vector<QuantiserLoss> losses = measure_losses();
    if (losses.empty()) return {};
    const QuantiserLoss& coarsest = *std::ranges::max_element(losses, {}, &QuantiserLoss::rounding_fraction);
    audit_.coarsest = fmt::format("The coarsest {}.", coarsest.rounding_text());
    for (const QuantiserLoss& loss : losses) {
      if (loss.rounding_fraction() <= policy::kGrossError) continue;
      audit_.defects.push_back({loss.quantiser.real,
                                {"coarse_quantiser", fmt::format("The {}.", loss.rounding_text()), true},
                                false,
                                "Narrow that quantiser's range, give it more bits, or leave this value unquantised."});
    }
    std::erase_if(losses,
                  [](const QuantiserLoss& loss) { return loss.clipping <= loss.rounding && !loss.clips_masks; });
    if (!losses.empty()) weigh_clipping(losses, cost_of_weights);
    return std::move(audit_);
  }

 private:
  std::vector<QuantiserLoss> measure_losses() const {
    std::map<ValueId, ActivationQuantiser> by_codes;
    for (const ActivationQuantiser& quantiser : quantisers_) by_codes[quantiser.codes] = quantiser;
    std::vector<QuantiserLoss> losses;
    watched_run(
        port_.graph(), port_.givens, [&](const Node& node, std::span<const Array> operands, const Array& codes) {
          const auto found = by_codes.find(node.outputs[0]);
          if (found == by_codes.end() || codes.size() == 0) return;
          const auto clamp = clamps_.find(node.outputs[0]);
          losses.push_back({found->second, quantiser_title(port_.graph(), node)});
          measure_loss(node, operands, codes,
                       clamp == clamps_.end() ? Interval{-kInfinity, kInfinity} : clamp->second.bounds, losses.back());
        });
    return losses;
  }

  // Returns the outputs' error if the quantisers after this one do not clip. With kNoValue, none does.
  double error_if_clipping_ends_at(ValueId codes) const {
    std::set<ValueId> unbounded;
    for (const ActivationQuantiser& quantiser : std::views::reverse(quantisers_)) {
      if (quantiser.codes == codes) break;
      unbounded.insert(quantiser.codes);
    }
    const Graph graph = without_clipping(port_, clamps_, unbounded);
    std::vector<Array> inputs(graph.values.size());
    for (const GraphInput& input : graph.inputs) inputs[input.value] = port_.givens[input.value];
    return worst_error(smooth_outputs_,
                       watched_run(graph, std::move(inputs), [](const Node&, std::span<const Array>, const Array&) {}));
  }

  // Clipping a mask, or what a sigmoid would flatten, does no harm. So clipping is judged by what it does to the
  // outputs.
  void weigh_clipping(std::span<const QuantiserLoss> losses, double cost_of_weights) {
    const double real = worst_error(smooth_outputs_, port_.outputs);
    const double unclipped = error_if_clipping_ends_at(kNoValue);
    // Calibration sees the model's own weights, and the port's move the values beyond any range that it finds. So
    // clipping that costs less than they do is no sign of a poor calibration.
    const double limit = std::max({policy::kClippingFactor * unclipped, policy::kHarmlessClipping,
                                   std::min(cost_of_weights, policy::kQuantisedCeiling)});
    const std::string effect =
        fmt::format("The quantisers put the outputs off by {} of their signal, and by {} if none clips",
                    percent_text(real), percent_text(unclipped));
    if (real <= limit) {
      const QuantiserLoss& worst = *std::ranges::max_element(losses, {}, &QuantiserLoss::clipping_fraction);
      audit_.notes.push_back(fmt::format("the {}. {}", worst.clipping_text(), effect));
      return;
    }
    // Bisection finds the first quantiser whose clipping, together with that of those before it, exceeds the limit.
    size_t low = 0;
    for (size_t high = losses.size() - 1; low < high;) {
      const size_t middle = (low + high) / 2;
      if (error_if_clipping_ends_at(losses[middle].quantiser.codes) > limit) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    const std::string others =
        losses.size() == 1 ? "" : fmt::format(" It is one of {} that clip more than they round.", losses.size());
    audit_.defects.push_back({losses[low].quantiser.real,
                              {"clipping", fmt::format("The {}.{} {}.", losses[low].clipping_text(), others, effect)},
                              real * real - unclipped * unclipped > std::pow(policy::kQuantisedCeiling, 2),
                              "Calibrate on inputs like these, and check that quantiser's scale and zero point."});
    audit_.defects.back().cause.is_faint = !audit_.defects.back().is_gross;
  }

  const GraphRun& port_;
  const AbsorbedClamps& clamps_;
  std::span<const ActivationQuantiser> quantisers_;
  std::span<const Array> smooth_outputs_;
  QuantiserAudit audit_;
};

}  // namespace

QuantiserAudit audit_quantisers(const GraphRun& port, const AbsorbedClamps& clamps,
                                std::span<const ActivationQuantiser> quantisers, std::span<const Array> smooth_outputs,
                                double cost_of_weights) {
  return QuantiserAuditor(port, clamps, quantisers, smooth_outputs).audit(cost_of_weights);
}

MeasuredError error_between(const Array& exact, const Array& port) {
  const Spread spread({.exact = exact.as(Element::f64).redeclared(Format::f64)}, Grid::of(Format::f32), false);
  SizeTest size{.ceiling = policy::kQuantisedCeiling};
  measure_error(spread, port, size);
  return size.error;
}

double worst_error(std::span<const Array> exact, std::span<const Array> port) {
  double worst = 0;
  for (size_t i = 0; i < std::min(exact.size(), port.size()); ++i) {
    if (!exact[i] || !port[i] || !exact[i].is_float() || exact[i].size() == 0 || exact[i].size() != port[i].size())
      continue;
    const MeasuredError error = error_between(exact[i], port[i]);
    worst = std::max({worst, error.of_size, error.of_signal});
  }
  return worst;
}

std::string percent_text(double fraction) { return ratio_text(100 * fraction) + '%'; }

}  // namespace ulpscope
