// A host program for one of CUTLASS's GEMMs, chosen with -DVARIANT=. It reads A [m, k] and B [k, n] from a.bin and
// b.bin, and writes D [m, n] as f32 to d.bin: cutlass_gemm M N K.

#include <cutlass/cutlass.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#if VARIANT == 0
#include <cutlass/gemm/device/gemm.h>

using Element = cutlass::half_t;
using Gemm = cutlass::gemm::device::Gemm<Element, cutlass::layout::RowMajor, Element, cutlass::layout::RowMajor, float,
                                         cutlass::layout::RowMajor, float, cutlass::arch::OpClassTensorOp,
                                         cutlass::arch::Sm80, cutlass::gemm::GemmShape<128, 128, 32>,
                                         cutlass::gemm::GemmShape<64, 64, 32>, cutlass::gemm::GemmShape<16, 8, 16>>;

static Gemm::Arguments arguments_for(int m, int n, int k, const Element* a, const Element* b, float* d) {
  return {{m, n, k}, {a, k}, {b, n}, {d, n}, {d, n}, {1.0F, 0.0F}};
}
#else
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cute/tensor.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

template <int... kExtents>
using Extents = cute::Shape<cute::Int<kExtents>...>;

#if VARIANT == 1
using Element = cutlass::half_t;
using LayoutB = cutlass::layout::RowMajor;
using Tile = Extents<128, 128, 64>;
using Cluster = Extents<2, 1, 1>;
using Schedule = cutlass::gemm::KernelTmaWarpSpecializedCooperative;
using EpilogueSchedule = cutlass::epilogue::TmaWarpSpecializedCooperative;
#elif VARIANT == 2
using Element = cutlass::bfloat16_t;
using LayoutB = cutlass::layout::ColumnMajor;
using Tile = Extents<64, 128, 32>;
using Cluster = Extents<2, 2, 1>;
using Schedule = cutlass::gemm::KernelTmaWarpSpecializedPingpong;
using EpilogueSchedule = cutlass::epilogue::TmaWarpSpecialized;
#else
using Element = cutlass::float_e4m3_t;
using LayoutB = cutlass::layout::ColumnMajor;
using Tile = Extents<64, 64, 128>;
using Cluster = Extents<1, 1, 1>;
using Schedule = cutlass::gemm::KernelTmaWarpSpecializedFP8FastAccum;
using EpilogueSchedule = cutlass::epilogue::NoSmemWarpSpecialized;
#endif

constexpr int kAlignment = 16 / sizeof(Element);
using Epilogue =
    cutlass::epilogue::collective::CollectiveBuilder<cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Tile, Cluster,
                                                     cutlass::epilogue::collective::EpilogueTileAuto, float, float,
                                                     float, cutlass::layout::RowMajor, 4, float,
                                                     cutlass::layout::RowMajor, 4, EpilogueSchedule>::CollectiveOp;
using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Element, cutlass::layout::RowMajor, kAlignment, Element,
    LayoutB, kAlignment, float, Tile, Cluster, cutlass::gemm::collective::StageCount<3>, Schedule>::CollectiveOp;
using Kernel = cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int>, Mainloop, Epilogue>;
using Gemm = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;

static Gemm::Arguments arguments_for(int m, int n, int k, const Element* a, const Element* b, float* d) {
  Kernel::StrideA stride_a;
  Kernel::StrideB stride_b;
  Kernel::StrideD stride_d;
  cute::get<0>(stride_a) = k;
  cute::get<0>(stride_d) = n;
#if VARIANT == 1
  cute::get<1>(stride_b) = n;
#else
  cute::get<0>(stride_b) = k;
#endif
  return {cutlass::gemm::GemmUniversalMode::kGemm,
          {m, n, k},
          {a, stride_a, b, stride_b},
          {{1.0F, 0.0F}, d, stride_d, d, stride_d}};
}
#endif

static Element* upload(const char* path, size_t count) {
  std::vector<Element> values(count);
  FILE* file = std::fopen(path, "rb");
  if (file == nullptr || std::fread(values.data(), sizeof(Element), count, file) != count) std::exit(3);
  std::fclose(file);
  Element* on_device = nullptr;
  cudaMalloc(&on_device, count * sizeof(Element));
  cudaMemcpy(on_device, values.data(), count * sizeof(Element), cudaMemcpyHostToDevice);
  return on_device;
}

int main(int /*argc*/, char** argv) {
  const int m = std::atoi(argv[1]), n = std::atoi(argv[2]), k = std::atoi(argv[3]);
  std::vector<float> d(size_t(m) * n);
  float* on_device = nullptr;
  cudaMalloc(&on_device, d.size() * sizeof(float));
  const auto arguments =
      arguments_for(m, n, k, upload("a.bin", size_t(m) * k), upload("b.bin", size_t(k) * n), on_device);
  if (Gemm()(arguments) != cutlass::Status::kSuccess) return 4;
  cudaMemcpy(d.data(), on_device, d.size() * sizeof(float), cudaMemcpyDeviceToHost);
  FILE* file = std::fopen("d.bin", "wb");
  std::fwrite(d.data(), sizeof(float), d.size(), file);
  return std::fclose(file);
}
