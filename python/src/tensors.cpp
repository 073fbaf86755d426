#include <algorithm>
#include <cstring>
#include <memory>

#include "api/convert.h"
#include "api/source.h"
#include "base/error.h"
#include "base/input_guard.h"
#include "base/parallel.h"
#include "base/text.h"
#include "bindings.h"
#include "io/encodings.h"
#include "io/names.h"

namespace ulpscope::python {
namespace {

// Holds a Python array's buffer. That keeps the array alive, and makes NumPy refuse to resize it.
class HeldBuffer {
 public:
  HeldBuffer(nb::handle array, int flags) {
    if (PyObject_GetBuffer(array.ptr(), &view_, flags) != 0) throw nb::python_error();
  }
  HeldBuffer(const HeldBuffer&) = delete;
  HeldBuffer& operator=(const HeldBuffer&) = delete;
  // This takes the GIL, because the last tensor that uses the buffer may be destroyed on any thread.
  ~HeldBuffer() {
    const nb::gil_scoped_acquire gil;
    PyBuffer_Release(&view_);
  }

  const Py_buffer& view() const { return view_; }

 private:
  Py_buffer view_{};
};

Tensor borrow(nb::handle codes, const std::string& format_name) {
  const auto buffer = std::make_shared<const HeldBuffer>(codes, PyBUF_STRIDES);
  const Py_buffer& view = buffer->view();
  const Format format = parse_format(format_name);
  require(view.itemsize == bytes_of(format), "a code of {} has {} bytes, and these have {}.", name_of(format),
          bytes_of(format), view.itemsize);
  const Shape shape(view.shape, view.shape + view.ndim);
  if (element_count(shape) == 0) return {format, shape, Bytes()};
  std::vector<int64_t> strides(shape.size());
  int64_t reach = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    require(view.strides[axis] >= 0 && view.strides[axis] % view.itemsize == 0, "cannot follow a stride of {} bytes.",
            view.strides[axis]);
    strides[axis] = view.strides[axis] / view.itemsize;
    reach += (shape[axis] - 1) * strides[axis];
  }
  const Bytes memory(buffer, {static_cast<const std::byte*>(view.buf), static_cast<size_t>(reach * view.itemsize)});
  return strided(Tensor(format, {reach}, memory), shape, strides);
}

void copy_codes(const Tensor& tensor, nb::handle array) {
  constexpr int64_t kPiece = 1 << 16;
  const HeldBuffer buffer(array, PyBUF_WRITABLE);
  const int64_t width = bytes_of(tensor.format());
  require(buffer.view().len == tensor.size() * width, "the array does not have the tensor's size.");
  auto* const target = static_cast<std::byte*>(buffer.view().buf);
  run_without_gil([&] {
    parallel_for(tensor.size(), kPiece, [&](int64_t begin, int64_t end) {
      const Bytes codes = tensor.codes(begin, end - begin);
      std::memcpy(target + begin * width, codes.data(), codes.size());
    });
  });
}

// Adds a tensor that a Python dict gives as a path. It is the file's only tensor, or else the one called `name`.
void add_from_file(Trace& trace, const std::string& name, const std::string& source) {
  const Trace file = result_without_gil([&] { return load_source(source); });
  const NamedTensor* entry = file.meant_for(name);
  if (entry == nullptr) fail("{} holds {} tensors. Pick one with FILE:NAME.", source, file.entries.size());
  trace.entries.emplace_back(*entry).name = name;
  trace.files.insert(trace.files.end(), file.files.begin(), file.files.end());
  trace.notes.insert(trace.notes.end(), file.notes.begin(), file.notes.end());
}

std::vector<std::pair<std::string, Tensor>> items_of(const Trace& trace) {
  std::vector<std::pair<std::string, Tensor>> items;
  for (std::string& name : distinct_names(trace))
    items.emplace_back(std::move(name), trace.entries[items.size()].tensor);
  return items;
}

std::vector<std::string> plain_numbers_of(const Trace& trace) {
  std::vector<std::string> names;
  for (const NamedTensor& entry : trace.entries) {
    if (entry.is_plain_number) names.push_back(entry.name);
  }
  return names;
}

Source source_in_memory(Trace trace, const std::string& name, bool ordered) {
  require(!trace.entries.empty(), "{} holds no tensors.", name);
  if (ordered) keep_written_order(trace);
  return {name, std::make_shared<const Trace>(std::move(trace))};
}

Trace save_source(const Source& source, const std::string& path, const std::optional<std::string>& format,
                  bool compress) {
  ConvertRequest request{.source = source, .output = path, .save = {.compress = compress}};
  if (format) request.format = parse_format(*format);
  Trace written;
  run_without_gil([&] { with_input_guard([&] { written = convert_source(request); }); });
  return written;
}

}  // namespace

void bind_tensors(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def_prop_ro("format", [](const Tensor& tensor) { return std::string(name_of(tensor.format())); })
      .def_prop_ro("shape", [](const Tensor& tensor) { return tensor.shape(); })
      .def("copy_to", copy_codes)
      .def("converted", [](const Tensor& tensor, const std::string& format, const std::string& mode, bool saturate) {
        return converted(tensor, parse_format(format), {parse_rounding_mode(mode), saturate});
      });
  module.def("bytes_of", [](const std::string& format) { return bytes_of(parse_format(format)); });
  module.def("borrow", borrow);

  nb::class_<Trace>(module, "Trace")
      .def(nb::init<>())
      .def_ro("notes", &Trace::notes)
      .def_prop_ro("plain_numbers", plain_numbers_of)
      .def("add",
           [](Trace& trace, const std::string& name, const Tensor& tensor, bool from_kernel) {
             trace.entries.push_back({.name = name, .tensor = tensor, .is_kernel_result = from_kernel});
           })
      .def("add_from_file", add_from_file)
      .def("items", items_of);

  const nb::class_<Source> opaque_source(module, "Source");
  module.def("source_named", [](const std::string& text) { return Source{text}; });
  module.def("source_in_memory", source_in_memory);
  module.def("load", [](const Source& source) { return result_without_gil([&] { return load_described(source); }); });
  module.def("save", save_source, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace ulpscope::python
