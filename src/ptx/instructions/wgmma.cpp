// wgmma. Each of the four warps has 16 rows of A and D, in the fragments of mma, and all share B.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "numeric/convert.h"
#include "numeric/mma/tile.h"
#include "ptx/instructions/matrix.h"
#include "ptx/instructions/wgmma_operand.h"
#include "ptx/program/architecture.h"

namespace ulpscope::ptx {
namespace {

// The sources of a wgmma. The registers of A, if it has any, and then those of D start at kWgmmaRegisters.
enum WgmmaSource : uint8_t { kDescriptorA, kDescriptorB, kAccumulates, kWgmmaOptions, kWgmmaRegisters };
// The bits of kWgmmaOptions.
enum WgmmaOption : uint8_t { kNegatesA = 1, kNegatesB = 2, kTransposesA = 4, kTransposesB = 8 };

constexpr size_t kWidestProduct = 256;

// A and D have the part of one warp after another, each column by column. B is in tiles.
struct GroupProduct {
  explicit GroupProduct(const MatrixForm& own) : form(own) {}

  float* a_of(int warp) { return &a[static_cast<size_t>(warp) * kTileLines * form.k()]; }
  float* sums_of(int warp) { return &sums[static_cast<size_t>(warp) * kTileLines * form.n()]; }

