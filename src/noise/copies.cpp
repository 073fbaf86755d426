#include "noise/copies.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "graph/operator.h"

namespace ulpscope {
namespace {

bool varies(const NodeRun& run, size_t index) {
  return run.operands[index].is_noisy() && (run.has_computed_settings || !run.node.op->is_setting(index));
}

std::optional<std::vector<Array>> if_comparable(std::span<const Ensemble> results,
                                                FunctionRef<std::vector<Array>()> evaluate) {
  try {
    std::vector<Array> values = evaluate();
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i] && values[i].shape() != results[i].exact.shape()) return std::nullopt;
    }
    return values;
  } catch (const Error&) {
    return std::nullopt;
  }
}

// A cast's role depends on its types. A cast to a float of more than 8 bits changes nothing unless that type is
// narrower than what ports store.
Role cast_role(const NodeRun& run) {
  const Array& input = run.operands[0].exact;
  const Format target = run.node.is("Cast") ? run.node.attributes.format("to") : run.operands[1].exact.declared();
  if (!is_float(target) || info(target).bits <= 8) return Role::decision;
  const Grid from = run.rounding.stored_grid(input.declared());
  const Grid to = coarser(run.rounding.stored_grid(target), Grid::of(target));
  const bool is_harmless =
      input.is_float() && to.fraction_bits >= from.fraction_bits && to.min_exponent <= from.min_exponent;
  return is_harmless ? Role::movement : Role::arithmetic;
}

}  // namespace

Role NodeRun::role() const {
  if (node.is(Family::cast)) return cast_role(*this);
  const bool has_floats = std::ranges::any_of(operands, [](const Ensemble& x) { return x && x.exact.is_float(); });
  return node.op->role == Role::arithmetic && !has_floats ? Role::selection : node.op->role;
}

const NodeRun& NodeRun::with_all_copies() const {
  for (Ensemble& operand : operands) {
    if (operand.deferred) operand = operand.settled();
  }
  return *this;
}

std::vector<Array> NodeRun::exact_operands() const {
  std::vector<Array> exact;
  exact.reserve(operands.size());
  for (const Ensemble& operand : operands) exact.push_back(operand.exact);
  return exact;
}

bool NodeRun::has_noisy_operands() const {
  for (size_t i = 0; i < operands.size(); ++i) {
    if (varies(*this, i)) return true;
  }
  return false;
}

std::vector<Ensemble> NodeRun::for_each_copy(std::vector<Array> exact, Element working,
                                             FunctionRef<std::vector<Array>(int, std::vector<Array>)> evaluate) const {
  std::vector<Array> shared = exact_operands();
  for (size_t i = 0; node.op->operands == Operands::working && i < shared.size(); ++i) {
    if (shared[i] && shared[i].is_float() && !operands[i].is_noisy()) shared[i] = shared[i].as(working);
  }
  std::vector<Ensemble> results = without_noise(std::move(exact));
  for (Ensemble& result : results) result.copies.resize(result ? kCopies : 0);
  const bool has_noisy_integers = std::ranges::any_of(
      operands, [](const Ensemble& operand) { return operand.is_noisy() && !operand.exact.is_float(); });

  parallel_for_each(kCopies, [&](int64_t index) {
    const auto copy = static_cast<int>(index);
    std::vector<Array> own = shared;
    for (size_t i = 0; i < own.size(); ++i) {
      if (varies(*this, i)) own[i] = operands[i].take_copy(copy);
    }
    std::optional<std::vector<Array>> values;
    if (has_noisy_integers) {
      // A tie in a size or an index can leave a copy with no result of the same shape. That copy then uses the exact
      // integer operands.
      values = if_comparable(results, [&] { return evaluate(copy, own); });
      for (size_t i = 0; i < own.size(); ++i) {
        if (!own[i].is_float()) own[i] = shared[i];
      }
    }
    if (!values) values = evaluate(copy, std::move(own));
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i]) continue;
      const bool fits = (*values)[i].shape() == results[i].exact.shape();
      results[i].copies[copy] = fits ? std::move((*values)[i]) : results[i].exact;
    }
  });

  for (Ensemble& result : results) {
    const auto is_exact = [&](const Array& copy) {
      return std::ranges::equal(copy.values<int64_t>(), result.exact.values<int64_t>());
    };
    if (!result.exact.is_float() && std::ranges::all_of(result.copies, is_exact)) result.copies.clear();
  }
  return results;
}

std::vector<Ensemble> without_noise(std::vector<Array> exact) {
  std::vector<Ensemble> results(exact.size());
  for (size_t i = 0; i < exact.size(); ++i) results[i].exact = std::move(exact[i]);
  return results;
}

}  // namespace ulpscope
