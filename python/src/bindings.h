#pragma once

// The private module ulpscope._core, which exchanges only tensors and text. The public API is in python/ulpscope.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <string>

#include "base/function_ref.h"

// Paths and the names inside files need not be UTF-8, so strings are converted as by os.fsencode and os.fsdecode.
template <>
struct nanobind::detail::type_caster<std::string> {
  NB_TYPE_CASTER(std::string, const_name("str"))

  bool from_python(handle source, uint8_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const object encoded = steal(PyUnicode_EncodeFSDefault(source.ptr()));
    if (!encoded.is_valid()) {
      PyErr_Clear();
      return false;
    }
    value.assign(PyBytes_AsString(encoded.ptr()), PyBytes_Size(encoded.ptr()));
    return true;
  }

  static handle from_cpp(const std::string& text, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return PyUnicode_DecodeFSDefaultAndSize(text.data(), std::ssize(text));
  }
};

namespace ulpscope::python {

namespace nb = nanobind;

// Runs `body` without the GIL. If a Python signal handler raises meanwhile, as on Ctrl-C, `body` is interrupted and the
// handler's exception is thrown.
void run_without_gil(FunctionRef<void()> body);

template <typename Body>
auto result_without_gil(const Body& body) {
  std::optional<decltype(body())> result;
  run_without_gil([&] { result = body(); });
  return std::move(*result);
}

void bind_tensors(nb::module_& module);
void bind_graphs(nb::module_& module);
void bind_commands(nb::module_& module);
void bind_device(nb::module_& module);
void bind_numerics(nb::module_& module);

}  // namespace ulpscope::python
