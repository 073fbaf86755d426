// The execution of mma. Matrices are held column by column, so that SIMD lanes can run down the 16 rows of D.

#include "ptx/instructions/matrix.h"

#include <algorithm>
#include <cstring>

#include "base/bytes.h"
#include "numeric/convert.h"
#include "numeric/mma/gemm.h"
#include "numeric/mma/tile.h"
#include "ptx/instructions/integers.h"
#include "ptx/machine/block.h"

namespace ulpscope::ptx {
namespace {

// Of any one matrix: the 16 x 64 of int4, and eight registers of f64.
constexpr size_t kMostElements = 1024;
constexpr size_t kMostBytes = 2048;
constexpr size_t kSums = 2;

// The registers of a fragment one after another. An element of 4 bits has a byte here.
struct Codes {
  alignas(64) std::array<std::byte, kMostBytes> bytes;

  void read(const Warp& warp, const Operand* operands, const Fragment& fragment) {
    const size_t width = kWarpSize * fragment.register_bits() / 8;
    for (int i = 0; i < fragment.registers(); ++i) {
      for (size_t at = 0; at < width; at += 128)
        std::memcpy(&bytes[i * width + at], warp.values<std::byte>(operands[i]) + at, 128);
    }
    if (fragment.element_bits() != 4) return;
    for (int i = fragment.rows * fragment.columns; i-- > 0;) bytes[i] = bytes[i / 2] >> (i % 2 * 4) & std::byte{0xF};
  }

  void write(Warp& warp, const std::vector<Operand>& operands) const {
    const size_t width = kWarpSize * operands[0].bits / 8;
    for (size_t i = 0; i < operands.size(); ++i) {
      for (size_t at = 0; at < width; at += 128)
        std::memcpy(warp.values<std::byte>(operands[i]) + at, &bytes[i * width + at], 128);
    }
  }
};

using Operands = std::array<Codes, 3>;

template <typename T>
struct Columns {
  alignas(64) std::array<T, kMostElements> values;

  Columns(const Codes& codes, const MatrixForm& form, size_t index) {
    const std::vector<uint16_t>& positions = form.positions[index];
    alignas(64) std::array<T, kMostElements> decoded;
    decode_array(codes.bytes.data(), form.fragments[index].format, std::span(decoded).first(positions.size()));
    for (size_t i = 0; i < positions.size(); ++i) values[i] = decoded[positions[i]];
  }

  T* data() { return values.data(); }
};

// A NaN has all its bits set but the sign, which encode_array does not keep.
void restore_half_nans(Codes& codes, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    constexpr uint16_t kHalfNan = 0x7FFF;
    if ((load_unaligned<uint16_t>(&codes.bytes[2 * i]) & kHalfNan) > 0x7C00)
      std::memcpy(&codes.bytes[2 * i], &kHalfNan, 2);
  }
}

template <typename T>
void multiply_floats(const MatrixForm& form, Operands& codes) {
  Columns<T> a(codes[0], form, 0);
  Columns<T> b(codes[1], form, 1);
  Columns<T> sums(codes[kSums], form, kSums);
  if constexpr (std::is_same_v<T, float>) {
    mma_tile(*form.mma, {b.data(), a.data(), sums.data(), form.n(), form.m(), form.k()});
  } else {
    mma_gemm(*form.mma, Matrix{b.data(), form.k(), form.n()}.transposed(), {a.data(), form.k(), form.m()},
             {sums.data(), form.m(), true});
  }
  const std::vector<uint16_t>& positions = form.positions[kSums];
  T* ordered = a.data();
  for (size_t i = 0; i < positions.size(); ++i) ordered[positions[i]] = sums.values[i];
  encode_array(std::span<const T>(ordered, positions.size()), form.mma->result, codes[kSums].bytes.data());
  if (form.mma->result == Format::f16) restore_half_nans(codes[kSums], positions.size());
}

void multiply_integers(const MatrixForm& form, Operands& codes, bool saturates) {
  Columns<float> a(codes[0], form, 0);
  Columns<float> b(codes[1], form, 1);
  const int m = form.m();
  const int n = form.n();
  for (int column = 0; column < n; ++column) {
    for (int row = 0; row < m; row += 8) {
      // Exact: 32 products of bytes stay below 2^24.
      std::array<float, 8> dots = {};
      for (int k = 0; k < form.k(); ++k) {
        for (int i = 0; i < 8; ++i) dots[i] += a.values[k * m + row + i] * b.values[k * n + column];
      }
      for (int i = 0; i < 8; ++i) {
        std::byte* place = &codes[kSums].bytes[4 * form.positions[kSums][column * m + row + i]];
        const int64_t sum = int64_t{load_unaligned<int32_t>(place)} + static_cast<int32_t>(dots[i]);
        const auto code = static_cast<uint32_t>(saturates ? saturated(sum, 32, true) : sum);
        std::memcpy(place, &code, 4);
      }
    }
  }
}

void capture_matrix(const MatrixForm& form, size_t index, const Codes& codes, std::vector<std::byte>& captured) {
  const Fragment& fragment = form.fragments[index];
  const size_t size = bytes_of(fragment.format);
  const uint64_t kept = ~ones(info(fragment.format).padding_bits());
  const size_t start = captured.size();
  captured.resize(start + size * fragment.rows * fragment.columns);
  for (int i = 0; i < fragment.rows * fragment.columns; ++i) {
    uint64_t code = 0;
    std::memcpy(&code, &codes.bytes[size * form.positions[index][i]], size);
    code &= kept;
    // B is seen transposed already.
    const int to = fragment.role == MatrixRole::b ? i : i % fragment.rows * fragment.columns + i / fragment.rows;
    std::memcpy(&captured[start + size * to], &code, size);
  }
}

// Calls visit(register, lane, first byte, bytes, place) for each element of a fragment.
template <typename Visit>
void for_each_element(const Fragment& fragment, Visit visit) {
  const int per = fragment.per_register();
  const int bits = fragment.element_bits();
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < per * fragment.registers(); ++i)
      visit(i / per, lane, i % per * bits / 8, (bits + 7) / 8, fragment.place(lane, i));
  }
}

