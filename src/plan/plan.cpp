#include "plan/plan.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "graph/emulation.h"
#include "plan/precision_runs.h"

namespace ulpscope {
namespace {

// The default limit, as a multiple of the error that the precision's digits alone cause.
constexpr double kDefaultMargin = 3;

// One operation of the user's model, which may have been lowered to several nodes.
struct SourceOperation {
  WideOperation names;
  std::vector<const Node*> nodes;
  double work = 0;
  double largest = 0;
};

std::vector<SourceOperation> operations_of(const Graph& graph, const PrecisionRuns& runs) {
  std::vector<SourceOperation> operations;
  std::map<std::string, size_t> places;
  for (const Node& node : graph.nodes) {
    const PrecisionRuns::NodeFacts& facts = runs.facts(node);
    const auto result = std::ranges::find_if(node.outputs, [](ValueId id) { return id != kNoValue; });
    if ((!facts.computes_floats && facts.largest == 0) || result == node.outputs.end()) continue;
    const std::string& name = node.origin.operation.empty() ? graph.values[*result].name : node.name;
    const auto [place, is_new] = places.emplace(name, operations.size());
    if (is_new) operations.push_back({{name, node.name.empty() ? name : node.name, std::string(node.operation())}});
    SourceOperation& operation = operations[place->second];
    operation.nodes.push_back(&node);
    operation.work += facts.work;
    operation.largest = std::max(operation.largest, facts.largest);
  }
  return operations;
}

class Planner {
 public:
  using OperationSet = std::set<size_t>;

  Planner(const GraphModel& model, std::span<const Tensor> inputs, const Precision& precision, const Progress& progress)
      : graph_(model.graph()),
        runs_(model, inputs),
        operations_(operations_of(graph_, runs_)),
        base_(precision),
        progress_(progress) {}

  Plan plan(std::optional<double> max_error) {
    const OperationSet for_range = safe_range();
    const double error = run(for_range).error;
    max_error_ = max_error ? *max_error : kDefaultMargin * std::min(error, error_of_digits());
    OperationSet wide = for_range;
    if (!(error <= max_error_) || std::isinf(error)) wide = accurate(for_range);
    return described(wide, for_range);
  }

 private:
  Precision with(const OperationSet& wide) const {
    std::map<std::string, std::vector<std::string>> stages;
    for (const size_t index : wide)
      stages[operations_[index].names.operation].push_back(operations_[index].names.stage);
    Precision precision = base_;
    // A result may have the same name as a module. Naming the operator too keeps the override from matching most of
    // that module's other operations.
    for (auto& [operation, names] : stages)
      precision.overrides.push_back({{operation}, std::move(names), {{"precision", "f32"}}});
    return precision;
  }

  PrecisionRuns::Outcome run(const OperationSet& wide) const { return runs_.run(with(wide)); }

  // A converter casts the operands of a narrow operation too, so both the writer and the readers of a large value are
  // wide.
  OperationSet safe_range() const {
    OperationSet wide;
    for (size_t i = 0; i < operations_.size(); ++i) {
      const Arithmetic own = arithmetic_of(graph_, *operations_[i].nodes.back(), base_);
      const Format stored = own.stored_format(Format::f32);
      if (info(stored).bits == 16 && operations_[i].largest > max_finite(stored)) wide.insert(i);
    }
    // The remaining overflows are those of operands and sums inside an operation. One overflow hides those after it.
    while (const Node* node = run(wide).overflow) {
      const auto found = std::ranges::find_if(
          operations_, [&](const SourceOperation& one) { return std::ranges::count(one.nodes, node) > 0; });
      require(found != operations_.end() && wide.insert(found - operations_.begin()).second,
              "{} overflows even in f32.", quote(graph_.values[node->outputs[0]].name));
    }
    return wide;
  }

  // tf32 has the digits of f16 and the range of f32. The other formats have no such twin.
  double error_of_digits() const {
    Precision twin = base_;
    if (twin.base.storage != Format::f16) return std::numeric_limits<double>::infinity();
    twin.base = parse_precision("storage=tf32").base;
    return runs_.run(twin).error;
  }

  bool suffices(const OperationSet& wide) const {
    const PrecisionRuns::Outcome result = run(wide);
    return result.overflow == nullptr && result.error <= max_error_ && std::isfinite(result.error);
  }

  // Removes from `wide` as many of the group's operations as the error limit allows, and bisects a group that cannot be
  // removed whole. Returns whether any was removed.
  bool narrow(std::span<const size_t> group, OperationSet& wide, size_t& done, size_t count) const {
    OperationSet fewer = wide;
    for (const size_t index : group) fewer.erase(index);
    const bool can_be = !group.empty() && suffices(fewer);
    if (can_be) wide = std::move(fewer);
    if (can_be || group.size() <= 1) {
      done += group.size();
      if (progress_) progress_(static_cast<double>(done) / static_cast<double>(count), "planning");
      return can_be;
    }
    const bool in_first = narrow(group.first(group.size() / 2), wide, done, count);
    return narrow(group.subspan(group.size() / 2), wide, done, count) || in_first;
  }

  // Starts with all operations in f32, and narrows the most costly ones first.
  OperationSet accurate(const OperationSet& for_range) const {
    OperationSet wide;
    for (size_t i = 0; i < operations_.size(); ++i) wide.insert(i);
    require(suffices(wide), "even with every operation in f32 the error is {:.2g}, and --max-error is {:.2g}.",
            run(wide).error, max_error_);
    // Errors may cancel, so an operation that was needed may no longer be once others have gone.
    for (bool has_changed = true; has_changed;) {
      std::vector<size_t> open;
      std::ranges::set_difference(wide, for_range, std::back_inserter(open));
      std::ranges::stable_sort(open, std::greater(), [&](size_t index) { return operations_[index].work; });
      size_t done = 0;
      has_changed = narrow(open, wide, done, std::max<size_t>(open.size(), 1));
    }
    return wide;
  }

  Plan described(const OperationSet& wide, const OperationSet& for_range) const {
    Plan plan{.precision = with(wide),
              .operation_count = std::ssize(operations_),
              .max_error = max_error_,
              .error_before = run({}).error,
              .error = run(wide).error};
    double all_work = 0;
    for (size_t i = 0; i < operations_.size(); ++i) {
      const SourceOperation& operation = operations_[i];
      all_work += operation.work;
      // The overrides of `base_` count too, and so does whatever else a name matches.
      if (arithmetic_of(graph_, *operation.nodes.back(), plan.precision) ==
          arithmetic_of(graph_, *operation.nodes.back(), {.base = base_.base}))
        continue;
      plan.wide.push_back(operation.names);
      if (for_range.contains(i)) plan.wide.back().largest = operation.largest;
      plan.wide_fraction += operation.work;
    }
    plan.wide_fraction = all_work > 0 ? plan.wide_fraction / all_work : 0;
    return plan;
  }

  const Graph& graph_;
  PrecisionRuns runs_;
  std::vector<SourceOperation> operations_;
  const Precision& base_;
  const Progress& progress_;
  double max_error_ = 0;
};

}  // namespace

Plan make_plan(const GraphModel& model, std::span<const Tensor> inputs, const Precision& precision,
               std::optional<double> max_error, const Progress& progress) {
  return Planner(model, inputs, precision, progress).plan(max_error);
}

}  // namespace ulpscope
