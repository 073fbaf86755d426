#include "api/commands.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>

#include "api/lifetime.h"
#include "api/plan.h"
#include "base/buffer.h"
#include "base/error.h"
#include "bindings.h"
#include "check/traced_run.h"
#include "report/render.h"

namespace ulpscope::python {
namespace {

using GivenOptions = std::vector<std::pair<std::string, Source>>;

Arguments arguments_of(const GivenOptions& given) {
  Arguments arguments;
  for (const auto& [key, value] : given) arguments.add(key, value);
  return arguments;
}

// Runs a Python callable under as_command, since Python code may read files and fail before it calls the library. A
// Python exception is written to the report files, and then raised again unchanged.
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
  run_without_gil([&] { with_requested_resources(arguments, [&] { body(arguments); }); });
}

// A report in Python may be shown as HTML later, so it includes pictures unless the caller needs only its text.
template <auto command, auto options, bool kPictures = true>
Report report_of(const GivenOptions& given) {
  Report report;
  work_as_asked(given, options(),
                [&](const Arguments& arguments) { report = command(arguments, {.pictures = kPictures}); });
  return report;
}

// Evaluates a model. Only the first overflow becomes a note, since later ones may be its consequences.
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
  nb::class_<Report>(module, "Report")
      .def_prop_ro("verdict", [](const Report& report) { return std::string(name_of(report.verdict())); })
      .def_ro("outcomes", &Report::outcomes, nb::rv_policy::copy)
      .def("text", [](const Report& report) { return render_terminal(report, /*colour=*/false); })
      .def("json", [](const Report& report) { return render_json(report); })
      .def("html", [](const Report& report) { return render_html(report); });
  module.def("as_command", call_as_command);
  module.def("release_freed_memory", release_freed_memory);
  module.def("plainly_agrees", [](const GivenOptions& given, const std::vector<Tensor>& inputs,
                                  const std::vector<std::pair<std::string, Tensor>>& results, double limit) {
    bool agrees = false;
    work_as_asked(given, run_options(), [&](const Arguments& arguments) {
      agrees = plainly_agrees(*arguments.source("MODEL").graph, inputs, results, limit);
    });
    return agrees;
  });
  module.def("check", report_of<check_as_asked, check_options>);
  module.def("pool", [](std::vector<Report> cases, const GivenOptions& given) {
    Report report;
    work_as_asked(given, check_options(),
                  [&](const Arguments& arguments) { report = pool_as_asked(std::move(cases), arguments); });
    return report;
  });
  using Lines = std::vector<std::string>;
  nb::class_<KernelCases>(module, "KernelCases")
      .def(nb::init<int64_t, double, Lines, Lines, std::string, std::string, std::string, std::string>());
  nb::class_<Finding>(module, "Finding").def(nb::init<std::string, std::string>());
  module.def("pool_for_kernel", [](std::vector<Report> cases, KernelCases kernel, std::optional<Finding> fault,
                                   const GivenOptions& given) {
    Report report;
    work_as_asked(given, check_options(), [&](const Arguments& arguments) {
      report = pool_for_kernel_as_asked(std::move(cases), std::move(kernel), std::move(fault), arguments);
    });
    return report;
  });
  module.def("diff", report_of<diff_as_asked, diff_options>);
  module.def("diff_without_pictures", report_of<diff_as_asked, diff_options, false>);
  module.def("plan", [](const GivenOptions& given) {
    std::string json;
    work_as_asked(given, plan_options(),
                  [&](const Arguments& arguments) { json = plan_json(plan_as_asked(arguments)); });
    return json;
  });
  module.def("run", run_as_asked);
}

}  // namespace ulpscope::python
