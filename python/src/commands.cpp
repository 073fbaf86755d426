#include "api/commands.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>

#include "api/lifetime.h"
#include "base/error.h"
#include "base/input_guard.h"
#include "bindings.h"
#include "report/render.h"

namespace ulpscope::python {
namespace {

using GivenOptions = std::vector<std::pair<std::string, Source>>;

Arguments arguments_of(const GivenOptions& given) {
  Arguments arguments;
  for (const auto& [key, value] : given) arguments.add(key, value);
  return arguments;
}

// A command starts in Python, which may read files and fail before the library is called.
nb::object call_as_command(const GivenOptions& reports, const nb::callable& body) {
  nb::object result;
  std::exception_ptr raised;
  try {
    as_command(arguments_of(reports), [&] {
      try {
        result = body();
      } catch (const nb::python_error& error) {
        raised = std::current_exception();
        const auto message = nb::cast<std::string>(nb::str(error.value()));
        fail("{}", message.empty() ? nb::type_name(error.type()).c_str() : message);
      }
    });
  } catch (const std::exception&) {
    if (!raised) throw;
  }
  if (raised) std::rethrow_exception(raised);
  return result;
}

void work_as_asked(const GivenOptions& given, const std::vector<Option>& known,
                   FunctionRef<void(const Arguments&)> body) {
  const Arguments arguments = arguments_of(given);
  arguments.require_only(known);
  work([&] { with_requested_threads(arguments, [&] { body(arguments); }); });
}

// The report as text, JSON and HTML.
template <auto command, auto options>
std::vector<std::string> rendered(const GivenOptions& given) {
  std::vector<std::string> forms;
  work_as_asked(given, options(), [&](const Arguments& arguments) {
    const Report report = command(arguments, {.pictures = true});
    forms = {render_terminal(report, /*colour=*/false), render_json(report), render_html(report)};
  });
  return forms;
}

// An overflow hides those after it, so only the first becomes a note.
Trace run_as_asked(const GivenOptions& given) {
  RunResult result;
  work_as_asked(given, run_options(), [&](const Arguments& arguments) { result = run_model(run_request(arguments)); });
  const auto event = std::ranges::find_if(result.range_events, [](const RangeEvent& e) { return e.loss.overflow > 0; });
  if (event != result.range_events.end()) {
    result.trace.notes.push_back(fmt::format("{}: {} of {} {} overflow {}; largest {:.3g}", event->stage.name_like(""),
                                             event->loss.overflow, event->loss.values, event->part,
                                             name_of(event->loss.format), event->loss.largest));
  }
  return std::move(result.trace);
}

}  // namespace

void bind_commands(nb::module_& module) {
  module.def("as_command", call_as_command);
  module.def("require_replaceable", require_replaceable);
  module.def("check", rendered<check_as_asked, check_options>);
  module.def("diff", rendered<diff_as_asked, diff_options>);
  module.def("run", run_as_asked);
}

}  // namespace ulpscope::python
