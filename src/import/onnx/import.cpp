#include "import/onnx/import.h"

#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "graph/graph_model.h"
#include "graph/operator.h"
#include "graph/own_attributes.h"
#include "import/onnx/decoder.h"
#include "import/onnx/fields.h"
#include "import/onnx/lowering.h"
#include "import/onnx/origin.h"
#include "import/onnx/sort.h"
#include "io/file.h"

namespace ulpscope {
namespace onnx {
namespace {

constexpr const char* kNotUnrolled =
    "it lies in a branch that exact arithmetic does not take on these inputs, so it was not unrolled. Use inputs that "
    "leave the branch's condition a clear margin.";

// The names that are visible at the top level, in a branch, in one iteration of a loop, or in one call of a function.
struct NameScope {
  // The enclosing scope, whose names a branch or an iteration can see as well.
  const NameScope* outer = nullptr;
  // The attributes that a function was called with, and then its defaults.
  const std::vector<NamedAttribute>* arguments = nullptr;
  int64_t opset = 0;
  int depth = 0;
  Guard guard;
  // Inner nodes that record no origin take that of the call, the If or the loop.
  Origin origin;
  // The prefix goes before the names inside a function.
  std::string prefix;
  std::unordered_map<std::string_view, ValueId> names;
  // The caller's values, for the results of a function that no node has written yet.
  std::unordered_map<std::string_view, ValueId> results;

  NameScope inner() const {
    require_room_to_nest(depth);
    return {.arguments = arguments, .opset = opset, .depth = depth + 1, .guard = guard, .prefix = prefix};
  }

