#include "noise/branch_search.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "base/error.h"
#include "graph/evaluator.h"
#include "graph/operator.h"
#include "noise/descent.h"
#include "numeric/special_values.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

// Whether a node that makes choices rounds to a grid or casts to an integer.
bool is_step_function(const Node& node) { return !node.is(Family::ranking) && !node.is(Family::comparison); }

// A region on a branch of its own, which can be run again and again from one node on.
class RegionRun {
 public:
  RegionRun(History& history, const Subgraph& region)
      : branch(history.branch_in(region)), graph_(region.graph), known_(history.inputs_of(region)), inputs_(known_) {}

  // Computes and keeps all that the node and its dependents read from elsewhere. Returns the node's operands.
  std::vector<Array> start_at(const Node& start) {
    std::vector<bool> depends(graph_.values.size());
    std::vector<ValueId> wanted;
    for (const Node& node : graph_.nodes) {
      const auto is_dependent = [&](ValueId id) { return id != kNoValue && depends[id]; };
      if (&node != &start && std::ranges::none_of(node.inputs, is_dependent)) continue;
      std::ranges::copy_if(node.inputs, std::back_inserter(wanted),
                           [&](ValueId id) { return id != kNoValue && !depends[id]; });
      for (const ValueId id : node.outputs) {
        if (id != kNoValue) depends[id] = true;
      }
    }
    std::ranges::sort(wanted);
    wanted.erase(std::ranges::unique(wanted).begin(), wanted.end());
    known_ = inputs_;
    Context plain;
    BranchContext context(plain, branch);
    evaluate(graph_, inputs_, wanted, context, [&](ValueId id, Array& value) { known_[id] = value; });
    std::vector<Array> operands;
    operands.reserve(start.inputs.size());
    for (const ValueId id : start.inputs) operands.push_back(id == kNoValue ? Array() : known_[id]);
    return operands;
  }

  // Returns the region's result. It is empty if evaluation fails on this branch, as when an index is out of range.
  Array result(Context& context) const try {
    Array found;
    evaluate(graph_, known_, graph_.outputs, context, [&](ValueId, Array& value) { found = value; });
    return found.as(Element::f64);
  } catch (const Error&) {
    return {};
  }

  Branch branch;

 private:
  const Graph& graph_;
  std::vector<Array> known_;
  std::vector<Array> inputs_;
};

// A choice node's result that the stage only rearranges or casts. `places` has the index in that result of each element
// of the stage.
struct VisibleChoice {
  const Node* node = nullptr;
  bool is_first_result = false;
  Array places;
};

VisibleChoice shown_by(History& history, const Subgraph& region, const Branch& branch) {
  const std::vector<const Node*> writer = writers(region.graph);
  const auto only_moves = [&](const Node* node) {
    const auto is_data = [&](ValueId id) { return id != kNoValue && history.is_data(region.sources[id]); };
    return node != nullptr && !branch.contains(node) && (node->is(Family::cast) || node->is(Family::rearrangement)) &&
           std::ranges::none_of(std::span(node->inputs).subspan(1), is_data);
  };
  std::vector<ValueId> chain = region.graph.outputs;
  while (only_moves(writer[chain.back()])) chain.push_back(writer[chain.back()]->inputs[0]);
  const Node* const source = writer[chain.back()];
  if (!branch.contains(source)) return {};

  Array places(Element::i64, Format::i64, history.shape(region.sources[chain.back()]));
  std::iota(places.writable<int64_t>().begin(), places.writable<int64_t>().end(), 0);
  chain.pop_back();
  const ValueId result = chain.empty() ? region.graph.outputs[0] : writer[chain.back()]->inputs[0];
  for (const ValueId id : std::views::reverse(chain)) {
    const Node& node = *writer[id];
    if (node.is(Family::cast)) continue;
    std::vector<Array> operands = {places};
    for (const ValueId other : std::span(node.inputs).subspan(1)) {
      operands.push_back(other == kNoValue ? Array() : history.value(region.sources[other]));
    }
    places = Context().evaluate(node, operands)[std::ranges::find(node.outputs, id) - node.outputs.begin()];
  }
  return {source, source->op->max_outputs == 2 && result == source->outputs[0], places};
}

