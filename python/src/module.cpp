#include <exception>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/kernel_fault.h"
#include "base/text.h"
#include "base/version.h"
#include "bindings.h"

namespace ulpscope::python {
namespace {

template <typename... Arguments>
void raise_as(const char* type_name, const Arguments&... arguments) {
  const nb::object type = nb::module_::import_("ulpscope._errors").attr(type_name);
  PyErr_SetObject(type.ptr(), type(arguments...).ptr());
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const KernelFault& fault) {
    raise_as("KernelFault", printable(fault.what()), fault.kind());
  } catch (const Error& error) {
    raise_as("Error", printable(error.what()));
  }
}

}  // namespace

void run_without_gil(FunctionRef<void()> body) {
  std::exception_ptr from_handler;
  const auto handler_raised = [&] {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) from_handler = std::make_exception_ptr(nb::python_error());
    return from_handler != nullptr;
  };
  try {
    const nb::gil_scoped_release released;
    run_interruptibly(handler_raised, body);
  } catch (...) {
    if (!from_handler) throw;
  }
  if (from_handler) std::rethrow_exception(from_handler);
}

}  // namespace ulpscope::python

NB_MODULE(_core, module) {
  using namespace ulpscope::python;
  // A traceback that outlives the interpreter may hold tensors, and nanobind would report them as leaks.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("version") = std::string(ulpscope::version());
  bind_tensors(module);
  bind_graphs(module);
  bind_commands(module);
  bind_device(module);
  bind_numerics(module);
}
