// The forms of mma, and how one is decoded.

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "ptx/instructions/matrix.h"

namespace ulpscope::ptx {
namespace {

std::vector<uint16_t> positions_in(const Fragment& fragment) {
  std::vector<uint16_t> positions(static_cast<size_t>(fragment.rows) * fragment.columns);
  const int per = fragment.per_register();
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int element = 0; element < per * fragment.registers(); ++element) {
      const auto [row, column] = fragment.place(lane, element);
      positions[column * fragment.rows + row] = (element / per * kWarpSize + lane) * per + element % per;
    }
  }
  return positions;
}

constexpr auto kMatrixRows = std::to_array<Row>({
    product_row("mma sync aligned m16n8k8|m16n8k16 row col f16|f32 f16 f16 f16|f32"),
    product_row("mma sync aligned m16n8k8|m16n8k16 row col f32 bf16 bf16 f32"),
    product_row("mma sync aligned m16n8k4|m16n8k8 row col f32 tf32 tf32 f32"),
    product_row("mma sync aligned m16n8k16|m16n8k32 row col f16|f32 FP8 FP8 f16|f32"),
    product_row("mma sync aligned m8n8k4|m16n8k4|m16n8k8|m16n8k16 row col rn? f64 f64 f64 f64"),
    product_row("mma sync aligned m8n8k16|m16n8k16|m16n8k32 row col satfinite? s32 s8|u8 s8|u8 s32"),
    product_row("mma sync aligned m8n8k32|m16n8k32|m16n8k64 row col satfinite? s32 s4|u4 s4|u4 s32"),
});

}  // namespace

uint32_t find_matrix_form(Linker& linker, const std::array<int, 3>& shape, const MmaFormats& formats,
                          const MatrixUnit& unit) {
  const bool is_for_warpgroup = shape[0] == 64;
  const std::array<int, 3> own = {is_for_warpgroup ? 16 : shape[0], shape[1], shape[2]};
  const std::string factors = formats.a == formats.b ? std::string(name_of(formats.a))
                                                     : fmt::format("{}_{}", name_of(formats.a), name_of(formats.b));
  const std::string name =
      fmt::format("m{}n{}k{}_{}_{}", shape[0], shape[1], shape[2], factors, name_of(formats.result));
  std::vector<MatrixForm>& forms = linker.program().matrix_forms;
  const size_t index = std::ranges::find(forms, name, &MatrixForm::name) - forms.begin();
  if (index < forms.size()) return index;
  MatrixForm form = {
      .name = name,
      .fragments = {fragment_of(MatrixRole::a, formats.a, own), fragment_of(MatrixRole::b, formats.b, own),
                    fragment_of(MatrixRole::accumulator, formats.result, own)}};
  std::ranges::transform(form.fragments, form.positions.begin(), positions_in);
  for (size_t i = 0; (linker.options().uses_simd || is_for_warpgroup) && i < form.fragments.size(); ++i) {
    const Fragment& fragment = form.fragments[i];
    form.tools[i] = fragment_tools(fragment.format);
    for (int part = 0; part < fragment.registers(); ++part) {
      const auto [row, column] = fragment.place(0, part * fragment.per_register());
      form.corners[i].push_back(column * fragment.rows + row);
    }
  }
  if (is_float(formats.a)) {
    form.mma = select_mma(unit, formats);
    std::swap(form.mma->a, form.mma->b);
  }
  forms.push_back(std::move(form));
  return index;
}

std::array<int, 3> matrix_shape(std::string_view opcode) {
  std::array<int, 3> shape = {};
  for (const std::string_view modifier : split_at(opcode, '.')) {
    if (modifier[0] != 'm' || modifier.starts_with("mma")) continue;
    const char* at = modifier.data();
    const char* const end = at + modifier.size();
    for (int& extent : shape) at = std::from_chars(std::min(at + 1, end), end, extent).ptr;
  }
  return shape;
}

Fragment fragment_of(MatrixRole role, Format format, const std::array<int, 3>& shape) {
  const auto [m, n, k] = shape;
  return {role, format, role == MatrixRole::b ? n : m, role == MatrixRole::accumulator ? n : k};
}

std::vector<Operand> fragment_operands(FunctionDecoder& decoder, const SyntaxTerm& term, const Fragment& fragment,
                                       bool is_result) {
  const bool is_padded = decoder.opcode().starts_with("wmma") && fragment.format == Format::f16 &&
                         fragment.role != MatrixRole::accumulator;
  const bool takes_floats = fragment.format == Format::f32 || fragment.format == Format::f64;
  std::vector<Operand> operands;
  for (const SyntaxTerm& item : FunctionDecoder::elements(term, is_padded ? 8 : fragment.registers())) {
    const Type& type = takes_floats && item.kind != SyntaxTerm::Kind::integer ? *find_type(name_of(fragment.format))
                                                                              : bits_type(fragment.register_bits());
    operands.push_back(is_result ? decoder.result(item, type) : decoder.source(item, type));
  }
  return operands;
}

void decode_matrix_product(FunctionDecoder& decoder, Instruction& in) {
  require(in.types[0] == in.types[3], "{} is not supported: C and D must have one type.", decoder.opcode());
  require(decoder.opcode().find(".col.row") == std::string::npos || decoder.opcode().starts_with("wmma"),
          "mma takes only .row.col.");
  const std::vector<SyntaxTerm>& terms = decoder.terms(4, 4);
  in.target =
      find_matrix_form(decoder.linker(), matrix_shape(decoder.opcode()),
                       {in.types[1]->format, in.types[2]->format, in.type().format}, *decoder.linker().options().unit);
  const std::array<Fragment, 3> fragments = decoder.linker().program().matrix_forms[in.target].fragments;
  in.results = fragment_operands(decoder, terms[0], fragments[2], true);
  for (size_t i = 0; i < fragments.size(); ++i) {
    const std::vector<Operand> operands = fragment_operands(decoder, terms[i + 1], fragments[i], false);
    in.sources.insert(in.sources.end(), operands.begin(), operands.begin() + fragments[i].registers());
  }
  decoder.emit(std::move(in));
}

std::span<const Row> matrix_rows() { return kMatrixRows; }

}  // namespace ulpscope::ptx