Array outcomes_shown(const Alternatives& alternatives, const VisibleChoice& shown, std::span<const double> port) {
  Array seen(Element::f64, Format::f64, alternatives.exact().shape());
  std::ranges::fill(seen.writable<double>(), kNan);
  for (int64_t i = 0; i < shown.places.size(); ++i) {
    const int64_t place = shown.places.values<int64_t>()[i];
    if (place < seen.size()) seen.set(place, port[i]);
  }
  return alternatives.admitted(shown.is_first_result ? alternatives.outcomes_behind(seen) : seen);
}

bool are_equal(const Array& a, const Array& b) {
  return a.size() == b.size() && std::ranges::equal(a.values<double>(), b.values<double>(), [](double x, double y) {
           return x == y || (std::isnan(x) && std::isnan(y));
         });
}

class DrawingContext : public BranchContext {
 public:
  DrawingContext(Context& inner, const Branch& branch, const Graph& graph, Draw draw, Seed seed,
                 const VisibleChoice& followed, std::span<const double> port)
      : BranchContext(inner, branch), graph_(graph), draw_(draw), seed_(seed), followed_(followed), port_(port) {}

 private:
  Array taken(const Node& node, std::span<const Array> operands, const Choice& choice) const override {
    if (draw_ == Draw::typical && node.is(Family::ranking)) return choice.taken;
    const auto alternatives = alternatives_of(node, operands, choice);
    if (!alternatives) return {};
    if (&node == followed_.node) return outcomes_shown(*alternatives, followed_, port_);
    return alternatives->drawn(draw_ == Draw::typical ? 1 : policy::kReach, seed_.then(&node - graph_.nodes.data()));
  }

  const Graph& graph_;
  Draw draw_;
  Seed seed_;
  const VisibleChoice& followed_;
  std::span<const double> port_;
};

// Whether the flips are beyond those that scores with errors of `scale` sigmas make, by more than one flip of `margin`.
bool are_beyond(const Alternatives& alternatives, const Flips& flips, double scale, double margin) {
  if (flips.sum_of_squares <= margin * margin) return false;
  double mean = 0;
  double squares = 0;
  for (int copy = 0; copy < kCopies; ++copy) {
    const double own = alternatives.flips(alternatives.drawn(scale, Seed().then(copy))).sum_of_squares;
    mean += own / kCopies;
    squares += own * own / kCopies;
  }
  return flips.sum_of_squares >
         mean + policy::kSignificance * std::sqrt(std::max(squares - mean * mean, 0.0)) + margin * margin;
}

}  // namespace

OpenChoices follow_port(History& history, const Subgraph& region, std::span<const double> port, const Array& sigma) {
  // Each pass runs the region at most once. Small regions get as many as a fraction of a second pays for.
  constexpr double kFewestPasses = 64;
  constexpr double kMostPasses = 2000;
  constexpr double kWork = 3e8;
  OpenChoices open;
  if (history.branch_in(region).empty()) return open;
  RegionRun run(history, region);
  const VisibleChoice shown = shown_by(history, region, run.branch);
  const auto passes = static_cast<int>(std::clamp(kWork / history.work_of(region, false), kFewestPasses, kMostPasses));
  Context plain;
  BranchContext context(plain, run.branch);
  // Returns how many of the node's choices are open.
  const auto follow = [&](const Node& node, int own_passes) -> int64_t {
    Choice& choice = run.branch[&node];
    const auto alternatives = alternatives_of(node, run.start_at(node), choice);
    const int64_t count = alternatives ? alternatives->open_count() : 0;
    if (count == 0 || port.empty()) return count;
    const Array& exact = alternatives->exact();
    const Array before =
        choice.taken && choice.taken.shape() == exact.shape() ? alternatives->admitted(choice.taken) : exact;
    const auto result_with = [&](const Array& outcomes) {
      choice.taken = outcomes;
      return run.result(context);
    };
    const Array after = &node == shown.node
                            ? outcomes_shown(*alternatives, shown, port)
                            : nearest_outcomes(*alternatives, before, result_with, {port, sigma}, own_passes);
    choice.taken = history.branch()[history.original(region, node)].taken = departures(after, exact);
    open.have_moved |= !are_equal(before, after);
    return count;
  };
  std::vector<const Node*> nodes;
  for (const Node& node : region.graph.nodes) {
    if (run.branch.contains(&node)) nodes.push_back(&node);
  }
  // A wrong move of an early router can turn a later one the port's way, and so look right. Hence the later ones get a
  // first try.
  for (const Node* node : nodes | std::views::drop(1) | std::views::reverse) {
    if (!port.empty() && node->is(Family::ranking) && node != shown.node) follow(*node, passes / 2);
  }
  for (const Node* node : nodes) {
    const int64_t count = follow(*node, passes);
    open.count += count;
    if (count == 0 || node == shown.node) continue;
    open.are_hidden = true;
    open.hide_thresholds |= !node->is(Family::ranking);
    open.hide_steps |= is_step_function(*node);
  }
  return open;
}

