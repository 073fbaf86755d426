// The execution of mma. Matrices are held column by column, so that SIMD lanes can run down the 16 rows of D.

#include "ptx/instructions/matrix.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "numeric/convert.h"
#include "numeric/mma/gemm.h"
#include "numeric/mma/tile.h"
#include "numeric/rounding.h"
#include "ptx/instructions/integers.h"
#include "ptx/machine/block.h"

namespace ulpscope::ptx {
namespace {

// No matrix has more elements than the 16 x 64 of int4, or more registers than the eight of f64.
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

using OperandCodes = std::array<Codes, 3>;

struct Columns {
  alignas(64) std::array<double, kMostElements> values;

  Columns(const Codes& codes, const MatrixForm& form, size_t index) {
    const std::vector<uint16_t>& positions = form.positions[index];
    alignas(64) std::array<double, kMostElements> decoded;
    decode_array(codes.bytes.data(), form.fragments[index].format, std::span(decoded).first(positions.size()));
    for (size_t i = 0; i < positions.size(); ++i) values[i] = decoded[positions[i]];
  }

  double* data() { return values.data(); }
};

void multiply_floats(const MatrixForm& form, OperandCodes& codes) {
  Columns a(codes[0], form, 0);
  Columns b(codes[1], form, 1);
  Columns sums(codes[kSums], form, kSums);
  mma_gemm_plain(*form.mma, Matrix{b.data(), form.k(), form.n()}.transposed(), {a.data(), form.k(), form.m()},
                 {sums.data(), form.m(), true});
  const Format format = form.mma->result;
  const size_t size = bytes_of(format);
  for (size_t i = 0; i < form.positions[kSums].size(); ++i) {
    const bool is_gpus_nan = std::isnan(sums.values[i]) && format != Format::f64;
    const uint64_t code = is_gpus_nan ? ones(info(format).bits - 1) : encode(sums.values[i], format);
    std::memcpy(&codes[kSums].bytes[size * form.positions[kSums][i]], &code, size);
  }
}

void multiply_integers(const MatrixForm& form, OperandCodes& codes, bool saturates) {
  const Columns a(codes[0], form, 0);
  const Columns b(codes[1], form, 1);
  const Columns c(codes[kSums], form, kSums);
  const int m = form.m();
  const int n = form.n();
  for (int i = 0; i < m * n; ++i) {
    double sum = c.values[i];
    for (int k = 0; k < form.k(); ++k) sum += a.values[k * m + i % m] * b.values[k * n + i / m];
    const auto exact = static_cast<int64_t>(sum);
    const auto code = static_cast<uint32_t>(saturates ? saturated(exact, 32, true) : exact);
    std::memcpy(&codes[kSums].bytes[sizeof(code) * form.positions[kSums][i]], &code, sizeof(code));
  }
}

void multiply_plainly(Warp& warp, const Instruction& in, const MatrixForm& form) {
  OperandCodes codes;
  const Operand* sources = in.sources.data();
  for (size_t i = 0; i < codes.size(); sources += form.fragments[i++].registers())
    codes[i].read(warp, sources, form.fragments[i]);
  form.mma ? multiply_floats(form, codes) : multiply_integers(form, codes, in.has(Flag::satfinite));
  codes[kSums].write(warp, in.results);
}

void multiply_quickly(Warp& warp, const Instruction& in, const MatrixForm& form) {
  alignas(64) std::array<std::array<float, kMostElements>, 3> matrices;
  const Operand* source = in.sources.data();
  for (size_t i = 0; i < matrices.size(); source += form.fragments[i++].registers())
    unpack_fragment(warp, source, form, i, matrices[i].data());
  auto& [a, b, sums] = matrices;
  if (form.mma) {
    mma_tile(*form.mma, {b.data(), a.data(), sums.data(), form.n(), form.m(), form.k()});
  } else {
    multiply_integer_tile({a.data(), b.data(), sums.data(), form.m(), form.n(), form.k(), in.has(Flag::satfinite)});
  }
  pack_results(warp, in, form, sums.data());
}

void capture_matrix(const MatrixForm& form, size_t index, const Warp& warp, const Operand* registers,
                    std::vector<std::byte>& captured) {
  const Fragment& fragment = form.fragments[index];
  Codes codes;
  codes.read(warp, registers, fragment);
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

RegisterPlace place_in(const Fragment& fragment) { return {fragment.run() * fragment.rows, fragment.rows}; }

bool has_marks(const Warp& warp, const Operand* registers, const Fragment& fragment) {
  return warp.has_marks() && registers != nullptr &&
         std::any_of(registers, registers + fragment.registers(),
                     [&](Operand one) { return warp.marked_lanes(one) != 0; });
}

}  // namespace

void unpack_fragment(const Warp& warp, const Operand* registers, const MatrixForm& form, size_t index, float* values) {
  const RegisterPlace place = place_in(form.fragments[index]);
  for (const int corner : form.corners[index])
    form.tools[index].unpack(warp.values(*registers++), values + corner, place);
}

void pack_results(Warp& warp, const Instruction& in, const MatrixForm& form, const float* values) {
  const RegisterPlace place = place_in(form.fragments[kSums]);
  for (size_t i = 0; i < in.results.size(); ++i)
    form.tools[kSums].pack(values + form.corners[kSums][i], warp.values(in.results[i]), place);
}

std::vector<Mark> line_marks(const Warp& warp, const Operand* registers, const Fragment& fragment) {
  if (!has_marks(warp, registers, fragment)) return {};
  std::vector<Mark> lines(fragment.rows);
  for_each_element(fragment, [&](int index, int lane, int first, int size, Fragment::Place place) {
    lines[place.row].add(warp.mark_of(registers[index], lane).part(first, size));
  });
  return lines;
}

void mark_product(Warp& warp, const Instruction& in, const Fragment& sums, std::span<const Mark> rows,
                  std::span<const Mark> columns, const Operand* c) {
  if (rows.empty() && columns.empty() && !has_marks(warp, c, sums)) {
    for (size_t i = 0; warp.has_marks() && i < in.results.size(); ++i) warp.clear_marks(in.results[i], kAllLanes);
    return;
  }
  std::vector<LaneMarks> marks(in.results.size());
  for_each_element(sums, [&](int index, int lane, int first, int size, Fragment::Place place) {
    Mark mark = c == nullptr ? Mark() : warp.mark_of(c[index], lane).part(first, size);
    if (!rows.empty()) mark.add(rows[place.row]);
    if (!columns.empty()) mark.add(columns[place.column]);
    marks[index][lane].add(mark.spread().part(0, size), first);
  });
  for (size_t i = 0; i < in.results.size(); ++i) {
    for (int lane = 0; lane < kWarpSize; ++lane) warp.set_mark(in.results[i], lane, marks[i][lane]);
  }
}

void multiply_matrices(Warp& warp, const Instruction& in, LaneMask /*lanes*/) {
  Block& block = warp.block();
  const MatrixForm& form = block.program().matrix_forms[in.target];
  MmaCaptureSet::Matrices* captures =
      block.launch().captures_mma ? &block.output(warp).captures.of(in.target) : nullptr;
  const Operand* sources = in.sources.data();
  for (size_t i = 0; captures != nullptr && i <= kSums; sources += form.fragments[i++].registers())
    capture_matrix(form, i, warp, sources, (*captures)[i]);
  form.tools[0].unpack != nullptr ? multiply_quickly(warp, in, form) : multiply_plainly(warp, in, form);
  if (warp.has_marks()) {
    const auto& [a, b, sums] = form.fragments;
    const Operand* b_registers = in.sources.data() + a.registers();
    mark_product(warp, in, sums, line_marks(warp, in.sources.data(), a), line_marks(warp, b_registers, b),
                 b_registers + b.registers());
  }
  if (captures == nullptr) return;
  capture_matrix(form, kSums, warp, in.results.data(), captures->back());
  MmaCaptureSet::check_size(block.output(warp).captures.bytes());
}

}  // namespace ulpscope::ptx
