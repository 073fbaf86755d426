// The choices of a comparison or a step function, one for each element.

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "graph/operator.h"
#include "measure/sampling.h"
#include "noise/choice.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

// A margin is found by trying errors of these sizes, in sigmas, and finally an error of the full reach.
constexpr std::array kMarginSteps = {0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 5.0};

class ThresholdAlternatives : public Alternatives {
 public:
  ThresholdAlternatives(const Node& node, std::span<const Array> operands, Array exact, const Array& sigma)
      : node_(node), operands_(operands.begin(), operands.end()), sigma_(sigma), reach_(reach_among(sigma.size())) {
    exact_ = std::move(exact);
    Context context;
    Array& scores = operands_[0] = operands_[0].as(Element::f64);
    if (node.is(Family::comparison)) {
      scores = context.apply("Sub", {scores, operands_[1].as(Element::f64)});
      operands_[1] = Array::scalar(scores.declared(), 0);
    }
    scores = context.apply("Expand", {scores, Array::of(Format::i64, {exact_.rank()}, exact_.shape())});
  }

  int64_t open_count() const override {
    std::vector<bool> is_open(exact_.size());
    for (const Array& outcomes : outcomes_at(reach_)) {
      for (int64_t i = 0; i < exact_.size(); ++i) is_open[i] = is_open[i] || is_other(outcomes, i);
    }
    return std::ranges::count(is_open, true);
  }

  std::vector<Move> moves(const Array& current) const override {
    // This maps a site and an outcome to the least margin that gives the outcome.
    std::map<std::pair<int64_t, double>, double> margins;
    for_each_margin([&](double margin, std::span<const Array> tried) {
      for (const Array& outcomes : tried) {
        for (int64_t i = 0; i < exact_.size(); ++i) {
          if (!is_other(outcomes, i)) continue;
          margins.try_emplace({i, outcomes.at(i)}, margin);
          margins.try_emplace({i, exact_.at(i)}, 0);
        }
      }
    });
    std::vector<Move> found;
    for (const auto& [key, margin] : margins) {
      if (key.second != current.at(key.first)) found.push_back({key.first, margin, {key.second}});
    }
    std::ranges::stable_sort(found, {}, [](const Move& move) { return std::pair(move.site, move.margin); });
    return found;
  }

  Array admitted(const Array& wanted) const override {
    const std::vector<double> margins = margins_of(wanted);
    Array outcomes = unshared(exact_, Element::f64);
    for (int64_t i = 0; i < exact_.size(); ++i) {
      if (margins[i] >= 0) outcomes.set(i, wanted.at(i));
    }
    return outcomes;
  }

  Array drawn(double scale, Seed seed) const override {
    const auto counter = static_cast<uint32_t>(seed.bits());
    return outcomes_for([&](int64_t i, double score) {
      const double error = std::clamp(scale * bell_draw(counter + static_cast<uint32_t>(i)), -reach_, reach_);
      // Rounding makes values equal that are within a step of each other.
      const double moved = score + error * sigma_.at(i);
      return std::abs(moved) < sigma_.at(i) / 2 ? 0 : moved;
    });
  }

  Flips flips(const Array& outcomes) const override {
    const std::vector<double> margins = margins_of(outcomes);
    Flips found;
    std::set<double> scores;
    double squared_change = 0;
    for (int64_t i = 0; i < exact_.size(); ++i) {
      if (margins[i] < 0) continue;
      ++found.count;
      found.widest_margin = std::max(found.widest_margin, margins[i]);
      if (scores.insert(operands_[0].at(i)).second) found.sum_of_squares += margins[i] * margins[i];
      squared_change += std::pow(outcomes.at(i) - exact_.at(i), 2);
    }
    // The outcomes that carry information are those that differ from the median, as the few Trues of a mask do.
    std::vector<double> sorted = exact_.to_tensor().values();
    std::erase_if(sorted, [](double x) { return !std::isfinite(x); });
    const double usual = median(sorted);
    double informative = 0;
    double squared_signal = 0;
    for (const double outcome : sorted) {
      informative += outcome != usual ? 1 : 0;
      squared_signal += std::pow(outcome - usual, 2);
    }
    found.are_overwhelming = static_cast<double>(found.count) > policy::kMostOverturned * informative &&
                             squared_change > std::pow(policy::kWeakestPass, 2) * squared_signal;
    return found;
  }

