#include "api/comparison.h"

#include <filesystem>
#include <map>

#include "api/diff.h"
#include "base/error.h"
#include "base/input_guard.h"
#include "io/file.h"
#include "report/render.h"

namespace ulpscope {
namespace {

void require_one_rule(const Arguments& arguments) {
  std::string_view first;
  for (const std::string_view option : {"--precision", "--exact", "--rtol", "--atol", "--ulp", "--probabilities",
                                        "--logits", "--baseline", "--limits", "--as-weights"}) {
    if (!arguments.has(option) || (option == "--atol" && first == "--rtol")) continue;
    // Together these read as "probabilities, from logits".
    if (option == "--logits" && first == "--probabilities") continue;
    require(first.empty(), "{} and {} are two rules. Give one.", first, option);
    first = option;
  }
  require(!arguments.has("--max-probability-error") || first == "--probabilities" || first == "--logits",
          "--max-probability-error needs --probabilities or --logits.");
}

double read_limit(const Arguments& arguments, std::string_view option, double otherwise) {
  const double limit = arguments.number(option).value_or(otherwise);
  require(limit >= 0, "{} cannot be negative.", option);
  return limit;
}

Rule read_rule(const Arguments& arguments) {
  require_one_rule(arguments);
  if (arguments.has("--exact")) return ExactRule{};
  if (arguments.has("--rtol") || arguments.has("--atol")) {
    return ToleranceRule{read_limit(arguments, "--rtol", 0), read_limit(arguments, "--atol", 0)};
  }
  if (const auto steps = arguments.integer("--ulp")) {
    require(*steps >= 0, "--ulp cannot be negative.");
    return UlpRule{static_cast<uint64_t>(*steps)};
  }
  if (arguments.has("--probabilities") || arguments.has("--logits")) {
    return ProbabilityRule{arguments.has("--logits"),
                           read_limit(arguments, "--max-probability-error", ProbabilityRule{}.max_error)};
  }
  if (arguments.has("--baseline")) return BaselineRule{arguments.source("--baseline").load()};
  if (arguments.has("--limits")) return LimitsRule{read_limits(arguments.text("--limits"))};
  return InferredRule{};
}

// Checks every output file before any is written.
void require_room_for_outputs(const Arguments& arguments) {
  std::map<std::filesystem::path, std::string_view> writers;
  for (const auto& [option, updated] :
       {std::pair{"--save-map", "--map"}, {"--save-limits", "--limits"}, {"--html", ""}, {"--junit", ""}}) {
    if (!arguments.has(option)) continue;
    const std::string path = arguments.text(option);
    if (is_same_file(path, arguments.text(updated))) allow_replacing(path);
    with_context(option, [&] { require_replaceable(path); });
    std::error_code error;
    if (path_exists(path) && !std::filesystem::is_regular_file(path, error)) continue;
    const auto place = std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
    const auto [writer, is_new] = writers.emplace(place, option);
    require(is_new || place.empty(), "{} and {} would both write {}. Give each its own file.", writer->second, option,
            path);
  }
}

}  // namespace

std::vector<Option> with_comparison_options(std::vector<Option> own) {
  static constexpr Option kShared[] = {
      {"--exact", "", "Rule: every element is equal"},
      {"--rtol", "R", "Rule: |port - reference| <= atol + rtol * |reference|"},
      {"--atol", "A", "The absolute part of that rule; each of the two defaults to 0"},
      {"--ulp", "N", "Rule: at most N steps apart on the grid of the coarser format"},
      {"--probabilities", "", "Rule: each row keeps its argmax, and its probabilities stay close"},
      {"--logits", "", "The same, after a softmax"},
      {"--max-probability-error", "E", "How close (default: 0.02)"},
      {"--baseline", "SOURCE", "Rule: at most twice the error of this low-precision run of the reference"},
      {"--limits", "FILE", "Rule: the limits for each stage in this file"},
      {.names = "--only", .value = "GLOB", .help = "Compare only these stages; may repeat", .repeats = true},
      {.names = "--ignore", .value = "GLOB", .help = "Leave out these stages; may repeat", .repeats = true},
      {"--allow-missing", "", "A tensor with no partner does not make the result undecided"},
      {"--map", "FILE", "Pair names by lines such as: blk.*.ffn_out -> layers.*.mlp"},
      {"--save-map", "FILE", "Write the pairs that were made, for --map"},
      {"--save-limits", "FILE", "Write twice the measured errors, for --limits"},
      {"--html", "FILE", "Write a report with charts, as one page"},
      {"--junit", "FILE", "Write a JUnit report, with a test for each stage"},
      {"--hashes", "", "Add the SHA-256 of every file that was read"},
  };
  own.insert(own.end(), std::begin(kShared), std::end(kShared));
  return own;
}

CompareOptions read_comparison_options(const Arguments& arguments) {
  return {.rule = read_rule(arguments),
          .pairing = {.only = arguments.all("--only"),
                      .ignore = arguments.all("--ignore"),
                      .allow_missing = arguments.has("--allow-missing"),
                      .map = arguments.has("--map") ? read_name_map(arguments.text("--map")) : NameMap{}},
          .pictures = arguments.has("--html")};
}

void write_reports(Report& report, const Arguments& arguments) {
  require_room_for_outputs(arguments);
  for (const std::string_view option : {"--map", "--limits"}) {
    if (arguments.has(option)) report.files.push_back(arguments.text(option));
  }
  if (arguments.has("--hashes")) add_hashes(report);
  if (arguments.has("--save-limits") && report.verdict() == Verdict::differs) {
    report.notes.emplace_back("--save-limits gave no limit to the stages that differ");
  }

  const auto save = [&](std::string_view option, std::string (*render)(const Report&)) {
    if (arguments.has(option)) write_file(arguments.text(option), render(report));
  };
  if (!report.fault) {
    save("--save-map", name_map_text);
    save("--save-limits", limits_text);
  }
  save("--html", render_html);
  save("--junit", render_junit);
}

}  // namespace ulpscope
