#include "import/coreml/blocks.h"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "graph/evaluator.h"
#include "graph/graph_model.h"
#include "import/coreml/constexpr.h"
#include "import/coreml/fields.h"

namespace ulpscope::coreml {
namespace {

constexpr int kDeepestBlock = 32;
// Each iteration of a loop is read afresh, so a small file could otherwise stand for any amount of work.
constexpr size_t kMostUnrolledBytes = size_t{128} << 20;
// Each iteration is charged this much more, so that an empty block has a cost too.
constexpr size_t kBytesPerIteration = 2048;
// Each loop condition that depends on the inputs costs a run of the program so far.
constexpr int kMostMeasuredLoops = 256;
// coremltools nests compressions two deep. Each level may read the one below it three times.
constexpr int kDeepestCompression = 4;
constexpr std::string_view kOwnOperations[] = {"classify", "cond", "read_state", "while_loop", "write_state"};

void count_into(const Message& block, int depth, std::map<std::string, int64_t>& counts) {
  require(depth <= kDeepestBlock, "branches and loops nest more than {} deep.", kDeepestBlock);
  for (const Message& operation : block.messages(BlockField::operations)) {
    ++counts[std::string(operation.text(OperationField::type))];
    for (const Message& inner : operation.messages(OperationField::blocks)) count_into(inner, depth + 1, counts);
  }
}

std::vector<std::string_view> result_names(const Message& operation) {
  std::vector<std::string_view> names;
  for (const Message& result : operation.messages(OperationField::outputs)) {
    names.push_back(result.text(NamedTypeField::name));
  }
  return names;
}

std::string_view first_result_name(const Message& operation) {
  const std::vector<std::string_view> names = result_names(operation);
  return names.empty() ? operation.text(OperationField::type) : names.front();
}

std::vector<Type> result_types(const Message& operation) {
  std::vector<Type> types;
  for (const Message& result : operation.messages(OperationField::outputs)) {
    types.push_back(read_type(result.message(NamedTypeField::type)));
  }
  return types;
}

void require_results(size_t declared, size_t made) {
  require(declared == made, "it declares {} results, but has {}.", declared, made);
}

std::vector<Message> two_blocks(const Message& operation) {
  std::vector<Message> blocks = operation.messages(OperationField::blocks);
  require(blocks.size() == 2, "it has {} blocks, and needs 2.", blocks.size());
  return blocks;
}

// Returns a loop's condition, and the integers that it is computed from. Loops are unrolled, so their lengths must be
// known, and some follow from the inputs' shapes or integers, as that of a GRU over a flexible sequence does. Throws if
// the condition depends on floating-point values, since two precisions could then disagree on the length.
Values counts_behind(Emitter& out, ValueId condition) {
  // The highest id is visited first. An operand has a lower number than its result, so each value is taken once.
  std::set<ValueId, std::greater<>> pending = {condition};
  auto node = out.graph().nodes.rbegin();
  Values counts;
  while (!pending.empty()) {
    const ValueId id = pending.extract(pending.begin()).value();
    if (id == kNoValue || out.known(id) != nullptr) continue;
    require(!is_float(out.format(id)), "a loop whose length depends on floating-point values is not supported.");
    counts.push_back(id);
    while (node != out.graph().nodes.rend() && node->outputs.front() > id) ++node;
    const bool is_input = node == out.graph().nodes.rend();
    if (!is_input && !node->is_any_of({"Shape", "Size"})) pending.insert(node->inputs.begin(), node->inputs.end());
  }
  return counts;
}

// Runs the graph so far on these inputs, and records the counts as known. Later iterations of the loop are then
// constant-folded.
void settle_counts(Emitter& out, const Values& counts, std::span<const Tensor> inputs) {
  const GraphModel so_far(out.graph());
  Context exact;
  evaluate(so_far.graph(), so_far.bind(inputs), counts, exact, [&](ValueId id, const Array& value) {
    if (value) out.assume(id, value.to_tensor());
  });
}

}  // namespace

std::map<std::string, int64_t> count_operations(const Message& block) {
  std::map<std::string, int64_t> counts;
  count_into(block, 0, counts);
  counts.erase("const");
  std::vector<std::string> unknown;
  for (const auto& [name, count] : counts) {
    const bool is_known = find_operation(name) != nullptr || find_decompression(name) != nullptr ||
                          std::ranges::count(kOwnOperations, name) != 0;
    if (!is_known) unknown.push_back(quote(name));
  }
  require(unknown.empty(),
          "not supported: operation{} {}. Convert the model without {}, or cut out the rest with coremltools' "
          "`extract_submodel`.",
          unknown.size() == 1 ? "" : "s", join(unknown, ", "), unknown.size() == 1 ? "it" : "these");
  return counts;
}

void BlockReader::define(std::string_view name, Symbol symbol) {
  if (!scopes_.back().emplace(name, std::move(symbol)).second) fail("two values are named {}.", quote(name));
}

const Symbol& BlockReader::find(std::string_view name) const {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto found = scope->find(std::string(name)); found != scope->end()) return found->second;
  }
  fail("value {} is not an input or the result of an earlier operation.", quote(name));
}

