// The kernels on integers and bits. Compiled once for each SIMD target, as part of lane_kernels.cpp.
#if defined(ULPSCOPE_PTX_SIMD_INTEGER_KERNELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ULPSCOPE_PTX_SIMD_INTEGER_KERNELS_INL_H
#undef ULPSCOPE_PTX_SIMD_INTEGER_KERNELS_INL_H
#else
#define ULPSCOPE_PTX_SIMD_INTEGER_KERNELS_INL_H
#endif

#include "ptx/simd/kernel_table.h"
#include "ptx/simd/lane_loop_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ulpscope::ptx::HWY_NAMESPACE {

template <typename T>
void add_order_kernels(KernelTable& table) {
  table.add("setp.lt.T", each([](T a, T b) { return a < b; }));
  table.add("setp.le.T", each([](T a, T b) { return a <= b; }));
  table.add("setp.gt.T", each([](T a, T b) { return a > b; }));
  table.add("setp.ge.T", each([](T a, T b) { return a >= b; }));
  table.add("min.T", each([](T a, T b) -> T { return a < b ? a : b; }));
  table.add("max.T", each([](T a, T b) -> T { return a > b ? a : b; }));
}

// `Word` keeps the products of 16-bit values from being those of ints.
template <typename U, typename S = std::make_signed_t<U>, typename Word = Stored<U>>
void add_kernels_of_width(KernelTable& table, const char* b, const char* u, const char* s) {
  constexpr u32 kBits = 8 * sizeof(U);
  table.types = {b, u, s};
  table.add("mov.T", each([](U x) { return x; }));
  table.add("selp.T", each([](U x, U y, u32 p) -> U { return p != 0 ? x : y; }));
  table.add("setp.eq.T", each([](U x, U y) { return x == y; }));
  table.add("setp.ne.T", each([](U x, U y) { return x != y; }));
  table.types = {b};
  table.add("and.T", each([](U x, U y) -> U { return x & y; }));
  table.add("or.T", each([](U x, U y) -> U { return x | y; }));
  table.add("xor.T", each([](U x, U y) -> U { return x ^ y; }));
  table.add("not.T", each([](U x) -> U { return ~x; }));
  table.add("shl.T", each([](U x, u32 n) -> U { return n < kBits ? Word{x} << (n % kBits) : 0; }));
  table.types = {b, u};
  table.add("shr.T", each([](U x, u32 n) -> U { return n < kBits ? x >> (n % kBits) : 0; }));
  table.types = {u, s};
  table.add("add.T", each([](U x, U y) -> U { return x + y; }));
  table.add("sub.T", each([](U x, U y) -> U { return x - y; }));
  table.add("mul.lo.T", each([](U x, U y) -> U { return Word{x} * y; }));
  table.add("mad.lo.T", each([](U x, U y, U z) -> U { return Word{x} * y + z; }));
  table.types = {u};
  add_order_kernels<U>(table);
  table.add("div.T", each([](U x, U y) -> U { return y == 0 ? ~U{0} : x / y; }));
  table.add("rem.T", each([](U x, U y) -> U { return y == 0 ? ~U{0} : x % y; }));
  table.types = {s};
  add_order_kernels<S>(table);
  table.add("div.T", each([](S x, S y) -> U { return y == 0 ? ~U{0} : y == -1 ? -static_cast<U>(x) : x / y; }));
  table.add("rem.T", each([](S x, S y) -> U { return y == 0 ? ~U{0} : y == -1 ? 0 : x % y; }));
  table.add("shr.T", each([](S x, u32 n) -> S { return x >> (n < kBits ? n : kBits - 1); }));
  table.add("neg.T", each([](U x) -> U { return -x; }));
  table.add("abs.T", each([](S x) -> U { return x < 0 ? -static_cast<U>(x) : x; }));
}

template <typename Byte>
HWY_INLINE u32 byte_product(u32 a, u32 b, int shift) {
  return static_cast<s32>(static_cast<Byte>(a >> shift)) * static_cast<Byte>(b >> shift);
}

template <typename Byte>
HWY_INLINE u32 dot_of_bytes(u32 a, u32 b) {
  return byte_product<Byte>(a, b, 0) + byte_product<Byte>(a, b, 8) + byte_product<Byte>(a, b, 16) +
         byte_product<Byte>(a, b, 24);
}

HWY_INLINE u32 chosen_byte(u32 a, u32 b, u32 selector) {
  const u32 byte = ((selector & 4) != 0 ? b : a) >> (8 * (selector & 3)) & 0xFF;
  return (selector & 8) != 0 ? -(byte >> 7) & 0xFF : byte;
}

HWY_INLINE u32 mixed(u32 choice, u32 if_one, u32 if_zero) { return (choice & if_one) | (~choice & if_zero); }

HWY_INLINE u32 looked_up(u32 a, u32 b, u32 c, u32 table) {
  const auto pair = [=](int row) { return mixed(c, -(table >> (row + 1) & 1), -(table >> row & 1)); };
  return mixed(a, mixed(b, pair(6), pair(4)), mixed(b, pair(2), pair(0)));
}

