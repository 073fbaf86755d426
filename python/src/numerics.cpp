#include "api/layout.h"
#include "api/mma_gemm.h"
#include "api/ordered.h"
#include "bindings.h"
#include "measure/close/close.h"

namespace ulpscope::python {
namespace {

// The format, the order, and whether products are fused and subnormals flushed.
using ReductionSettings = std::tuple<std::string, std::string, bool, bool>;

Reduction reduction_of(const ReductionSettings& settings) {
  const auto& [format, order, fused, flush_to_zero] = settings;
  return {parse_format(format), parse_reduction_order(order), fused, flush_to_zero};
}

std::optional<Format> format_if_named(const std::string& name) {
  return name.empty() ? std::nullopt : std::optional(parse_format(name));
}

// Returns the number of mismatches, and then the largest absolute and relative differences, each with its index.
auto mismatches_between(const Tensor& actual, const Tensor& expected, double rtol, double atol, bool equal_nan) {
  const Mismatches found =
      result_without_gil([&] { return find_mismatches(actual, expected, {rtol, atol, equal_nan}); });
  return std::tuple(found.count, found.absolute.value, found.absolute.index, found.relative.value,
                    found.relative.index);
}

Trace product_on_unit(const Source& a, const Source& b, const Source& c, const Source& scale_a, const Source& scale_b,
                      const std::string& unit, const std::string& formats, const std::string& result) {
  const GemmRequest request{a, b, c, scale_a, scale_b, formats, format_if_named(result)};
  return result_without_gil([&] { return multiply_sources(request, parse_unit(unit)).trace; });
}

Trace pack_tensor(const std::string& layout, const Tensor& plain, bool pad, std::optional<double> scale,
                  const std::string& word) {
  Trace result;
  run_without_gil(
      [&] { pack_entry(LayoutName(layout), {"values", plain}, {pad, scale, format_if_named(word)}, result); });
  return result;
}

Trace unpack_tensor(const std::string& layout, const Tensor& packed, const std::optional<Shape>& shape) {
  Trace result;
  run_without_gil([&] { unpack_entry(LayoutName(layout), {"packed", packed}, shape, result); });
  return result;
}

}  // namespace

void bind_numerics(nb::module_& module) {
  module.def("mismatches", mismatches_between);
  module.def("mma", product_on_unit);
  module.def("pack", pack_tensor, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  module.def("unpack", unpack_tensor, nb::arg(), nb::arg(), nb::arg().none());
  module.def("sum_rows", [](const ReductionSettings& settings, const Tensor& terms) {
    return result_without_gil([&] { return sum_rows(reduction_of(settings), terms); });
  });
  module.def("multiply_add", [](const ReductionSettings& settings, const Tensor& a, const Tensor& b, const Tensor& c) {
    return result_without_gil([&] { return multiply_add(reduction_of(settings), a, b, c); });
  });
  module.def(
      "multiply",
      [](const ReductionSettings& settings, const Tensor& a, const Tensor& b, const std::optional<Tensor>& c) {
        return result_without_gil([&] { return multiply_tensors(reduction_of(settings), a, b, c); });
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace ulpscope::python