// A value with no name is a literal.
Symbol BlockReader::to_symbol(const Message& value, std::string_view name) {
  Constant constant = read_constant(value, files_);
  if (auto* texts = std::get_if<Texts>(&constant)) return {.texts = std::move(*texts)};
  auto& tensor = std::get<Tensor>(constant);
  return {name.empty() ? out_.literal(std::move(tensor)) : out_.constant(name, std::move(tensor))};
}

Parameters BlockReader::parameters_of(const Message& operation) {
  Parameters in(out_, opset_);
  for (const Message& entry : operation.messages(OperationField::inputs)) {
    for (const Message& binding : entry.message(EntryField::value).messages(kOnlyField)) {
      in.bind(entry.text(EntryField::key), binding.has(BindingField::value)
                                               ? to_symbol(binding.message(BindingField::value), "")
                                               : find(binding.text(BindingField::name)));
    }
  }
  return in;
}

Values BlockReader::read_function(const Message& block) {
  Values outputs = read_operations(block);
  for (const auto& [state, value] : written_states_) {
    const std::string name = out_.graph().values[state].name + ".updated";
    out_.begin(name, {.operation = "write_state"});
    out_.stage(value, name, out_.types()[state].value_or(Type()));
  }
  return outputs;
}

Values BlockReader::read_operations(const Message& block) {
  for (const Message& operation : block.messages(BlockField::operations)) {
    try {
      read_operation(operation);
    } catch (const Error& error) {
      fail("{} {}: {}", operation.text(OperationField::type), quote(first_result_name(operation)), error.what());
    }
  }
  Values outputs;
  for (const std::string_view name : block.texts(BlockField::outputs)) {
    outputs.push_back(find(name).id);
    if (outputs.back() == kNoValue) fail("output {} is a string, which is not supported.", quote(name));
  }
  return outputs;
}

Values BlockReader::read_nested(const Message& block, const Values& arguments) {
  const std::vector<Message> inputs = block.messages(BlockField::inputs);
  require(inputs.size() == arguments.size(), "a block takes {} values, but is given {}.", inputs.size(),
          arguments.size());
  scopes_.emplace_back();
  for (size_t i = 0; i < inputs.size(); ++i) define(inputs[i].text(NamedTypeField::name), {arguments[i]});
  Values outputs = read_operations(block);
  scopes_.pop_back();
  return outputs;
}

void BlockReader::read_operation(const Message& operation) {
  const std::string_view type = operation.text(OperationField::type);
  const std::vector<std::string_view> names = result_names(operation);
  out_.begin(first_result_name(operation), {.operation = std::string(type)});
  Parameters in = parameters_of(operation);
  // Before CoreML8, a compressed weight has its parameters as attributes.
  const bool is_compressed = type.starts_with("constexpr_");
  for (const Message& entry : operation.messages(OperationField::attributes)) {
    const std::string_view key = entry.text(EntryField::key);
    if (type == "const" && key == "val") {
      require_results(names.size(), 1);
      return define(names[0], to_symbol(entry.message(EntryField::value), names[0]));
    }
    if (is_compressed && key != "name") in.bind(key, to_symbol(entry.message(EntryField::value), ""));
  }
  require(type != "const", "it has no value.");

  if (is_compressed) {
    decompress(operation, in);
  } else if (type == "classify") {
    classify(operation, in);
  } else {
    in.results = result_types(operation);
    // With flexible shapes, coremltools declares an extent that a reshape copies as 0.
    for (Type& result : in.results) std::ranges::replace(result.shape, 0, kFree);
    const Values results = lower(operation, in);
    require_results(names.size(), results.size());
    for (size_t i = 0; i < names.size(); ++i) define(names[i], {out_.stage(results[i], names[i], in.results[i])});
  }
  in.require_all_read();
}

Values BlockReader::lower(const Message& operation, Parameters& in) {
  const std::string_view type = operation.text(OperationField::type);
  if (type == "cond") return branch(operation, in);
  if (type == "while_loop") return unroll(operation, in);
  if (type == "read_state") {
    const auto written = written_states_.find(in.value("input"));
    return {written == written_states_.end() ? in.value("input") : written->second};
  }
  if (type == "write_state") {
    require(scopes_.size() == 1, "writing a state inside a branch or a loop is not supported.");
    written_states_[in.value("input")] = in.value("data");
    return {};
  }
  const Operation& row = *find_operation(type);
  require(!in.results.empty(), "it declares no results.");
  return row.lower(in, out_, row.op);
}

