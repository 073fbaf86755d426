#include "check/reference.h"

#include <variant>

#include "check/exact/check_exact.h"
#include "io/source.h"

namespace ulpscope {

Pairing RecordedReference::pair(const Port& port, const CheckOptions& options) {
  return pair_up(side_of(trace_), port.side(), options.compare.pairing);
}

Report RecordedReference::measure(Port& port, const CheckOptions& options) {
  return diff_traces(trace_, port.trace(), port.pairing(), options.compare);
}

Side ModelReference::side() const {
  Side side{.ordered = true};
  for (const StageInfo& stage : stages()) side.candidates.push_back(candidate_of(stage));
  side.produce_values = [this](ValueSink sink) { bound_.run(truest_precision(), [](size_t) { return true; }, sink); };
  return side;
}

Pairing ModelReference::pair(const Port& port, const CheckOptions& options) {
  return pair_up(side(), port.side(), options.compare.pairing);
}

Report ModelReference::measure(Port& port, const CheckOptions& options) {
  if (!std::holds_alternative<InferredRule>(options.compare.rule)) return compare_with_run(port, options.compare);
  require(!options.precision,
          "--precision derives limits from a model's operators, and {} is a launch file. Give it as the PORT, or use "
          "a rule such as --ulp.",
          bound_.name);
  CompareOptions bit_for_bit = options.compare;
  bit_for_bit.rule = ExactRule{};
  return compare_with_run(port, bit_for_bit);
}

Report ModelReference::compare_with_run(const Port& port, const CompareOptions& options) const {
  Pairing pairing = port.pairing();
  // A rule about bits refers to the formats that the model declares.
  const bool is_bitwise =
      std::holds_alternative<ExactRule>(options.rule) || std::holds_alternative<UlpRule>(options.rule);
  const std::vector<StageInfo>& stages = bound_.model->stages();
  std::vector<const Pair*> pair_of(stages.size());
  for (const Pair& pair : pairing.pairs) pair_of[pair.reference] = &pair;
  Trace expected{.ordered = true};
  std::vector<Pair> reached;
  bound_.run(
      is_bitwise ? Precision::declared() : truest_precision(), [&](size_t stage) { return pair_of[stage] != nullptr; },
      [&](size_t stage, const Tensor& value) {
        const Pair& pair = *std::exchange(pair_of[stage], nullptr);
        reached.push_back({expected.entries.size(), pair.port, pair.by});
        expected.entries.push_back({stages[stage].name_like(port.trace().entries[pair.port].name), value});
      });
  // The pairs that the run did not reach lie in branches that were not taken.
  for (const Pair* pair : pair_of) {
    if (pair != nullptr) pairing.unpaired.port.push_back(port.trace().entries[pair->port].name);
  }
  pairing.pairs = std::move(reached);
  return diff_traces(expected, port.trace(), pairing, options);
}

Trace ModelReference::read_dump(const std::string& source) const { return load_source(source); }

std::unique_ptr<Port> ModelReference::graph_as_port(const Bound<GraphModel>& port, Trace provenance,
                                                    const CheckOptions& /*options*/) {
  return std::make_unique<DevicePort>(port, std::move(provenance), [] { return DeviceFindings(); });
}

const Bound<GraphModel>& ModelReference::graph(std::string_view option) const {
  fail("{} needs a model that is a graph of operators, and {} is not.", option, bound_.name);
}

void ModelReference::take_weights(const Trace& /*weights*/, const std::string& /*source*/,
                                  PairingOptions& /*options*/) {
  graph("--weights");
}

Pairing ExactReference::pair(const Port& port, const CheckOptions& options) {
  return with_context(bound_.name, [&] {
    require_declared(options.precision.value_or(Precision::declared()));
    return pair_exact(model_, side(), port.trace(), port.side(), options.compare.pairing);
  });
}

Report ExactReference::measure(Port& port, const CheckOptions& options) {
  return with_context(bound_.name, [&] {
    return check_exact(model_, bound_.inputs, port.trace(), port.pairing(), options.compare, options.finds_causes);
  });
}

}  // namespace ulpscope
