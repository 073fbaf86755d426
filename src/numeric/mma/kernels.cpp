// Each SIMD lane owns one output, so nothing is summed across lanes. The only state between blocks is the f32
// accumulator, so K can be cut into slabs, and each tile of each slab can take the narrow rules or the wide ones.

#include "numeric/mma/kernels.h"

#include <array>
#include <optional>

#include "base/buffer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "numeric/mma/kernels.cpp"
#include <hwy/foreach_target.h>
// The rest must follow foreach_target.h.
#include <hwy/highway.h>

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128 || HWY_HAVE_SCALABLE || HWY_TARGET == HWY_SVE_256 || \
    HWY_TARGET == HWY_SVE2_128

namespace ulpscope::HWY_NAMESPACE {
PatchKernel kernel_of_target() { return nullptr; }
uint64_t try_tile_on_target(const Mma& /*mma*/, const MmaTile& /*tile*/) { return 0; }
}  // namespace ulpscope::HWY_NAMESPACE

#else

#include "numeric/mma/narrow_rules_inl.h"
#include "numeric/mma/tile_inl.h"
#include "numeric/mma/wide_rules_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ulpscope::HWY_NAMESPACE {

// A strip of operands, packed for the narrow rules or the wide ones when each form is first needed.
class LazyStrip {
 public:
  void select(const Mma& mma, const PatchSide& side, bool is_rows, int64_t first, const Slab& slab) {
    source_ = {&mma, &side, &slab, first, is_rows};
    fits_narrow_.reset();
    has_wide_ = false;
  }

  // Returns null if an operand is outside the narrow rules' window of exponents.
  const Strip<float>* narrow() {
    if (!fits_narrow_) {
      pack(*source_.mma, *source_.side, source_.first, *source_.slab, narrow_);
      fits_narrow_ = narrow::encode_weights(narrow_, source_.slab->depth, source_.is_rows);
    }
    return *fits_narrow_ ? &narrow_ : nullptr;
  }

  const Strip<double>& wide() {
    if (!has_wide_) {
      pack(*source_.mma, *source_.side, source_.first, *source_.slab, wide_);
      const Datapath& path = *source_.mma->path;
      if (path.rule == BlockRule::exact)
        wide::measure_spans(wide_, source_.side->format, path.block, source_.slab->depth);
      has_wide_ = true;
    }
    return wide_;
  }

 private:
  struct Source {
    const Mma* mma;
    const PatchSide* side;
    const Slab* slab;
    int64_t first;
    bool is_rows;
  };

  Strip<float> narrow_;
  Strip<double> wide_;
  Source source_;
  std::optional<bool> fits_narrow_;
  bool has_wide_;
};

struct Strips {
  LazyStrip rows;
  std::array<LazyStrip, kMaxPatch / kStrip> columns;
};

void multiply_patch(const Mma& mma, const GemmPatch& patch) {
  static thread_local const auto scratch = allocate_buffer(sizeof(Strips));
  auto& [a, columns] = *new (scratch.get()) Strips;
  const narrow::Kernel kernel = narrow::kernel_for(mma);
  const int64_t length = patch.rows.values.rows;
  const int64_t height = patch.rows.values.columns;
  const int64_t width = patch.columns.values.columns;

  for (int64_t start = 0; start < padded_length(*mma.path, length); start += kDepth) {
    const Slab slab = slab_at(mma, start, length);
    for (int64_t j = 0; j < width; j += kStrip) columns[j / kStrip].select(mma, patch.columns, false, j, slab);
    for (int64_t i = 0; i < height; i += kStrip) {
      a.select(mma, patch.rows, true, i, slab);
      const int rows = static_cast<int>(std::min<int64_t>(kStrip, height - i));
      for (int64_t j = 0; j < width; j += kStrip) {
        LazyStrip& b = columns[j / kStrip];
        float* sums = patch.sums + i * patch.stride + j;
        const bool done =
            kernel != nullptr && a.narrow() != nullptr && b.narrow() != nullptr &&
            narrow::try_tile(kernel, *mma.path, *a.narrow(), *b.narrow(), slab.depth, rows, sums, patch.stride);
        if (!done) wide::multiply_tile(mma, a.wide(), b.wide(), slab.depth, rows, sums, patch.stride);
      }
    }
  }
}

PatchKernel kernel_of_target() { return multiply_patch; }
uint64_t try_tile_on_target(const Mma& mma, const MmaTile& tile) { return narrow::try_small_tile(mma, tile); }

}  // namespace ulpscope::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

#if HWY_ONCE
namespace ulpscope {

HWY_EXPORT(kernel_of_target);
HWY_EXPORT(try_tile_on_target);

PatchKernel patch_kernel() { return HWY_DYNAMIC_DISPATCH(kernel_of_target)(); }

uint64_t try_mma_tile(const Mma& mma, const MmaTile& tile) {
  return HWY_DYNAMIC_DISPATCH(try_tile_on_target)(mma, tile);
}

}  // namespace ulpscope
#endif
