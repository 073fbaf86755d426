// Comparisons and selections.

#include <array>
#include <cmath>

#include "numeric/rounding.h"
#include "ptx/instructions/floats.h"
#include "ptx/instructions/integers.h"
#include "ptx/link/decoder.h"

namespace ulpscope::ptx {
namespace {

constexpr int kLess = 1;
constexpr int kEqual = 2;
constexpr int kGreater = 4;
constexpr int kUnordered = 8;

// The relations under which each comparison of ORDER holds. The further comparisons of FLOAT_ORDER, and lo, ls, hi and
// hs, are derived from these.
constexpr auto kOrderings =
    std::to_array<int>({kEqual, kLess | kGreater, kLess, kLess | kEqual, kGreater, kGreater | kEqual});

template <typename T>
int relation(T a, T b) {
  return a < b ? kLess : a > b ? kGreater : a == b ? kEqual : kUnordered;
}

bool comparison_holds(const Instruction& in, const Type& type, uint64_t a, uint64_t b) {
  const size_t choice = in.choices[0];
  const size_t count = kOrderings.size();
  if (!type.is_float()) {
    return (relation(whole(a, type), whole(b, type)) & kOrderings[choice < count ? choice : choice - 4]) != 0;
  }
  const bool flushes = in.has(Flag::ftz) && type.format != Format::f64;
  const int found = relation(float_source(a, type.format, flushes), float_source(b, type.format, flushes));
  if (choice >= 2 * count) return (found == kUnordered) == (choice > 2 * count);
  return (found & (kOrderings[choice % count] | (choice < count ? 0 : kUnordered))) != 0;
}

bool combined(const Instruction& in, bool holds, const Lane& x) {
  const bool other = x.c != 0;
  return std::array{holds && other, holds || other, holds != other, holds}[in.choices[1]];
}

uint64_t set_predicate(const Instruction& in, Lane& x) {
  const Type& type = in.type();
  const bool holds = comparison_holds(in, type, x.a, x.b);
  x.second = combined(in, type.count == 2 ? comparison_holds(in, type, x.a >> 16, x.b >> 16) : !holds, x) ? 1 : 0;
  return combined(in, holds, x) ? 1 : 0;
}

uint64_t set_value(const Instruction& in, Lane& x) {
  const Type& compared = *in.types[1];
  const uint64_t truth = in.type().is_float() ? encode(1, in.type().format) : ones(in.type().bits / compared.count);
  uint64_t result = 0;
  for (int shift = 0; shift < 16 * compared.count; shift += 16) {
    if (combined(in, comparison_holds(in, compared, x.a >> shift, x.b >> shift), x)) result |= truth << shift;
  }
  return result;
}

void check_combination(FunctionDecoder& decoder, Instruction& in) {
  const size_t count = in.choices[1] < 3 ? 4 : 3;
  decoder.terms(count, count);
  decoder.emit(std::move(in));
}

uint64_t select_by_sign(const Instruction& in, Lane& x) {
  const bool first = in.types[1]->is_float() ? float_source(x.c, Format::f32, in.has(Flag::ftz)) >= 0 : x.c >> 31 == 0;
  return first ? x.a : x.b;
}

uint64_t test_class(const Instruction& in, Lane& x) {
  const double value = decode(x.a, in.type().format);
  const bool is_subnormal = value != 0 && std::abs(value) < min_normal(in.type().format);
  // To PTX, zero is normal.
  const std::array holds = {std::isfinite(value),
                            std::isinf(value),
                            !std::isnan(value),
                            std::isnan(value),
                            std::isfinite(value) && !is_subnormal,
                            is_subnormal};
  return holds[in.choices[0]] ? 1 : 0;
}

constexpr Row setp_row(std::string_view pattern) {
  return {.pattern = pattern, .operands = "p|p = t t p?", .compute = set_predicate, .decode = check_combination};
}

constexpr Row set_row(std::string_view pattern) {
  return {.pattern = pattern, .operands = "t = s s p?", .compute = set_value, .decode = check_combination};
}

constexpr auto kComparisonRows = std::to_array<Row>({
    setp_row("setp <eq|ne> <and|or|xor>? BITS"),
    setp_row("setp <ORDER> <and|or|xor>? SIGNED"),
    setp_row("setp <ORDER|lo|ls|hi|hs> <and|or|xor>? UNSIGNED"),
    setp_row("setp <FLOAT_ORDER> <and|or|xor>? ftz? f32|HALF"),
    setp_row("setp <FLOAT_ORDER> <and|or|xor>? f64|BRAIN"),
    set_row("set <eq|ne> <and|or|xor>? u32|s32|f32|f16|bf16 BITS"),
    set_row("set <ORDER> <and|or|xor>? u32|s32|f32|f16|bf16 SIGNED"),
    set_row("set <ORDER|lo|ls|hi|hs> <and|or|xor>? u32|s32|f32|f16|bf16 UNSIGNED"),
    set_row("set <FLOAT_ORDER> <and|or|xor>? ftz? u32|s32|f32|f16|bf16 f32|f64"),
    set_row("set <FLOAT_ORDER> <and|or|xor>? ftz? u16|s16|u32|s32|f16|bf16 f16|bf16"),
    set_row("set <FLOAT_ORDER> <and|or|xor>? ftz? u32|s32|f16x2 f16x2"),
    set_row("set <FLOAT_ORDER> <and|or|xor>? u32|s32|bf16x2 bf16x2"),
    moving({"selp SCALAR", "t = t t p", [](const Instruction&, Lane& x) { return x.c != 0 ? x.a : x.b; }}),
    {"slct SCALAR s32", "t = t t s", select_by_sign},
    {"slct ftz? SCALAR f32", "t = t t s", select_by_sign},
    {"testp <finite|infinite|number|notanumber|normal|subnormal> f32|f64", "p = t", test_class},
});

}  // namespace

std::span<const Row> comparison_rows() { return kComparisonRows; }

}  // namespace ulpscope::ptx
