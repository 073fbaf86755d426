// The calls of cuBLAS that test programs take their expected values from. Each computes in f64 and rounds once, so its
// results are more exact than cuBLAS's own. Matrices are held column by column.

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.h"
#include "cudart/runtime.h"
#include "numeric/convert.h"
#include "numeric/gemm.h"

namespace ulpscope::cudart {
namespace {

constexpr int kCublasInvalidValue = 7;

struct DeviceMatrix {
  Address address;
  Format format;
  // In elements: from one column to the next, and from one matrix of a batch to the next.
  int64_t leading;
  int64_t stride = 0;

  Address column(int64_t batch, int64_t index) const {
    return address + (batch * stride + index * leading) * bytes_of(format);
  }
};

struct GemmCall {
  int transposes_a, transposes_b;
  int m, n, k;
  const void* alpha;
  DeviceMatrix a, b;
  const void* beta;
  DeviceMatrix c;
  Format scalar_format;
  int batches = 1;
};

int cublas_call(std::string_view name, FunctionRef<void(Runtime&)> body) {
  const Status before = last_error();
  const Status status = call(name, body);
  last_error() = before;
  return status == kSuccess ? 0 : kCublasInvalidValue;
}

std::vector<double> read_matrix(Runtime& runtime, const DeviceMatrix& matrix, int64_t batch, int64_t rows,
                                int64_t columns) {
  if (matrix.leading < rows) throw Refusal{kInvalidValue, "a leading dimension is less than the rows of its matrix."};
  std::vector<double> values(rows * columns);
  std::vector<std::byte> codes(rows * bytes_of(matrix.format));
  for (int64_t j = 0; j < columns && rows > 0; ++j) {
    runtime.memory().require_written(matrix.column(batch, j), codes.size(), "cuBLAS");
    runtime.memory().copy(address_of(codes.data()), matrix.column(batch, j), codes.size());
    decode_array(codes.data(), matrix.format, std::span(values).subspan(j * rows, rows));
  }
  return values;
}

void multiply(Runtime& runtime, const GemmCall& x) {
  if (std::min({x.m, x.n, x.k, x.batches}) < 0 || x.c.leading < x.m)
    throw Refusal{kInvalidValue, "its sizes do not fit together."};
  const double alpha = read_matrix(runtime, {address_of(x.alpha), x.scalar_format, 1}, 0, 1, 1)[0];
  const double beta = read_matrix(runtime, {address_of(x.beta), x.scalar_format, 1}, 0, 1, 1)[0];
  for (int batch = 0; batch < x.batches && x.m > 0 && x.n > 0; ++batch) {
    // Read row by row, each matrix is its transpose, and C^T = B^T A^T.
    const auto factor = [&](const DeviceMatrix& matrix, bool is_transposed, int rows, int columns,
                            std::vector<double>& values) {
      if (is_transposed) std::swap(rows, columns);
      values = read_matrix(runtime, matrix, batch, rows, columns);
      const Matrix stored = {values.data(), columns, rows};
      return is_transposed ? stored.transposed() : stored;
    };
    std::vector<double> a;
    std::vector<double> b;
    std::vector<double> sums(static_cast<size_t>(x.m) * x.n);
    if (alpha != 0 && x.k > 0)
      gemm(factor(x.b, x.transposes_b != 0, x.k, x.n, b), factor(x.a, x.transposes_a != 0, x.m, x.k, a),
           {sums.data(), x.m});
    const std::vector<double> c =
        beta == 0 ? std::vector<double>(sums.size()) : read_matrix(runtime, x.c, batch, x.m, x.n);
    for (size_t i = 0; i < sums.size(); ++i) sums[i] = alpha * sums[i] + beta * c[i];
    std::vector<std::byte> codes(static_cast<size_t>(x.m) * bytes_of(x.c.format));
    for (int64_t j = 0; j < x.n; ++j) {
      encode_array(std::span<const double>(sums).subspan(j * x.m, x.m), x.c.format, codes.data());
      runtime.memory().copy(x.c.column(batch, j), address_of(codes.data()), codes.size());
    }
  }
}

int run_gemm(FunctionRef<GemmCall()> describe) {
  return cublas_call("a GEMM of cuBLAS", [&](Runtime& runtime) {
    const GemmCall described = describe();
    refusing(kInvalidValue, [&] { multiply(runtime, described); });
  });
}

// `type` is a cudaDataType.
Format data_format(int type) {
  switch (type) {
    case 0: return Format::f32;
    case 1: return Format::f64;
    case 2: return Format::f16;
    case 3: return Format::i8;
    case 10: return Format::i32;
    case 14: return Format::bf16;
    default: fail("cublasGemmEx is given the data type {}, which exec does not provide.", type);
  }
}

// `type` is a cublasComputeType_t.
Format scalar_format(int type) {
  return type == 64 || type == 65   ? Format::f16
         : type == 70 || type == 71 ? Format::f64
         : type == 72 || type == 73 ? Format::i32
                                    : Format::f32;
}

template <Format kFormat>
int strided_gemm(int transposes_a, int transposes_b, int m, int n, int k, const void* alpha, Address a, int lda,
                 int64_t stride_a, Address b, int ldb, int64_t stride_b, const void* beta, Address c, int ldc,
                 int64_t stride_c, int batches) {
  return run_gemm([&] {
    return GemmCall{transposes_a,
                    transposes_b,
                    m,
                    n,
                    k,
                    alpha,
                    {a, kFormat, lda, stride_a},
                    {b, kFormat, ldb, stride_b},
                    beta,
                    {c, kFormat, ldc, stride_c},
                    kFormat,
                    batches};
  });
}

int copy_matrix(int rows, int columns, int width, Address from, int from_leading, Address to, int to_leading) {
  return cublas_call("a copy of cuBLAS", [&](Runtime& runtime) {
    refusing(kInvalidValue, [&] {
      for (int64_t j = 0; j < columns; ++j)
        runtime.memory().copy(to + j * to_leading * width, from + j * from_leading * width,
                              static_cast<size_t>(rows) * width);
    });
  });
}

}  // namespace

#define ULPSCOPE_GEMM(name, batched_name, format)                                                                      \
  ULPSCOPE_EXPORT int name(Handle, int transposes_a, int transposes_b, int m, int n, int k, const void* alpha,         \
                           Address a, int lda, Address b, int ldb, const void* beta, Address c, int ldc) {             \
    return strided_gemm<format>(transposes_a, transposes_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1); \
  }                                                                                                                    \
  ULPSCOPE_EXPORT int batched_name(Handle, int transposes_a, int transposes_b, int m, int n, int k, const void* alpha, \
                                   Address a, int lda, int64_t stride_a, Address b, int ldb, int64_t stride_b,         \
                                   const void* beta, Address c, int ldc, int64_t stride_c, int batches) {              \
    return strided_gemm<format>(transposes_a, transposes_b, m, n, k, alpha, a, lda, stride_a, b, ldb, stride_b, beta,  \
                                c, ldc, stride_c, batches);                                                            \
  }

ULPSCOPE_GEMM(cublasHgemm, cublasHgemmStridedBatched, Format::f16)
ULPSCOPE_GEMM(cublasSgemm_v2, cublasSgemmStridedBatched, Format::f32)
ULPSCOPE_GEMM(cublasDgemm_v2, cublasDgemmStridedBatched, Format::f64)

ULPSCOPE_EXPORT int cublasGemmStridedBatchedEx(Handle /*handle*/, int transposes_a, int transposes_b, int m, int n,
                                               int k, const void* alpha, Address a, int a_type, int lda,
                                               int64_t stride_a, Address b, int b_type, int ldb, int64_t stride_b,
                                               const void* beta, Address c, int c_type, int ldc, int64_t stride_c,
                                               int batches, int compute_type) {
  return run_gemm([&] {
    return GemmCall{transposes_a,
                    transposes_b,
                    m,
                    n,
                    k,
                    alpha,
                    {a, data_format(a_type), lda, stride_a},
                    {b, data_format(b_type), ldb, stride_b},
                    beta,
                    {c, data_format(c_type), ldc, stride_c},
                    scalar_format(compute_type),
                    batches};
  });
}

ULPSCOPE_EXPORT int cublasGemmEx(Handle handle, int transposes_a, int transposes_b, int m, int n, int k,
                                 const void* alpha, Address a, int a_type, int lda, Address b, int b_type, int ldb,
                                 const void* beta, Address c, int c_type, int ldc, int compute_type) {
  return cublasGemmStridedBatchedEx(handle, transposes_a, transposes_b, m, n, k, alpha, a, a_type, lda, 0, b, b_type,
                                    ldb, 0, beta, c, c_type, ldc, 0, 1, compute_type);
}

// The vectors are matrices of one row here, so y^T = x^T op(A)^T.
ULPSCOPE_EXPORT int cublasSgemv_v2(Handle handle, int transposes, int m, int n, const void* alpha, Address a, int lda,
                                   Address x, int x_step, const void* beta, Address y, int y_step) {
  if (transposes != 0) std::swap(m, n);
  return cublasSgemm_v2(handle, 0, transposes == 0 ? 1 : 0, 1, m, n, alpha, x, x_step, a, lda, beta, y, y_step);
}

ULPSCOPE_EXPORT int cublasSetMatrix(int rows, int columns, int width, Address from, int from_leading, Address to,
                                    int to_leading) {
  return copy_matrix(rows, columns, width, from, from_leading, to, to_leading);
}
ULPSCOPE_EXPORT [[gnu::alias("cublasSetMatrix")]] decltype(cublasSetMatrix) cublasGetMatrix;

ULPSCOPE_EXPORT int cublasSetVector(int count, int width, Address from, int from_step, Address to, int to_step) {
  return copy_matrix(1, count, width, from, from_step, to, to_step);
}
ULPSCOPE_EXPORT [[gnu::alias("cublasSetVector")]] decltype(cublasSetVector) cublasGetVector;

ULPSCOPE_EXPORT int cublasCreate_v2(uintptr_t* handle) { return answer(handle, 1); }
ULPSCOPE_EXPORT int cublasGetMathMode(Handle /*handle*/, int* mode) { return answer(mode, 0); }
ULPSCOPE_EXPORT const char* cublasGetStatusString(int status) {
  return status == 0 ? "success" : "an unsupported value";
}
ULPSCOPE_EXPORT const char* cublasGetStatusName(int status) {
  return status == 0 ? "CUBLAS_STATUS_SUCCESS" : "CUBLAS_STATUS_INVALID_VALUE";
}
// These change no result. A scalar is read from wherever its pointer leads.
ULPSCOPE_EXPORT int cublasDestroy_v2() { return 0; }
ULPSCOPE_EXPORT int cublasSetStream_v2() { return 0; }
ULPSCOPE_EXPORT int cublasSetWorkspace_v2() { return 0; }
ULPSCOPE_EXPORT int cublasSetPointerMode_v2() { return 0; }
ULPSCOPE_EXPORT int cublasSetMathMode() { return 0; }

}  // namespace ulpscope::cudart