void BlockReader::decompress(const Message& operation, const Parameters& in) {
  const std::vector<std::string_view> names = result_names(operation);
  const std::vector<Type> types = result_types(operation);
  const int depth = in.compression_depth() + 1;
  require(depth <= kDeepestCompression, "a weight is compressed more than {} times over.", kDeepestCompression);
  const std::vector<Weight> weights = find_decompression(operation.text(OperationField::type))(in);
  require_results(names.size(), weights.size());
  for (size_t i = 0; i < names.size(); ++i) {
    const auto& [values, is_dense_already] = weights[i];
    if (!is_dense_already && (values.format() != types[i].format || !types[i].admits(values.shape()))) {
      fail("it expands to {} {}, but declares {}.", name_of(values.format()), shape_text(values.shape()),
           types[i].text());
    }
    define(names[i],
           {.id = out_.constant(names[i], values), .is_dense_already = is_dense_already, .compression_depth = depth});
  }
}

// The dictionary of probabilities becomes a vector in the order of the classes. A label that is text becomes its index.
void BlockReader::classify(const Message& operation, const Parameters& in) {
  const std::vector<std::string_view> names = result_names(operation);
  require_results(names.size(), 2);
  const Symbol& classes = in.symbol("classes");
  const ValueId probabilities = out_.reshape(in.value("probabilities"), {-1});
  ValueId label = out_.op("ArgMax", {probabilities}, "keepdims", 0);
  if (classes.id != kNoValue) label = out_.op("Gather", {classes.id, label});
  define(names[0], {out_.stage(label, names[0], {.format = Format::i64})});
  const Type type{.format = out_.format(probabilities),
                  .shape = {classes.id == kNoValue ? std::ssize(classes.texts) : in.extent("classes", 0)}};
  define(names[1], {out_.stage(out_.op("Identity", {probabilities}), names[1], type)});
  notes_.push_back(
      fmt::format("{} is a vector in the order of the classes{}", quote(names[1]),
                  classes.id == kNoValue ? fmt::format(", and {} an index into it", quote(names[0])) : ""));
}

Values BlockReader::branch(const Message& operation, const Parameters& in) {
  // A condition from an outer block would have a value even when the enclosing branch is not taken. This guarded copy
  // has none then.
  Values operands = {out_.guarded(in.value("pred"))};
  const std::vector<Message> blocks = two_blocks(operation);
  for (const bool when : {true, false}) {
    const Guard outer = out_.set_guard({operands[0], when});
    const Values results = read_nested(blocks[when ? 0 : 1], {});
    require_results(in.results.size(), results.size());
    operands.insert(operands.end(), results.begin(), results.end());
    out_.set_guard(outer);
  }
  out_.begin(first_result_name(operation), {.operation = "cond"});
  return out_.ops("If", operands, in.results.size());
}

// Returns whether a loop takes another iteration, or nothing if that depends on the inputs and none are given yet.
std::optional<bool> BlockReader::goes_on(const Values& conditions) {
  require(conditions.size() == 1, "a loop needs one condition, not {}.", conditions.size());
  if (out_.known(conditions[0]) == nullptr) {
    require(++measured_loops_ <= kMostMeasuredLoops, "more than {} conditions of loops depend on the inputs.",
            kMostMeasuredLoops);
    const Values counts = counts_behind(out_, conditions[0]);
    if (!inputs_) return std::nullopt;
    settle_counts(out_, counts, *inputs_);
  }
  const Tensor* condition = out_.known(conditions[0]);
  if (condition == nullptr || condition->size() != 1) fail("the length of the loop cannot be worked out.");
  return condition->values().front() != 0;
}

Values BlockReader::unroll(const Message& operation, const Parameters& in) {
  const std::vector<Message> blocks = two_blocks(operation);
  size_t iteration_bytes = kBytesPerIteration;
  for (const std::string_view block : operation.texts(OperationField::blocks)) iteration_bytes += block.size();
  Values carried = in.values("loop_vars");
  for (;;) {
    unrolled_bytes_ += iteration_bytes;
    require(unrolled_bytes_ <= kMostUnrolledBytes, "the program is longer than {} MiB once its loops are unrolled.",
            kMostUnrolledBytes >> 20);
    const std::optional<bool> continues = goes_on(read_nested(blocks[0], carried));
    if (continues.value_or(true)) carried = read_nested(blocks[1], carried);
    if (!continues) needs_inputs_ = true;
    if (!continues.value_or(false)) break;
  }
  out_.begin(first_result_name(operation), {.operation = "while_loop"});
  return carried;
}

}  // namespace ulpscope::coreml