 private:
  bool is_other(const Array& outcomes, int64_t i) const { return std::abs(outcomes.at(i) - exact_.at(i)) > 0; }

  // `moved` is given the index and the exact value of each score that has an error.
  Array outcomes_for(FunctionRef<double(int64_t, double)> moved) const {
    std::vector<Array> operands = operands_;
    Array& scores = operands[0] = unshared(operands_[0], Element::f64);
    for (int64_t i = 0; i < scores.size(); ++i) {
      if (sigma_.at(i) > 0) scores.set(i, moved(i, scores.at(i)));
    }
    Array outcomes = unshared(Context().evaluate(node_, operands).front(), Element::f64);
    const bool is_sawtooth = node_.is("Mod");
    for (int64_t i = 0; i < scores.size(); ++i) {
      const double shift = scores.at(i) - operands_[0].at(i);
      // A remainder follows its dividend between the jumps, and only a jump is another outcome.
      if (is_sawtooth) outcomes.set(i, outcomes.at(i) - shift);
      const bool stays = is_sawtooth && std::abs(outcomes.at(i) - exact_.at(i)) < sigma_.at(i);
      if (stays || !(sigma_.at(i) > 0)) outcomes.set(i, exact_.at(i));
    }
    return outcomes;
  }

  // Returns three sets of outcomes: with the scores lowered by `margin` sigmas, with them raised by as much, and with
  // those within that distance of zero set to zero.
  std::array<Array, 3> outcomes_at(double margin) const {
    return {
        outcomes_for([&](int64_t i, double score) { return score - margin * sigma_.at(i); }),
        outcomes_for([&](int64_t i, double score) { return score + margin * sigma_.at(i); }),
        outcomes_for([&](int64_t i, double score) { return std::abs(score) <= margin * sigma_.at(i) ? 0 : score; })};
  }

  // Visits the outcomes of ever larger errors, each with the margin that it surely needs.
  void for_each_margin(FunctionRef<void(double, std::span<const Array>)> visit) const {
    double needed = 0;
    for (const double step : kMarginSteps) visit(std::exchange(needed, step), outcomes_at(step));
    visit(needed, outcomes_at(reach_));
  }

  // The margin of each outcome, or -1 if it is the exact one or out of reach.
  std::vector<double> margins_of(const Array& wanted) const {
    std::vector<double> margins(exact_.size(), -1);
    for_each_margin([&](double margin, std::span<const Array> tried) {
      for (int64_t i = 0; i < exact_.size(); ++i) {
        if (margins[i] >= 0 || !is_other(wanted, i)) continue;
        const double outcome = wanted.at(i);
        // A step function takes every whole number between two of its values.
        const bool lies_between =
            outcome == std::floor(outcome) && (outcome - tried[0].at(i)) * (outcome - tried[1].at(i)) < 0;
        if (lies_between || std::ranges::any_of(tried, [&](const Array& x) { return x.at(i) == outcome; }))
          margins[i] = margin;
      }
    });
    return margins;
  }

  const Node& node_;
  // The first operand holds the scores, in the shape of the outcomes. A comparison of a with b is rewritten as a
  // comparison of a - b with zero.
  std::vector<Array> operands_;
  Array sigma_;
  double reach_;
};

}  // namespace

std::unique_ptr<Alternatives> threshold_alternatives(const Node& node, std::span<const Array> operands,
                                                     const Array& sigma) {
  Array exact = Context().evaluate(node, operands).front().as(Element::f64);
  if (exact.shape() != sigma.shape()) return nullptr;
  return std::make_unique<ThresholdAlternatives>(node, operands, std::move(exact), sigma);
}

}  // namespace ulpscope