HWY_INLINE u32 low_ones(u32 count) { return count < 32 ? (1U << (count % 32)) - 1 : ~0U; }

inline void add_integer_kernels(KernelTable& table) {
  add_kernels_of_width<u16>(table, "b16", "u16", "s16");
  add_kernels_of_width<u32>(table, "b32", "u32", "s32");
  add_kernels_of_width<u64>(table, "b64", "u64", "s64");
  table.alias("mov.pred mov.f32 cvt.u32.u32 cvt.s32.s32", "mov.b32");
  table.alias("mov.f64", "mov.b64");
  table.alias("selp.f32", "selp.b32");
  table.alias("selp.f64", "selp.b64");
  table.alias("and.pred", "and.b32");
  table.alias("or.pred", "or.b32");
  table.alias("xor.pred", "xor.b32");
  table.alias("cvt.u16.u32 cvt.u32.u16", "mov.b16");
  table.add("not.pred", each([](u32 p) { return p ^ 1; }));

  table.add("cvt.u32.u64", each([](u64 a) -> u32 { return a; }));
  table.add("cvt.u16.u64", each([](u64 a) -> u16 { return a; }));
  table.add("cvt.u64.u32", each([](u32 a) -> u64 { return a; }));
  table.add("cvt.u64.u16", each([](u16 a) -> u64 { return a; }));
  table.add("cvt.s64.s32", each([](s32 a) -> s64 { return a; }));
  table.add("cvt.s32.s16", each([](s16 a) -> s32 { return a; }));
  table.add("cvt.s32.s8", each([](u32 a) { return static_cast<s32>(a << 24) >> 24; }));
  table.add("cvt.s16.s8", each([](u32 a) -> s16 { return static_cast<s32>(a << 24) >> 24; }));
  table.add("cvt.u32.u8", each([](u32 a) { return a & 0xFF; }));
  table.add("#pack2.b32.b16", each([](u32 low, u32 high) { return low | high << 16; }));
  table.add("#pack2.b64.b32", each([](u32 low, u32 high) { return low | u64{high} << 32; }));
  table.add("#part.b16.b32", each([](u32 a, u32 shift) -> u16 { return a >> (shift % 32); }));
  table.add("#part.b32.b64", each([](u64 a, u32 shift) -> u32 { return a >> (shift % 64); }));

  table.add("mul.wide.u16", each([](u16 a, u16 b) { return u32{a} * b; }));
  table.add("mul.wide.s16", each([](s16 a, s16 b) { return s32{a} * b; }));
  table.add("mul.wide.u32", each([](u32 a, u32 b) { return u64{a} * b; }));
  table.add("mul.wide.s32", each([](s32 a, s32 b) { return s64{a} * b; }));
  table.add("mad.wide.u32", each([](u32 a, u32 b, u64 c) { return u64{a} * b + c; }));
  table.add("mad.wide.s32", each([](s32 a, s32 b, u64 c) { return s64{a} * b + c; }));
  table.add("mul.hi.u32", each([](u32 a, u32 b) -> u32 { return u64{a} * b >> 32; }));
  table.add("mul.hi.s32", each([](s32 a, s32 b) -> s32 { return s64{a} * b >> 32; }));
  table.add("dp4a.s32.s32", each([](u32 a, u32 b, u32 c) { return dot_of_bytes<int8_t>(a, b) + c; }));
  table.add("dp4a.u32.u32", each([](u32 a, u32 b, u32 c) { return dot_of_bytes<uint8_t>(a, b) + c; }));
  table.add("shf.l.wrap.b32", each([](u32 a, u32 b, u32 n) -> u32 { return (u64{b} << 32 | a) >> (32 - n % 32); }));
  table.add("shf.r.wrap.b32", each([](u32 a, u32 b, u32 n) -> u32 { return (u64{b} << 32 | a) >> n % 32; }));
  table.add("popc.b32", each([](u32 a) -> u32 { return std::popcount(a); }));
  table.add("lop3.b32", each([](u32 a, u32 b, u32 c, u32 lut) { return looked_up(a, b, c, lut); }));
  table.add("prmt.b32", each([](u32 a, u32 b, u32 c) {
              return chosen_byte(a, b, c) | chosen_byte(a, b, c >> 4) << 8 | chosen_byte(a, b, c >> 8) << 16 |
                     chosen_byte(a, b, c >> 12) << 24;
            }));
  table.add("bfe.u32", each([](u32 a, u32 start, u32 length) {
              return (start & 0xFF) < 32 ? a >> (start % 32) & low_ones(length & 0xFF) : 0;
            }));
  table.add("bfi.b32", each([](u32 a, u32 b, u32 start, u32 length) {
              return (start & 0xFF) < 32 ? mixed(low_ones(length & 0xFF) << (start % 32), a << (start % 32), b) : b;
            }));
}

}  // namespace ulpscope::ptx::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