// An element of D is unknown if its row of A, its column of B or its own C has an unknown element.
void mark_product(Warp& warp, const Instruction& in, const MatrixForm& form) {
  if (std::ranges::none_of(in.sources, [&](Operand source) { return warp.marked_lanes(source) != 0; })) {
    for (const Operand result : in.results) warp.clear_marks(result, kAllLanes);
    return;
  }
  std::array<std::array<Mark, 32>, 2> lines = {};
  const Operand* sources = in.sources.data();
  for (size_t side = 0; side < lines.size(); sources += form.fragments[side++].registers()) {
    for_each_element(form.fragments[side], [&](int index, int lane, int first, int size, Fragment::Place place) {
      lines[side][place.row].add(warp.mark_of(sources[index], lane).part(first, size));
    });
  }
  std::array<LaneMarks, 8> marks = {};
  for_each_element(form.fragments[kSums], [&](int index, int lane, int first, int size, Fragment::Place place) {
    Mark mark = warp.mark_of(sources[index], lane).part(first, size);
    mark.add(lines[0][place.row]);
    mark.add(lines[1][place.column]);
    marks[index][lane].add(mark.spread().part(0, size), first);
  });
  for (size_t i = 0; i < in.results.size(); ++i) {
    for (int lane = 0; lane < kWarpSize; ++lane) warp.set_mark(in.results[i], lane, marks[i][lane]);
  }
}

}  // namespace

void multiply_matrices(Warp& warp, const Instruction& in, LaneMask /*lanes*/) {
  Block& block = warp.block();
  const MatrixForm& form = block.program().matrix_forms[in.target];
  MmaCaptureSet::Matrices* captures =
      block.launch().captures_mma ? &block.output(warp).captures.of(in.target) : nullptr;
  Operands codes;
  const Operand* sources = in.sources.data();
  for (size_t i = 0; i < codes.size(); sources += form.fragments[i++].registers()) {
    codes[i].read(warp, sources, form.fragments[i]);
    if (captures != nullptr) capture_matrix(form, i, codes[i], (*captures)[i]);
  }
  if (!form.mma) {
    multiply_integers(form, codes, in.has(Flag::satfinite));
  } else if (form.mma->result == Format::f64) {
    multiply_floats<double>(form, codes);
  } else {
    multiply_floats<float>(form, codes);
  }
  codes[kSums].write(warp, in.results);
  if (warp.has_marks()) mark_product(warp, in, form);
  if (captures == nullptr) return;
  capture_matrix(form, kSums, codes[kSums], captures->back());
  MmaCaptureSet::check_size(block.output(warp).captures.bytes());
}

}  // namespace ulpscope::ptx