  const MatrixForm& form;
  alignas(64) std::array<float, size_t{kWarpgroupWarps} * kTileLines * kLineBytes> a;
  alignas(64) std::array<float, kWidestProduct * kLineBytes> b;
  alignas(64) std::array<float, kWidestProduct * kWarpgroupWarps * kTileLines> sums;
};

uint64_t common_source(std::span<Warp> warps, const Instruction& in, WgmmaSource source) {
  const uint64_t value = warps[0].get(in.sources[source], 0);
  for (const Warp& warp : warps) {
    for (const int lane : {0, kWarpSize - 1}) {
      if (warp.get(in.sources[source], lane) == value) continue;
      warp.fault(FaultKind::barrier, in, lane,
                 "gives wgmma other descriptors than the first thread of its warpgroup does.");
    }
  }
  return value;
}

void negate(std::span<float> values) {
  for (float& value : values) value = -value;
}

void multiply_tiles(GroupProduct& product, bool saturates) {
  const MatrixForm& form = product.form;
  if (form.mma && form.n() % kTileLines == 0) {
    return mma_tile(*form.mma, {product.b.data(), product.a.data(), product.sums.data(), kTileLines, kTileLines,
                                form.k(), form.n() / kTileLines, kWarpgroupWarps});
  }
  for (int warp = 0; warp < kWarpgroupWarps; ++warp) {
    for (ptrdiff_t first = 0; first < form.n(); first += kTileLines) {
      const int lines = std::min<int>(kTileLines, form.n() - first);
      const float* b = &product.b[first * form.k()];
      float* sums = product.sums_of(warp) + first * kTileLines;
      if (form.mma) {
        mma_tile(*form.mma, {b, product.a_of(warp), sums, lines, kTileLines, form.k()});
      } else {
        multiply_integer_tile({product.a_of(warp), b, sums, kTileLines, lines, form.k(), saturates});
      }
    }
  }
}

// Appends a matrix row by row. `at` gives the position of an element in `values`.
template <typename At>
void capture_values(const float* values, int rows, int columns, Format format, At at,
                    std::vector<std::byte>& captured) {
  std::vector<float> ordered(static_cast<size_t>(rows) * columns);
  for (int i = 0; i < rows * columns; ++i) ordered[i] = values[at(i / columns, i % columns)];
  captured.resize(captured.size() + ordered.size() * bytes_of(format));
  std::byte* codes = captured.data() + captured.size() - ordered.size() * bytes_of(format);
  if (format == Format::i32) {
    std::memcpy(codes, ordered.data(), ordered.size() * sizeof(float));
  } else {
    encode_array(ordered, format, codes);
  }
}

// Captures A, B and C when it is called before the product, and D when it is called after it.
void capture_product(std::span<Warp> warps, const Instruction& in, GroupProduct& product, bool is_done) {
  const MatrixForm& form = product.form;
  const auto by_columns = [](int row, int column) { return column * kTileLines + row; };
  const auto in_tiles = [&](int k, int line) { return tile_position(form.n(), form.k(), line, k); };
  for (int index = 0; index < kWarpgroupWarps; ++index) {
    MmaCaptureSet& all = warps[index].block().output(warps[index]).captures;
    MmaCaptureSet::Matrices& captures = all.of(in.target);
    capture_values(product.sums_of(index), kTileLines, form.n(), form.fragments[2].format, by_columns,
                   captures[is_done ? 3 : 2]);
    MmaCaptureSet::check_size(all.bytes());
    if (is_done) continue;
    capture_values(product.a_of(index), kTileLines, form.k(), form.fragments[0].format, by_columns, captures[0]);
    capture_values(product.b.data(), form.k(), form.n(), form.fragments[1].format, in_tiles, captures[1]);
  }
}

void multiply_in_warpgroup(Warpgroup& group, const Instruction& in) {
  const std::span<Warp> warps = group.warps();
  Block& block = warps[0].block();
  const MatrixForm& form = block.program().matrix_forms[in.target];
  const uint64_t options = warps[0].get(in.sources[kWgmmaOptions], 0);
  const bool accumulates = warps[0].get(in.sources[kAccumulates], 0) != 0;
  const Operand* a_registers = &in.sources[kWgmmaRegisters];
  const Operand* c_registers = &in.sources[in.sources.size() - in.results.size()];
  const CompletionId completion = group.begin(in, accumulates);
  block.spend_steps(form.n(), in, warps[0].thread(0));

  GroupProduct product(form);
  std::array<std::vector<Mark>, kWarpgroupWarps> row_marks;
  std::vector<Mark> column_marks;
  const SharedFactor b = {common_source(warps, in, kDescriptorB), form.fragments[1].format, 0, form.n(),
                          (options & kTransposesB) != 0};
  read_shared_factor(warps, in, b, completion, product.b.data(), column_marks);
  if ((options & kNegatesB) != 0) negate(std::span(product.b).first(static_cast<size_t>(form.n()) * form.k()));
  const uint64_t descriptor_a = common_source(warps, in, kDescriptorA);
  for (int index = 0; index < kWarpgroupWarps; ++index) {
    Warp& warp = warps[index];
    if (a_registers == c_registers) {
      const SharedFactor a = {descriptor_a, form.fragments[0].format, index * kTileLines, kTileLines,
                              (options & kTransposesA) != 0};
      read_shared_factor({&warp, 1}, in, a, completion, product.a_of(index), row_marks[index]);
    } else {
      unpack_fragment(warp, a_registers, form, 0, product.a_of(index));
      row_marks[index] = line_marks(warp, a_registers, form.fragments[0]);
    }
    if ((options & kNegatesA) != 0) negate({product.a_of(index), static_cast<size_t>(kTileLines) * form.k()});
    if (accumulates) {
      unpack_fragment(warp, c_registers, form, 2, product.sums_of(index));
    } else {
      std::fill_n(product.sums_of(index), kTileLines * form.n(), 0.0F);
    }
  }
  if (block.launch().captures_mma) capture_product(warps, in, product, false);
  multiply_tiles(product, in.has(Flag::satfinite));
  if (block.launch().captures_mma) capture_product(warps, in, product, true);
  for (int index = 0; index < kWarpgroupWarps; ++index) {
    pack_results(warps[index], in, form, product.sums_of(index));
    mark_product(warps[index], in, form.fragments[2], row_marks[index], column_marks,
                 accumulates ? c_registers : nullptr);
  }
}

bool read_switch(const SyntaxTerm& term, int64_t off, int64_t on) {
  require(term.kind == SyntaxTerm::Kind::integer && (term.value == off || term.value == on), "expected {} or {}.", off,
          on);
  return term.value == on;
}

void decode_warpgroup_product(FunctionDecoder& decoder, Instruction& in) {
  const MatrixUnit& unit = *decoder.linker().options().unit;
  require(architecture_of(&unit).capability == 90, "wgmma exists on Hopper alone, and the unit is {}.", unit.name);
  decoder.use_async_proxy();
  const auto [m, n, k] = matrix_shape(decoder.opcode());
  require(
      n % 8 == 0 && n >= 8 && std::cmp_less_equal(n, kWidestProduct) && k == kLineBytes / bytes_of(in.types[1]->format),
      "{} is not supported: n must be a multiple of 8 up to 256.", decoder.opcode());
  in.target =
      find_matrix_form(decoder.linker(), {m, n, k}, {in.types[1]->format, in.types[2]->format, in.type().format},
                       unit.name == "hopper" ? parse_unit("hopper-wgmma") : unit);
  const std::array<Fragment, 3> fragments = decoder.linker().program().matrix_forms[in.target].fragments;

  const bool a_is_in_registers = decoder.terms(4, 8)[1].kind == SyntaxTerm::Kind::vector;
  const size_t scales = in.type().is_float() ? 2 : 0;
  const size_t transposes = in.types[1]->bits != 16 ? 0 : a_is_in_registers ? 1 : 2;
  const std::vector<SyntaxTerm>& terms = decoder.terms(4 + scales + transposes, 4 + scales + transposes);
  uint64_t options = 0;
  if (scales > 0)
    options |= (read_switch(terms[4], 1, -1) ? kNegatesA : 0) | (read_switch(terms[5], 1, -1) ? kNegatesB : 0);
  if (transposes > 1 && read_switch(terms[6], 0, 1)) options |= kTransposesA;
  if (transposes > 0 && read_switch(terms.back(), 0, 1)) options |= kTransposesB;

  Linker& linker = decoder.linker();
  in.results = fragment_operands(decoder, terms[0], fragments[2], true);
  in.sources = {a_is_in_registers ? linker.constant(0, 64) : decoder.source(terms[1], bits_type(64)),
                decoder.source(terms[2], bits_type(64)), decoder.source(terms[3], bits_type(1)),
                linker.constant(options, 32)};
  if (a_is_in_registers)
    std::ranges::copy(fragment_operands(decoder, terms[1], fragments[0], false), std::back_inserter(in.sources));
  in.sources.insert(in.sources.end(), in.results.begin(), in.results.end());
  decoder.emit(std::move(in));
}

void join_warpgroup(Warp& warp, const Instruction& in, LaneMask lanes) {
  warp.meet(lanes);
  warp.go(lanes, warp.block().program().index_of(in), Path::Wait::barrier);
}

void decode_group_instruction(FunctionDecoder& decoder, Instruction& in) {
  decoder.use_async_proxy();
  decoder.emit(std::move(in));
}

constexpr Row warpgroup_row(std::string_view pattern, std::string_view operands, WarpgroupHandler handler) {
  return {.pattern = pattern,
          .operands = operands,
          .execute = join_warpgroup,
          .flow = Flow::leaves,
          .decode = operands.empty() ? decode_warpgroup_product : decode_group_instruction,
          .known_sources = kWgmmaRegisters,
          .on_warpgroup = handler};
}

constexpr auto kWgmmaRows = std::to_array<Row>({
    warpgroup_row("wgmma mma_async sync aligned m64n*k16 f16|f32 f16 f16", "", multiply_in_warpgroup),
    warpgroup_row("wgmma mma_async sync aligned m64n*k16 f32 bf16 bf16", "", multiply_in_warpgroup),
    warpgroup_row("wgmma mma_async sync aligned m64n*k8 f32 tf32 tf32", "", multiply_in_warpgroup),
    warpgroup_row("wgmma mma_async sync aligned m64n*k32 f16|f32 FP8 FP8", "", multiply_in_warpgroup),
    warpgroup_row("wgmma mma_async sync aligned m64n*k32 satfinite? s32 s8|u8 s8|u8", "", multiply_in_warpgroup),
    warpgroup_row("wgmma commit_group sync aligned", "=", [](Warpgroup& group, const Instruction&) { group.commit(); }),
    warpgroup_row("wgmma wait_group sync aligned", "= u",
                  [](Warpgroup& group, const Instruction& in) { group.wait(group.warps()[0].get(in.sources[0], 0)); }),
    {.pattern = "wgmma fence sync aligned",
     .operands = "=",
     .execute = [](Warp& warp, const Instruction&, LaneMask) { warp.wgmma_registers().fence(); },
     .flow = Flow::joins_warp},
});

}  // namespace

std::span<const Row> wgmma_rows() { return kWgmmaRows; }

}  // namespace ulpscope::ptx
