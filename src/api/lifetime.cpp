#include "api/lifetime.h"

#include <exception>
#include <filesystem>

#include "base/error.h"
#include "base/input_guard.h"
#include "io/file.h"
#include "report/render.h"

namespace ulpscope {
namespace {

namespace fs = std::filesystem;

struct ReportForm {
  std::string_view option;
  std::string (*render_error)(std::string_view message);
};

constexpr ReportForm kReportForms[] = {{"--junit", render_junit_error}, {"--html", render_html_error}};

// No command reads a file that starts like this.
bool holds_report(const std::string& path) {
  return file_starts_with(path, "<?xml") || file_starts_with(path, "<!DOCTYPE html");
}

// A command that fails may not have come to all of its inputs, so the guard does not know them. An error therefore
// replaces only a file that cannot be an input.
bool cannot_be_input(const std::string& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error) || fs::is_empty(path, error) || holds_report(path)) return true;
  const std::string extension = extension_of(fs::canonical(path, error).string());
  return (extension == "xml" || extension == "html") && fs::hard_link_count(path, error) == 1;
}

void replace_reports(const Arguments& arguments, std::string_view message, bool (*may_replace)(const std::string&)) {
  for (const ReportForm& form : kReportForms) {
    const std::string path = arguments.source(form.option).name;
    if (path.empty() || !may_replace(path)) continue;
    try {
      write_file(path, form.render_error(message));
    } catch (const Error&) {
      // The user hears of the first error only. An old verdict must still go, and emptying its file needs no room.
      std::error_code ignored;
      if (holds_report(path)) fs::resize_file(path, 0, ignored);
    }
  }
}

}  // namespace

void as_command(const Arguments& arguments, FunctionRef<void()> body) {
  // This is what stays if the process is killed.
  replace_reports(arguments, "the run has not finished. It was stopped, or is still going.", holds_report);
  with_input_guard([&] {
    try {
      body();
    } catch (const std::exception& error) {
      write_error_reports(arguments, error.what());
      throw;
    }
  });
}

void write_error_reports(const Arguments& arguments, std::string_view message) {
  replace_reports(arguments, message, cannot_be_input);
}

}  // namespace ulpscope
