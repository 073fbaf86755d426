#include "ulpscope/ulpscope.h"

#include <algorithm>

#include "api/commands.h"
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

// Adds "--name", "--name VALUE" and "--name=VALUE", and then checks all of the arguments.
void add_words(const Options& words, const std::vector<Option>& known, Arguments& arguments) {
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
  arguments.require_only(known);
}

Arguments model_arguments(const std::string& model, const Tensors& inputs) {
  Arguments arguments;
  arguments.add("MODEL", {model});
  if (const Source source = source_of(inputs, "inputs"); !source.empty()) arguments.add("--inputs", source);
  return arguments;
}

Outcome compare(Report (*command)(const Arguments&, const ReportOptions&), const Arguments& arguments) {
  Report report;
  with_requested_threads(arguments, [&] { report = command(arguments, {}); });
  return {passes(report.verdict()), std::string(name_of(report.verdict())), report.first_difference().value_or(""),
          render_terminal(report, /*colour=*/false), render_json(report)};
}

}  // namespace

Outcome v1::check(const std::string& model, const Tensors& port, const Tensors& inputs, const Options& options) {
  Arguments arguments = model_arguments(model, inputs);
  arguments.add("PORT", source_of(port, "port"));
  add_words(options, check_options(), arguments);
  return compare(check_as_asked, arguments);
}

Outcome v1::diff(const Tensors& reference, const Tensors& port, const Options& options) {
  Arguments arguments;
  arguments.add("REFERENCE", source_of(reference, "reference"));
  arguments.add("PORT", source_of(port, "port"));
  add_words(options, diff_options(), arguments);
  return compare(diff_as_asked, arguments);
}

std::vector<StageValues> v1::run(const std::string& model, const Tensors& inputs, const Options& options) {
  Arguments arguments = model_arguments(model, inputs);
  add_words(options, run_options(), arguments);
  std::vector<StageValues> stages;
  with_requested_threads(arguments, [&] {
    const RunResult result = run_model(run_request(arguments));
    for (const NamedTensor& entry : result.trace.entries) {
      const Tensor& tensor = entry.tensor;
      stages.push_back({entry.name, std::string(name_of(tensor.format())), tensor.shape(), tensor.values()});
    }
  });
  return stages;
}

}  // namespace ulpscope
