#include "base/error.h"
#include "report/render.h"
#include "report/wording.h"

namespace ulpscope {
namespace {

using wording::markup;

// CI systems show a skipped test as green, so an undecided one is a failure too, of its own type.
std::string test_case(std::string_view name, Verdict verdict, std::string_view message,
                      const std::vector<std::string>& lines) {
  std::string body;
  for (const std::string& line : lines) body += markup(line) + '\n';
  const std::string content = passes(verdict) ? fmt::format("<system-out>{}\n{}</system-out>", name_of(verdict), body)
                                              : fmt::format(R"(<failure type="{}" message="{}">{}</failure>)",
                                                            name_of(verdict), markup(message), body);
  return fmt::format("    <testcase classname=\"ulpscope\" name=\"{}\">{}</testcase>\n", markup(name), content);
}

std::string property(std::string_view name, std::string_view value) {
  return fmt::format("      <property name=\"{}\" value=\"{}\"/>\n", markup(name), markup(value));
}

}  // namespace

std::string render_junit(const Report& report) {
  std::string cases;
  size_t tests = report.stages.size();
  size_t failures = 0;
  for (const Stage& stage : report.stages) {
    std::vector<std::string> lines = wording::details(stage);
    std::string message(name_of(stage.verdict()));
    if (!lines.empty()) message += ". " + lines.back();
    if (!stage.next_step.empty()) lines.push_back("Next: " + stage.next_step);
    cases += test_case(stage.name, stage.verdict(), message, lines);
    failures += passes(stage.verdict()) ? 0 : 1;
  }
  if (report.unpaired.stands_in_the_way()) {
    cases += test_case("every tensor has a partner", Verdict::undecided, "undecided. Some tensors found no partner.",
                       wording::unpaired(report.unpaired, SIZE_MAX));
    ++tests;
    ++failures;
  }
  if (report.fault) {
    cases += test_case("the kernels run without a fault", Verdict::differs, report.fault->kind, {report.fault->detail});
    ++tests;
    ++failures;
  }
  if (failures == 0 && !report.reservations.empty()) {
    cases += test_case("the port as a whole", report.verdict(), "undecided: " + report.reservations.front().text,
                       report.notes);
    ++tests;
    ++failures;
  }

  std::string properties = property("verdict", name_of(report.verdict())) + property("rule", report.rule);
  for (const std::string& guess : report.guesses) properties += property("guess", guess);
  for (const std::string& note : report.notes) properties += property("note", note);
  for (const FileHash& hash : report.hashes) properties += property("sha256 " + hash.path, hash.sha256);
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="{0}" failures="{1}" errors="0">
  <testsuite name="{2}" tests="{0}" failures="{1}" errors="0" skipped="0">
    <properties>
{3}    </properties>
{4}  </testsuite>
</testsuites>
)",
                     tests, failures, markup(report.port + " against " + report.reference), properties, cases);
}

}  // namespace ulpscope
