#include "api/reproducer.h"

#include <algorithm>
#include <array>
#include <deque>
#include <filesystem>

#include "api/excerpt.h"
#include "base/error.h"
#include "base/input_guard.h"
#include "base/os/unfinished.h"
#include "base/text.h"
#include "import/onnx/export.h"
#include "io/file.h"
#include "io/save.h"
#include "io/zip_names.h"

namespace ulpscope {
namespace {

namespace fs = std::filesystem;

// The first line of the README, by which a folder is known to be ours.
constexpr std::string_view kReproducerMark = "<!-- ulpscope reproducer, version 1 -->";
constexpr auto kReproducerFiles = std::to_array<std::string_view>(
    {"README.md", "model.onnx", "model.onnx.data", "inputs.npz", "expected.npz", "port.npz"});

// Files are written here first, so that a failure leaves no mixture of two reproducers.
class Staging {
 public:
  explicit Staging(const fs::path& folder) : folder_(folder), staging_(folder / ".ulpscope-unfinished") {
    std::error_code error;
    fs::remove_all(staging_.path(), error);
    fs::create_directories(staging_.path(), error);
    require(!error, "the folder cannot be written: {}.", error.message());
    for (const std::string_view name : kReproducerFiles) files_.emplace_back(path(name));
  }

  std::string path(std::string_view name) const { return fs::path(staging_.path()) / name; }

  void commit() const {
    for (const std::string_view name : kReproducerFiles) {
      std::error_code error;
      fs::remove(folder_ / name, error);
      if (!error && path_exists(path(name))) fs::rename(path(name), folder_ / name, error);
      require(!error, "{} cannot be replaced: {}.", name, error.message());
    }
  }

 private:
  fs::path folder_;
  Unfinished staging_;
  std::deque<Unfinished> files_;
};

// Names may repeat, but the report has them in the order of the pairs.
const Pair& pair_behind(const Stage& stage, const Report& report, const CheckSubject& subject) {
  auto earlier = std::count_if(report.stages.data() + report.weight_count, &stage, [&](const Stage& other) {
    return other.name == stage.name && other.port_name == stage.port_name;
  });
  return *std::ranges::find_if(subject.pairing.pairs, [&](const Pair& pair) {
    return subject.port.entries[pair.port].name == stage.port_name &&
           subject.model.stages()[pair.reference].name_like(stage.port_name) == stage.name && earlier-- == 0;
  });
}

// NumPy must find each array under the name that the model has for it, so no name may need encoding in an archive.
void give_archive_names(Excerpt& excerpt) {
  Graph& graph = excerpt.graph;
  const auto rename = [&](std::string& name) {
    if (encode_member_name(name) == name) return;
    std::string plain = name;
    std::ranges::replace_if(plain, [](char c) { return c == '/' || c == '\\' || c == '.' || c == '%'; }, '_');
    while (std::ranges::count(graph.values, plain, &Value::name) > 0) plain += '_';
    for (Value& value : graph.values) {
      if (value.name == name) value.name = plain;
    }
    for (NamedTensor& entry : excerpt.inputs.entries) {
      if (entry.name == name) entry.name = plain;
    }
    name = plain;
  };
  for (GraphInput& input : graph.inputs) rename(input.info.name);
  rename(excerpt.output.name);
}

std::string rule_options(const CheckRequest& request, const Stage& stage) {
  const Rule& rule = request.options.compare.rule;
  if (const auto* tolerance = std::get_if<ToleranceRule>(&rule)) {
    return fmt::format("--rtol {} --atol {}", tolerance->rtol, tolerance->atol);
  }
  if (const auto* ulps = std::get_if<UlpRule>(&rule)) return fmt::format("--ulp {}", ulps->steps);
  if (std::holds_alternative<ExactRule>(rule)) return "--exact";
  const bool needs_file = request.options.precision && !request.options.precision->overrides.empty();
  return std::holds_alternative<InferredRule>(rule) && !needs_file ? "--precision " + stage.precision : "RULE";
}

std::string readme_text(const Excerpt& excerpt, const CheckRequest& request, const Report& report, const Stage& stage) {
  std::string text = fmt::format("{}\n# {}\n\nCut from {}, where the verdict on {} was `{}` (rule: {}).\n\n",
                                 kReproducerMark, printable(stage.name), quote(request.reference.model),
                                 quote(request.port.model), name_of(stage.verdict()), printable(report.rule));
  for (const Finding& cause : stage.causes) text += fmt::format("Cause: {}\n\n", printable(cause.detail));
  text += "| file | holds |\n|---|---|\n| `model.onnx` | the stage alone |\n";
  for (const GraphInput& input : excerpt.graph.inputs) {
    text += fmt::format("| `inputs.npz` | {}, {} |\n", quote(input.info.name), input.info.type_text());
  }
  text += fmt::format(
      "| `expected.npz` | {}, {}: the exact result, rounded once |\n| `port.npz` | what the port computed |\n\n"
      "Run the port's code for this stage on the inputs, and check its result in place of `port.npz`:\n\n"
      "    ulpscope check model.onnx port.npz {}{}\n",
      quote(excerpt.output.name), excerpt.output.type_text(),
      excerpt.graph.inputs.empty() ? "" : "--inputs inputs.npz ", rule_options(request, stage));
  return text;
}

}  // namespace

void require_room_for_reproducer(const std::string& folder) {
  require(!folder.empty() && (is_folder(folder) || !path_exists(folder)), "--reproducer: {} is not a folder.",
          quote(folder));
  const std::string readme = fs::path(folder) / "README.md";
  const bool is_ours = file_starts_with(readme, kReproducerMark);
  for (const std::string_view name : kReproducerFiles) {
    const std::string path = fs::path(folder) / name;
    if (!path_exists(path)) continue;
    require(is_ours, "--reproducer would replace {}, which it did not write. Name a new folder.", path);
    with_context("--reproducer", [&] { require_replaceable(path); });
  }
}

std::string write_reproducer(const CheckSubject& subject, const Graph& declared, const CheckRequest& request,
                             const Report& report) {
  const Stage* stage = first_failure(std::span(report.stages).subspan(report.weight_count));
  if (stage == nullptr) return "wrote no reproducer, since no computed stage fails";
  const Pair& pair = pair_behind(*stage, report, subject);
  if (subject.model.stages()[pair.reference].operation.empty()) {
    return fmt::format("wrote no reproducer, since {} is an input or a weight", quote(stage->name));
  }
  auto excerpt = cut_out_stage(subject, declared, pair, request.options.precision.value_or(Precision::declared()));
  if (!excerpt) return fmt::format("wrote no reproducer, since the model does not reach {}", quote(stage->name));
  give_archive_names(*excerpt);

  with_context("--reproducer " + *request.reproducer, [&] {
    const Staging staging(*request.reproducer);
    write_file(staging.path("README.md"), readme_text(*excerpt, request, report, *stage));
    export_onnx(excerpt->graph, {&excerpt->output, 1}, staging.path("model.onnx"));
    if (!excerpt->inputs.entries.empty()) save_trace(excerpt->inputs, staging.path("inputs.npz"));
    save_trace({.entries = {{excerpt->output.name, excerpt->expected}}}, staging.path("expected.npz"));
    save_trace({.entries = {{excerpt->output.name, excerpt->actual}}}, staging.path("port.npz"));
    staging.commit();
  });
  const size_t nodes = excerpt->graph.nodes.size();
  return fmt::format("wrote {} to {}, as a model of {} node{}", quote(stage->name), *request.reproducer, nodes,
                     nodes == 1 ? "" : "s");
}

}  // namespace ulpscope