  ValueId find(std::string_view name) const {
    if (name.empty()) return kNoValue;
    if (const auto found = names.find(name); found != names.end()) return found->second;
    if (outer != nullptr) return outer->find(name);
    fail("value {} is not an input, a weight or the result of any node. Export the model again.", quote(name));
  }
};

// Adds what ONNX's attributes cannot hold. Digits that do not round to the attribute are ignored: the attribute was
// edited after they were written.
Attributes with_metadata(const Attributes& attributes, const Message& node) {
  Attributes result = attributes;
  if (onnx_property(node, NodeField::metadata_props, kResamplesProperty)) result.set(kResamples, int64_t{1});
  for (const auto& [name, value] : attributes.entries()) {
    const double* narrow = std::get_if<double>(&value);
    if (narrow == nullptr) continue;
    const auto digits = onnx_property(node, NodeField::metadata_props, std::string(kF64PropertyPrefix) + name);
    if (!digits) continue;
    double wide = *narrow;
    std::from_chars(digits->data(), digits->data() + digits->size(), wide);
    if (static_cast<float>(wide) == *narrow) result.set(name, wide);
  }
  return result;
}

const NamedAttribute* find_attribute(const std::vector<NamedAttribute>& attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &NamedAttribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

// Returns the attributes with their references to a function's arguments resolved. A reference to an argument that was
// not given drops the attribute.
std::vector<NamedAttribute> resolve_attributes(std::vector<Message> protos, const NameScope& scope) {
  std::vector<NamedAttribute> attributes;
  for (Message& proto : protos) {
    const std::string_view name = proto.text(AttributeField::name);
    const std::string_view reference = proto.text(AttributeField::ref);
    if (reference.empty()) {
      attributes.push_back({name, std::move(proto)});
    } else if (const auto* argument = scope.arguments ? find_attribute(*scope.arguments, reference) : nullptr) {
      attributes.push_back({name, argument->proto});
    }
  }
  return attributes;
}

std::string function_key(std::string_view domain, std::string_view name, std::string_view overload) {
  return fmt::format("{}\n{}\n{}", is_default_domain(domain) ? "" : domain, name, overload);
}

void require_count(std::string_view what, int64_t count, int fewest, int most) {
  if (count < fewest) fail("it has {} {}, and needs at least {}.", count, what, fewest);
  if (count > most) fail("it has {} {}, and takes at most {}.", count, what, most);
}

std::vector<ValueId> find_all(const std::vector<std::string_view>& names, const NameScope& scope) {
  std::vector<ValueId> values(names.size());
  std::ranges::transform(names, values.begin(), [&](std::string_view name) { return scope.find(name); });
  while (!values.empty() && values.back() == kNoValue) values.pop_back();
  return values;
}

void require_counts(const Node& node, const Operator& op) {
  require_count("operands", std::ssize(node.inputs), op.min_inputs, op.max_inputs);
  // A lowering checks its own operands, some of which may be left out although later ones are given.
  for (int i = 0; op.eval != nullptr && i < op.min_inputs; ++i)
    require(node.inputs[i] != kNoValue, "operand {} is missing.", i);
  require_count("results", std::ssize(node.outputs), 0, op.max_outputs);
}

// Every value of a scope is declared before any of its nodes is read, so that outer names are taken before inner ones.
class Importer {
 public:
  Importer(const std::string& path, const OnnxRun* run) : draft_(run), decoder_(path) { graph_.files.push_back(path); }

  ImportedOnnx import(const Message& model) && {
    require(model.has(ModelField::graph) && model.has(ModelField::opset_import),
            "it has no {}. Was the copy cut short, or is the file not an ONNX model?",
            model.has(ModelField::graph) ? "list of operator sets" : "graph");
    for (Message& function : model.messages(ModelField::functions)) {
      const std::string key = function_key(function.text(FunctionField::domain), function.text(FunctionField::name),
                                           function.text(FunctionField::overload));
      functions_[key] = std::move(function);
    }
    const Message body = model.message(ModelField::graph);
    NameScope scope{.opset = ProtoDecoder::opset(model.messages(ModelField::opset_import))};
    add_weights(body, scope);
    add_inputs(body, model.integer(ModelField::ir_version), scope);
    add_nodes(body.messages(GraphField::node), scope);
    for (const Message& output : body.messages(GraphField::output)) decoder_.refuse_containers(output);
    decoder_.report();
    if (!draft_.unsupplied.empty()) fail("{}", advice_on_random_results(draft_.unsupplied));
    graph_.outputs = outputs_of(body, scope);
    for (const ValueId id : graph_.outputs) {
      if (draft_.sequence(id) != nullptr) decoder_.refuse_type("sequence");
    }
    decoder_.report();
    require(!graph_.outputs.empty(), "the graph has no outputs. Export the model again.");
    add_module_results(body, scope);
    for (std::string& file : decoder_.external_files()) graph_.files.push_back(std::move(file));
    return {std::move(graph_), needs_run_ && draft_.run == nullptr, std::move(draft_.random_results)};
  }

 private:
  ValueId declare(std::string_view name, NameScope& scope) {
    if (scope.names.contains(name)) fail("two values are named {}. Give each a name of its own.", quote(name));
    const auto result = scope.results.extract(name);
    return scope.names[name] = result ? result.mapped() : draft_.add_value(scope.prefix + std::string(name));
  }

  void add_weights(const Message& body, NameScope& scope) {
    if (body.has(GraphField::sparse_initializer)) {
      // The names of sparse weights are not read, so nothing that uses them can be read either.
      decoder_.refuse_type("sparse tensor");
      decoder_.report();
    }
    for (const Message& weight : body.messages(GraphField::initializer)) {
      const ValueId value = declare(onnx_tensor_name(weight), scope);
      graph_.values[value].constant = decoder_.tensor(weight);
    }
  }

  void add_inputs(const Message& body, int64_t ir_version, NameScope& scope) {
    for (const Message& proto : body.messages(GraphField::input)) {
      const std::string_view name = proto.text(ValueInfoField::name);
      const bool is_weight = scope.names.contains(name) && graph_.values[scope.names[name]].constant;
      // Before version 4, every weight had to be listed as an input.
      if (is_weight && ir_version < 4) continue;
      GraphInput input{is_weight ? scope.names[name] : declare(name, scope), decoder_.input(proto)};
      input.info.fallback.swap(graph_.values[input.value].constant);
      if (draft_.evaluator) {
        require(graph_.inputs.size() < draft_.run->inputs.size(), "the file changed while it was read.");
        draft_.evaluator->bind(input.value, input_array(draft_.run->inputs[graph_.inputs.size()], input.info.format));
      }
      graph_.inputs.push_back(std::move(input));
    }
  }

  void add_module_results(const Message& body, const NameScope& scope) {
    for (const Message& property : body.messages(GraphField::metadata_props)) {
      const std::string_view key = property.text(PropertyField::key);
      if (!key.starts_with(kResultPropertyPrefix)) continue;
      // Another tool may have removed the value since.
      const auto value = scope.names.find(key.substr(kResultPropertyPrefix.size()));
      if (value != scope.names.end())
        graph_.values[value->second].modules = listed_modules(property.text(PropertyField::value));
    }
  }

  static std::vector<ValueId> outputs_of(const Message& body, const NameScope& scope) {
    std::vector<ValueId> outputs;
    for (const Message& output : body.messages(GraphField::output)) {
      outputs.push_back(scope.find(output.text(ValueInfoField::name)));
      require(outputs.back() != kNoValue, "output {} has no name.", outputs.size() - 1);
    }
    return outputs;
  }

  void add_nodes(std::vector<Message> protos, NameScope& scope) {
    declare_results(protos, scope);
    for (const Message& proto : sorted_nodes(std::move(protos))) add_node(proto, scope);
  }

  void declare_results(const std::vector<Message>& protos, NameScope& scope) {
    draft_.spend(std::ssize(protos));
    for (const Message& proto : protos) {
      origins_.announce(proto);
      for (const std::string_view name : proto.texts(NodeField::output)) {
        if (!name.empty()) declare(name, scope);
      }
    }
  }

  void add_node(const Message& proto, const NameScope& scope) {
    const std::string_view domain = proto.text(NodeField::domain);
    const std::string_view type = proto.text(NodeField::op_type);
    const auto attributes = resolve_attributes(proto.messages(NodeField::attribute), scope);
    Node node{.outputs = find_all(proto.texts(NodeField::output), scope),
              .opset = static_cast<int>(scope.opset),
              .guard = scope.guard,
              .origin = origins_.read(proto)};
    if (node.origin.module.empty()) node.origin.module = scope.origin.module;
    if (node.origin.line.empty()) node.origin.line = scope.origin.line;
    if (const std::string_view name = proto.text(NodeField::name); !name.empty()) {
      node.name = scope.prefix + std::string(name);
    } else if (!node.outputs.empty()) {
      node.name = graph_.values[node.outputs[0] == kNoValue ? node.outputs.back() : node.outputs[0]].name;
    }
    const std::string where = fmt::format("{} node {}", printable(type), quote(node.name));
    with_context(where, [&] { node.inputs = find_all(proto.texts(NodeField::input), scope); });

    const auto function = functions_.find(function_key(domain, type, proto.text(NodeField::overload)));
    if (function != functions_.end()) return add_call(node, function->second, attributes, scope);
    const LoweredOperator* lowered = find_lowered_operator(is_default_domain(domain) ? "" : domain, type);
    if (lowered == nullptr && !is_default_domain(domain)) return decoder_.refuse_operator(domain, type);
    if (scope.opset < kOldestOpset || scope.opset > kNewestOpset) decoder_.refuse_opset(scope.opset);
    if (type == "If") return add_if(std::move(node), attributes, scope);
    with_context(where, [&] {
      lowered != nullptr ? add_lowered(*lowered, std::move(node), attributes, scope)
                         : add_operation(std::move(node), proto, attributes);
    });
  }

  void add_lowered(const LoweredOperator& row, Node node, std::vector<NamedAttribute> attributes,
                   const NameScope& scope) {
    using Kind = LoweredOperator::Kind;
    if (node.opset < kOldestOpset || node.outputs.empty()) return;
    needs_run_ |= row.needs_run();
    require_counts(node, row.signature);
    Body body;
    if (row.kind == Kind::loop) {
      const NamedAttribute* attribute = find_attribute(attributes, "body");
      require(attribute != nullptr, "it has no body.");
      body = read_body(attribute->proto.message(AttributeField::g), node, scope);
      std::erase_if(attributes, [](const NamedAttribute& other) { return other.name == "body"; });
    }
    node.attributes = decoder_.attributes(row.signature, attributes);
    if (row.kind == Kind::random) {
      draft_.random_results.push_back(
          {graph_.values[node.outputs[0]].name, std::string(row.signature.name), node.attributes});
    }
    Lowering lowering(draft_, std::move(node), row.signature.name);
    lowering.body = &body;
    if (!row.needs_run() || draft_.reaches(scope.guard)) return row.lower(lowering);
    // Even so, one iteration is read, to list its stages and whatever in it is not supported.
    const ValueId unknown = lowering.unavailable(kNotUnrolled);
    if (body.import) body.import(std::vector(body.input_count, unknown));
    for (size_t i = 0; i < lowering.node.outputs.size(); ++i) lowering.give(i, unknown);
  }

  // All iterations share the body's weights.
  Body read_body(const Message& proto, const Node& owner, const NameScope& scope) {
    NameScope around = scope.inner();
    around.outer = &scope;
    around.depth = scope.depth;
    add_weights(proto, around);
    const std::vector<Message> inputs = proto.messages(GraphField::input);
    const std::vector<Message> nodes = sorted_nodes(proto.messages(GraphField::node));
    draft_.spend(std::ssize(nodes));
    Body body{.input_count = inputs.size()};
    for (const Message& output : proto.messages(GraphField::output))
      body.outputs.push_back(ProtoDecoder::declared(output));
    body.import = [this, proto, inputs, nodes, around = std::move(around),
                   origin = owner.origin](std::span<const ValueId> operands) {
      NameScope iteration = around.inner();
      iteration.outer = &around;
      iteration.origin = origin;
      draft_.spend(1);
      for (size_t i = 0; i < inputs.size(); ++i) iteration.names[inputs[i].text(ValueInfoField::name)] = operands[i];
      declare_results(nodes, iteration);
      for (const Message& node : nodes) add_node(node, iteration);
      return outputs_of(proto, iteration);
    };
    return body;
  }

  void add_operation(Node node, const Message& proto, const std::vector<NamedAttribute>& attributes) {
    const std::string_view type = proto.text(NodeField::op_type);
    if (type == "Constant") {
      require_count("results", std::ssize(node.outputs), 1, 1);
      graph_.values[node.outputs[0]].constant = decoder_.constant(attributes);
      return;
    }
    const Operator* op = find_operator(type);
    if (op == nullptr) return decoder_.refuse_operator("", type);
    // An older operator of the same name may have other operands and attributes. Its opset has been refused.
    if (node.opset < kOldestOpset) return;
    require_counts(node, *op);
    if (std::ranges::any_of(node.inputs, [&](ValueId id) { return draft_.sequence(id) != nullptr; })) {
      require(type == "Identity", "it takes tensors, but is given a sequence.");
      if (!node.outputs.empty()) draft_.copy(node.inputs[0], node.outputs[0], node);
      return;
    }
    node.attributes = with_metadata(decoder_.attributes(*op, attributes), proto);
    node.op = find_operator(type, node.attributes);
    if (!node.outputs.empty()) graph_.nodes.push_back(std::move(node));
  }

  void add_if(Node node, const std::vector<NamedAttribute>& attributes, const NameScope& scope) {
    require(node.inputs.size() == 1, "If node {} must have one operand, but has {}.", quote(node.name),
            node.inputs.size());
    if (scope.guard.condition != kNoValue) {
      // A condition from an outer scope would have a value even when the enclosing branch is not taken. This guarded
      // copy has none then.
      const ValueId condition = draft_.add_value(node.name + "/condition", true);
      draft_.copy(std::exchange(node.inputs[0], condition), condition, node);
    }
    for (const bool when : {true, false}) {
      const std::string_view name = when ? "then_branch" : "else_branch";
      const NamedAttribute* attribute = find_attribute(attributes, name);
      require(attribute != nullptr, "If node {} has no {}.", quote(node.name), name);
      const Message body = attribute->proto.message(AttributeField::g);
      NameScope branch = scope.inner();
      branch.outer = &scope;
      branch.guard = {node.inputs[0], when};
      branch.origin = node.origin;
      add_weights(body, branch);
      add_nodes(body.messages(GraphField::node), branch);
      const std::vector<ValueId> results = outputs_of(body, branch);
      require(results.size() >= node.outputs.size(), "If node {} has {} results, but its {} has {}.", quote(node.name),
              node.outputs.size(), name, results.size());
      node.inputs.insert(node.inputs.end(), results.begin(), results.begin() + std::ssize(node.outputs));
    }
    pass_on_sequences(node);
    node.op = find_operator("If");
    if (!node.outputs.empty()) graph_.nodes.push_back(std::move(node));
  }

  // Takes the results that are sequences out of an If. Such results are settled at import, by the branch that the run
  // takes.
  void pass_on_sequences(Node& node) {
    for (size_t i = node.outputs.size(); i-- > 0;) {
      const size_t then_operand = 1 + i;
      const size_t else_operand = 1 + node.outputs.size() + i;
      if (draft_.sequence(node.inputs[then_operand]) == nullptr &&
          draft_.sequence(node.inputs[else_operand]) == nullptr)
        continue;
      Lowering lowering(draft_, node, "If");
      if (draft_.reaches(node.guard)) {
        const bool holds = lowering.decide(node.inputs[0], "the condition") != 0;
        lowering.give(i, node.inputs[holds ? then_operand : else_operand]);
      } else {
        lowering.give(i, lowering.unavailable(kNotUnrolled));
      }
      node.inputs.erase(node.inputs.begin() + else_operand);
      node.inputs.erase(node.inputs.begin() + then_operand);
      node.outputs.erase(node.outputs.begin() + i);
    }
  }

  void add_call(const Node& call, const Message& function, std::vector<NamedAttribute> arguments,
                const NameScope& scope) {
    const std::string_view name = function.text(FunctionField::name);
    const auto parameters = function.texts(FunctionField::input);
    const auto results = function.texts(FunctionField::output);
    require(call.inputs.size() <= parameters.size() && call.outputs.size() <= results.size(),
            "node {} has {} operands and {} results, but function {} has {} and {}.", quote(call.name),
            call.inputs.size(), call.outputs.size(), quote(name), parameters.size(), results.size());
    for (const NamedAttribute& argument : arguments) {
      if (argument.proto.has(AttributeField::g)) decoder_.refuse_attribute(name, argument.name);
    }
    for (NamedAttribute& fallback : resolve_attributes(function.messages(FunctionField::attribute_proto), {})) {
      arguments.push_back(std::move(fallback));
    }

    NameScope body = scope.inner();
    body.arguments = &arguments;
    body.origin = call.origin;
    body.prefix = call.name + "/";
    if (const int64_t opset = ProtoDecoder::opset(function.messages(FunctionField::opset_import))) body.opset = opset;
    for (size_t i = 0; i < parameters.size(); ++i) {
      body.names[parameters[i]] = i < call.inputs.size() ? call.inputs[i] : kNoValue;
    }
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      if (call.outputs[i] != kNoValue) body.results[results[i]] = call.outputs[i];
    }
    add_nodes(function.messages(FunctionField::node), body);
    // A result needs a copy if it is also an operand, or is returned twice.
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      if (call.outputs[i] == kNoValue) continue;
      if (const ValueId value = body.find(results[i]); value != call.outputs[i])
        draft_.copy(value, call.outputs[i], call);
    }
  }

  Draft draft_;
  Graph& graph_ = draft_.graph;
  ProtoDecoder decoder_;
  OriginReader origins_;
  std::unordered_map<std::string, Message> functions_;
  bool needs_run_ = false;
};

}  // namespace
}  // namespace onnx

ImportedOnnx import_onnx(const std::string& path, const OnnxRun* run) {
  const Bytes contents = map_file(path);
  return with_context(path, [&] {
    require_contents(contents);
    return onnx::Importer(path, run).import(Message(contents));
  });
}

}  // namespace ulpscope