bool forget_fitted_steps(History& history, const Subgraph& region) {
  const Branch branch = history.branch_in(region);
  const Node* const shown = shown_by(history, region, branch).node;
  bool has_forgotten = false;
  for (const auto& [node, choice] : branch) {
    if (node == shown || !choice.taken || !is_step_function(*node)) continue;
    const auto moves = std::ranges::count_if(choice.taken.values<double>(), [](double x) { return !std::isnan(x); });
    if (moves < policy::kFewestFitted) continue;
    history.branch()[history.original(region, *node)].taken = {};
    has_forgotten = true;
  }
  return has_forgotten;
}

std::vector<Array> results_on_random_branches(History& history, const Subgraph& region, Draw draw,
                                              std::span<const double> port) {
  const RegionRun run(history, region);
  const VisibleChoice followed = port.empty() ? VisibleChoice() : shown_by(history, region, run.branch);
  if (!port.empty() && (followed.node == nullptr || !followed.node->is(Family::ranking))) return {};
  std::vector<Array> results;
  for (int copy = 0; copy < kCopies; ++copy) {
    Context plain;
    DrawingContext context(plain, run.branch, region.graph, draw, Seed().then(copy), followed, port);
    results.push_back(run.result(context));
  }
  return results;
}

BranchAudit audit_branch(History& history, const Subgraph& region) {
  BranchAudit audit;
  const int64_t stage_size = element_count(history.shape(region.sources[region.graph.outputs[0]]));
  const Branch branch = history.branch_in(region);
  for (const Node& node : region.graph.nodes) {
    const auto choice = branch.find(&node);
    if (choice == branch.end() || !choice->second.taken) continue;
    std::vector<Array> operands;
    operands.reserve(node.inputs.size());
    for (const ValueId id : node.inputs)
      operands.push_back(id == kNoValue ? Array() : history.value(region.sources[id]));
    const auto alternatives = alternatives_of(node, operands, choice->second);
    if (!alternatives) continue;
    const Flips flips = alternatives->flips(alternatives->admitted(choice->second.taken));
    audit.open += alternatives->open_count();
    audit.flips.count += flips.count;
    audit.flips.widest_margin = std::max(audit.flips.widest_margin, flips.widest_margin);
    audit.flips.are_overwhelming |= flips.are_overwhelming;
    // With more open codes than the stage has values, flips can be fitted to the stage's own rounding errors.
    const bool is_underdetermined = is_step_function(node) && alternatives->open_count() > stage_size;
    audit.is_biased |= !is_underdetermined &&
                       are_beyond(*alternatives, flips, policy::kRmsLimit, reach_among(alternatives->exact().size()));
    audit.is_unlikely |= are_beyond(*alternatives, flips, 1, policy::kUnlikelyMargin);
  }
  return audit;
}

}  // namespace ulpscope
