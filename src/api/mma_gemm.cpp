#include "api/mma_gemm.h"

#include <vector>

#include "api/mma_operands.h"
#include "base/buffer.h"
#include "base/error.h"
#include "numeric/mma/gemm.h"

namespace ulpscope {
namespace {

// A matrix in a file, which has not been read yet.
struct StoredMatrix {
  std::string source;
  Tensor tensor;

  int64_t columns() const { return tensor.shape()[1]; }

  std::vector<double> read(std::vector<double> (*reader)(const Tensor&, Format), Format format,
                           const Shape& shape) const {
    require(tensor.shape() == shape, "{}: the shape is {}, but the product needs {}.", source,
            shape_text(tensor.shape()), shape_text(shape));
    return with_context(source, [&] { return reader(tensor, format); });
  }
};

StoredMatrix open_matrix(const Source& matrix) {
  const std::string& source = matrix.name;
  Trace trace = matrix.load();
  drop_plain_numbers(trace);
  const NamedTensor& entry = trace.entries.front();
  require(trace.entries.size() == 1, "{0}: there are {1} tensors. Pick one, as in {0}:{2}.", source,
          trace.entries.size(), entry.name);
  require(!entry.headerless, "{}: the file has no header. Describe it, as in FILE:f16:64x128.", source);
  require(entry.tensor.shape().size() == 2, "{}: a matrix has two axes, but this is {}.", source,
          shape_text(entry.tensor.shape()));
  return {source, entry.tensor};
}

MmaFormats operand_formats(const GemmRequest& request, const MatrixUnit& unit, Format a, Format b) {
  if (!request.formats.empty()) return parse_operand_formats(request.formats);
  const MmaFormats formats = parse_operand_formats(fmt::format("{},{}", name_of(a), name_of(b)));
  const bool cuts_f32 = a == Format::f32 && !find_mma(unit, formats) && find_mma(unit, {Format::tf32, Format::tf32});
  if (is_float(a) && is_float(b) && !cuts_f32) return formats;
  try {
    return select_mma(unit, formats);
  } catch (const Error& error) {
    fail("{} {}", error.what(),
         cuts_f32 ? "Add --format tf32 to have the unit cut them."
                  : "For bit patterns, name their format with --format.");
  }
}

}  // namespace

Shape product_shape(const Shape& a, const Shape& b) {
  const bool are_matrices = a.size() == 2 && b.size() == 2;
  require(are_matrices && a[1] == b[0], "A is {} and B is {}, but the product takes [M, K] and [K, N].{}",
          shape_text(a), shape_text(b), are_matrices && a[1] == b[1] ? " Is B transposed?" : "");
  Shape shape = {a[0], b[1]};
  require(element_count(shape) * sizeof(double) <= kMaxBufferBytes, "a result of {} is too large.", shape_text(shape));
  return shape;
}

GemmResult multiply_sources(const GemmRequest& request, const MatrixUnit& unit) {
  const StoredMatrix a = open_matrix(request.a);
  const StoredMatrix b = open_matrix(request.b);
  const Shape shape = product_shape(a.tensor.shape(), b.tensor.shape());
  const int64_t m = shape[0];
  const int64_t k = a.columns();
  const int64_t n = shape[1];

  MmaFormats formats = operand_formats(request, unit, a.tensor.format(), b.tensor.format());
  std::optional<StoredMatrix> c;
  if (!request.c.empty()) c = open_matrix(request.c);
  formats.result = request.result.value_or(c && c->tensor.format() == Format::f16 ? Format::f16 : formats.result);

  std::vector<std::string> notes;
  std::vector<double> scale_a;
  std::vector<double> scale_b;
  int64_t blocks = 0;
  if (formats.scales || !request.scale_a.empty() || !request.scale_b.empty()) {
    require(!request.scale_a.empty() && !request.scale_b.empty(), "block scales need both --scale-a and --scale-b.");
    const StoredMatrix of_a = open_matrix(request.scale_a);
    blocks = of_a.columns();
    with_context(request.scale_a.name, [&] { infer_scales(formats, k, blocks, of_a.tensor.format(), notes); });
    scale_a = of_a.read(read_scales, formats.scales->format, {m, blocks});
    scale_b = open_matrix(request.scale_b).read(read_scales, formats.scales->format, {blocks, n});
  }

  const Mma mma = select_mma(unit, formats);
  const std::vector<double> a_values = a.read(read_operands, mma.a, {m, k});
  const std::vector<double> b_values = b.read(read_operands, mma.b, {k, n});
  std::vector<double> d = c ? c->read(read_accumulators, mma.result, {m, n}) : std::vector<double>(m * n);
  mma_gemm(mma, {a_values.data(), m, k}, {b_values.data(), k, n}, {d.data(), n, true},
           {{scale_a.data(), m, blocks}, {scale_b.data(), blocks, n}});
  return {mma, {.entries = {{"d", value_tensor(mma.result, {m, n}, d)}}, .notes = notes}};
}

}  // namespace ulpscope
