#include <unordered_map>

#include "base/error.h"
#include "report/render.h"
#include "report/wording.h"
#include "verdict/cases.h"

namespace ulpscope {
namespace {

using wording::markup;

std::string property(std::string_view name, std::string_view value) {
  return fmt::format("      <property name=\"{}\" value=\"{}\"/>\n", markup(name), markup(value));
}

class TestSuite {
 public:
  bool has_failures() const { return failures_ > 0; }

  // CI systems show a skipped test as green, so an undecided one is a failure too, of its own type.
  void add(std::string_view name, Verdict verdict, std::string_view message, const std::vector<std::string>& lines) {
    std::string body;
    for (const std::string& line : lines) body += markup(line) + '\n';
    if (passes(verdict)) return add_case(name, fmt::format("<system-out>{}\n{}</system-out>", name_of(verdict), body));
    ++failures_;
    add_case(name,
             fmt::format(R"(<failure type="{}" message="{}">{}</failure>)", name_of(verdict), markup(message), body));
  }

  void add_error(std::string_view name, std::string_view message) {
    ++errors_;
    add_case(name, fmt::format(R"(<error type="error" message="{0}">{0}</error>)", markup(message)));
  }

  std::string document(std::string_view name, std::string_view properties) const {
    return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="{0}" failures="{1}" errors="{2}">
  <testsuite name="{3}" tests="{0}" failures="{1}" errors="{2}" skipped="0">
    <properties>
{4}    </properties>
{5}  </testsuite>
</testsuites>
)",
                       uses_.size(), failures_, errors_, markup(name), properties, cases_);
  }

 private:
  // CI systems merge the tests of one name, and a pass can then hide a failure.
  void add_case(std::string_view name, std::string_view content) {
    const std::string first = markup(name);
    std::string unique = first;
    while (!uses_.emplace(unique, 1).second) unique = fmt::format("{}#{}", first, ++uses_[first]);
    cases_ += fmt::format("    <testcase classname=\"ulpscope\" name=\"{}\">{}</testcase>\n", unique, content);
  }

  std::unordered_map<std::string, int> uses_;
  std::string cases_;
  size_t failures_ = 0;
  size_t errors_ = 0;
};

}  // namespace

std::string render_junit(const Report& report) {
  TestSuite suite;
  for (const Stage& stage : report.stages) {
    std::vector<std::string> lines = wording::details(stage);
    std::string message(name_of(stage.verdict()));
    if (!lines.empty()) message += ". " + lines.back();
    if (!stage.next_step.empty()) lines.push_back("Next: " + stage.next_step);
    suite.add(wording::label(stage), stage.verdict(), message, lines);
  }
  if (report.unpaired.stands_in_the_way()) {
    suite.add("every tensor has a partner", Verdict::undecided, "undecided. Some tensors found no partner.",
              wording::unpaired(report.unpaired, SIZE_MAX));
  }
  if (report.fault) {
    suite.add("the kernels run without a fault", Verdict::differs, report.fault->kind, {report.fault->detail});
  }
  if (!suite.has_failures() && !passes(report.verdict())) {
    const std::string reason = report.reservations.empty() ? "nothing was compared" : report.reservations.front().text;
    suite.add("the port as a whole", report.verdict(), "undecided: " + reason, all_notes(report));
  }

  std::string properties = property("verdict", name_of(report.verdict())) + property("rule", report.rule);
  for (const std::string& guess : report.guesses) properties += property("guess", guess);
  for (const std::string& note : all_notes(report)) properties += property("note", note);
  if (report.kernel && !report.kernel->replay.empty()) properties += property("replay", report.kernel->replay);
  for (const FileHash& hash : report.hashes) properties += property("sha256 " + hash.path, hash.sha256);
  return suite.document(report.port + " against " + report.reference, properties);
}

std::string render_junit_error(std::string_view message) {
  TestSuite suite;
  suite.add_error("the comparison reaches a verdict", message);
  return suite.document("ulpscope", property("error", message));
}

}  // namespace ulpscope
