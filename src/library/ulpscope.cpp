#include "ulpscope/ulpscope.h"

#include <algorithm>

#include "api/commands.h"
#include "api/lifetime.h"
#include "base/error.h"
#include "base/text.h"
#include "report/render.h"

namespace ulpscope {
namespace {

Tensor borrowed(const TensorView& view) {
  const Format format = parse_format(view.format);
  const size_t size = element_count(view.shape) * bytes_of(format);
  require(view.data != nullptr || size == 0, "the pointer to its elements is null.");
  return {format, view.shape, Bytes(nullptr, {static_cast<const std::byte*>(view.data), size})};
}

// `role` is what messages call tensors in memory.
Source source_of(const Tensors& tensors, const std::string& role) {
  if (tensors.views.empty()) return {tensors.source};
  Trace trace{.ordered = true};
  for (const TensorView& view : tensors.views) {
    with_context(fmt::format("{}: tensor {}", role, quote(view.name)),
                 [&] { trace.entries.push_back({view.name, borrowed(view)}); });
  }
  return {role, std::make_shared<const Trace>(std::move(trace))};
}

// Takes "--name", "--name VALUE" and "--name=VALUE".
Arguments read_words(const Options& words, const std::vector<Option>& known) {
  Arguments arguments;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const size_t equals = word->find('=');
    const std::string key = word->substr(0, equals);
    const auto option = std::ranges::find(known, key, &Option::key);
    const bool is_switch = option != known.end() && option->is_switch();
    std::string value;
    if (equals != std::string::npos) {
      value = word->substr(equals + 1);
    } else if (!is_switch && word + 1 != words.end()) {
      value = *++word;
    }
    arguments.add(key, {value});
  }
  return arguments;
}

// Adding the operands may fail too, so it happens within the command.
void run_as_command(const Options& words, const std::vector<Option>& known, FunctionRef<void(Arguments&)> add_operands,
                    FunctionRef<void(const Arguments&)> body) {
  Arguments arguments = read_words(words, known);
  as_command(arguments, [&] {
    add_operands(arguments);
    arguments.require_only(known);
    with_requested_resources(arguments, [&] { body(arguments); });
  });
}

void add_model(const std::string& model, const Tensors& inputs, Arguments& arguments) {
  arguments.add("MODEL", {model});
  if (const Source source = source_of(inputs, "inputs"); !source.empty()) arguments.add("--inputs", source);
}

Outcome outcome_of(const Report& report) {
  return {passes(report.verdict()), std::string(name_of(report.verdict())), report.first_difference().value_or(""),
          render_terminal(report, /*colour=*/false), render_json(report)};
}

}  // namespace

Outcome v1::check(const std::string& model, const Tensors& port, const Tensors& inputs, const Options& options) {
  const auto add_operands = [&](Arguments& arguments) {
    add_model(model, inputs, arguments);
    arguments.add("PORT", source_of(port, "port"));
  };
  Report report;
  run_as_command(options, check_options(), add_operands,
                 [&](const Arguments& arguments) { report = check_as_asked(arguments); });
  return outcome_of(report);
}

Outcome v1::diff(const Tensors& reference, const Tensors& port, const Options& options) {
  const auto add_operands = [&](Arguments& arguments) {
    arguments.add("REFERENCE", source_of(reference, "reference"));
    arguments.add("PORT", source_of(port, "port"));
  };
  Report report;
  run_as_command(options, diff_options(), add_operands,
                 [&](const Arguments& arguments) { report = diff_as_asked(arguments); });
  return outcome_of(report);
}

std::vector<StageValues> v1::run(const std::string& model, const Tensors& inputs, const Options& options) {
  const auto add_operands = [&](Arguments& arguments) { add_model(model, inputs, arguments); };
  std::vector<StageValues> stages;
  run_as_command(options, run_options(), add_operands, [&](const Arguments& arguments) {
    const RunResult result = run_model(run_request(arguments));
    for (const NamedTensor& entry : result.trace.entries) {
      const Tensor& tensor = entry.tensor;
      stages.push_back({entry.name, std::string(name_of(tensor.format())), tensor.shape(), tensor.values()});
    }
  });
  return stages;
}

}  // namespace ulpscope
