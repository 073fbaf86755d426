// The interpreter's fast paths against the plain ones, on each SIMD target.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cstring>
#include <random>
#include <set>
#include <vector>

#include "base/text.h"
#include "ptx/link/instruction_table.h"
#include "ptx/machine/fault.h"
#include "ptx/machine/grid.h"
#include "ptx/program/addresses.h"
#include "ptx/simd/lane_kernels.h"
#include "ptx/simd/lane_tools.h"
#include "ptx/syntax/parser.h"
#include "support/testing.h"

namespace ulpscope::ptx {
namespace {

using testing::for_each_simd_target;

// In any format from 8 to 64 bits, these are often zeros, infinities, NaNs, subnormals, ties or small counts.
uint64_t awkward_bits(std::mt19937_64& engine, int width) {
  const auto run_of_ones = [&] { return ones(static_cast<int>(engine() % width)) << engine() % width; };
  const uint64_t run = run_of_ones();
  const uint64_t noise = engine() >> engine() % 64;
  const std::array<uint64_t, 7> choices = {engine(),
                                           noise,
                                           engine() % 70,
                                           run_of_ones(),
                                           run_of_ones() ^ run,
                                           run_of_ones() + engine() % 3 - 1,
                                           uint64_t{0x3C} << std::max(width - 8, 0) ^ (noise & ones(width) >> 5)};
  return choices[engine() % choices.size()] & ones(width);
}

// Of the result, and then of each source.
std::vector<int> operand_widths(const OpcodeForm& form) {
  const auto width = [&](size_t type) { return form.instruction.types[type]->bits; };
  if (form.row->operands.empty()) return {width(0), width(form.instruction.types[1] != nullptr ? 1 : 0)};
  std::vector<int> widths;
  for (const std::string_view code : split_at(form.row->operands, ' ')) {
    switch (code[0]) {
      case 't':
      case 'T': widths.push_back(width(0)); break;
      case 's':
      case 'S': widths.push_back(width(1)); break;
      case 'r': widths.push_back(width(2)); break;
      case 'w': widths.push_back(2 * width(0)); break;
      case 'p': widths.push_back(1); break;
      case 'u': widths.push_back(32); break;
      case 'l': widths.push_back(64); break;
      default: break;
    }
  }
  return widths;
}

struct Register {
  int width = 32;
  alignas(64) std::array<uint64_t, kWarpSize> storage = {};

  void* place(int lane) { return reinterpret_cast<std::byte*>(storage.data()) + lane * size(); }
  size_t size() const { return width == 64 ? 8 : 4; }
  void set(int lane, uint64_t value) { std::memcpy(place(lane), &value, size()); }
  uint64_t get(int lane) {
    uint64_t value = 0;
    std::memcpy(&value, place(lane), size());
    return value;
  }
};

void compare_with_plain_twin(const std::string& opcode, LaneKernel kernel) {
  constexpr int kWarps = 100;
  const OpcodeForm form = find_form(opcode);
  const std::vector<int> widths = operand_widths(form);
  std::array<Register, 5> registers;
  for (size_t i = 0; i < widths.size(); ++i) registers[i].width = widths[i];
  auto& [result, a, b, c, d] = registers;
  std::mt19937_64 engine(0);
  for (int warp = 0; warp < kWarps; ++warp) {
    for (size_t i = 1; i < widths.size(); ++i) {
      for (int lane = 0; lane < kWarpSize; ++lane) registers[i].set(lane, awkward_bits(engine, widths[i]));
    }
    kernel(result.place(0), a.place(0), b.place(0), c.place(0), d.place(0));
    for (int lane = 0; lane < kWarpSize; ++lane) {
      Lane operands = {a.get(lane), b.get(lane), c.get(lane), d.get(lane)};
      const uint64_t plain = form.row->compute(form.instruction, operands) & ones(result.width);
      if (result.get(lane) == plain) continue;
      FAIL() << fmt::format("{} of {:#x} {:#x} {:#x} {:#x} gives {:#x}, not {:#x}", opcode, a.get(lane), b.get(lane),
                            c.get(lane), d.get(lane), result.get(lane), plain);
    }
  }
}

TEST(PtxTwins, EachLaneKernelHasTheBitsOfItsRow) {
  for_each_simd_target([] {
    ASSERT_FALSE(lane_kernels().empty());
    for (const auto& [opcode, kernel] : lane_kernels()) compare_with_plain_twin(opcode, kernel);
  });
}

struct MatrixCase {
  std::string_view form;
  // How many registers a lane has of A, of B, and of C or D.
  int a, b, sums;
};

std::string register_list(int first, int count) {
  std::vector<std::string> names;
  for (int i = first; i < first + count; ++i) names.push_back(fmt::format("r{}", i));
  return "{" + join(names, ", ") + "}";
}

// Each thread has 12 words, which are its operands. The result takes the place of the first.
std::vector<std::byte> run_matrix_case(const MatrixCase& one, const std::vector<uint32_t>& words, bool uses_simd) {
  std::string text =
      ".version 8.7\n.target sm_90\n.address_size 64\n.entry k(.param .u64 p) { .reg .b32 r<12>; .reg .b64 at;"
      "ld.param.u64 at, [p]; mov.u32 r0, %tid.x; mad.wide.u32 at, r0, 48, at;";
  for (int i = 0; i < 12; ++i) text += fmt::format("ld.global.b32 r{}, [at+{}];", i, 4 * i);
  text += fmt::format("mma.sync.aligned.{0} {1}, {2}, {3}, {1};", one.form, register_list(0, one.sums),
                      register_list(4, one.a), register_list(8, one.b));
  text += "st.global.v4.b32 [at], {r0, r1, r2, r3}; }";
  const Program program = link_program(parse_module(text, "k.ptx"), "k", {.uses_simd = uses_simd});
  const auto bytes = std::as_bytes(std::span(words));
  std::vector<std::byte> memory(bytes.begin(), bytes.end());
  Allocation buffer = {.data = memory};
  const auto address = std::bit_cast<std::array<std::byte, 8>>(global_address(0));
  KernelOutput output;
  run_grid({.program = program,
            .global = {&buffer},
            .parameters = {address.begin(), address.end()},
            .shape = {.block = {static_cast<uint32_t>(words.size() / 12), 1, 1}}},
           output);
  return memory;
}

TEST(PtxTwins, FragmentsInVectorRegistersGiveThePlainProduct) {
  constexpr auto kCases = std::to_array<MatrixCase>({
      {"m16n8k16.row.col.f32.f16.f16.f32", 4, 2, 4},
      {"m16n8k8.row.col.f16.f16.f16.f16", 2, 1, 2},
      {"m16n8k16.row.col.f32.bf16.bf16.f32", 4, 2, 4},
      {"m16n8k8.row.col.f32.tf32.tf32.f32", 4, 2, 4},
      {"m16n8k32.row.col.f32.e4m3.e5m2.f32", 4, 2, 4},
      {"m16n8k16.row.col.f16.e5m2.e4m3.f16", 2, 1, 2},
      {"m16n8k32.row.col.satfinite.s32.s8.u8.s32", 4, 2, 4},
      {"m8n8k16.row.col.s32.u8.s8.s32", 1, 1, 2},
      {"m16n8k64.row.col.s32.s4.u4.s32", 4, 2, 4},
  });
  std::mt19937_64 engine(0);
  std::vector<uint32_t> words(size_t{12} * 256);
  // Without the top bit of each byte's exponent, the first half of the warps have no infinity and no NaN.
  for (size_t i = 0; i < words.size(); ++i) {
    words[i] = i < words.size() / 2 ? engine() & 0xBFBFBFBF : awkward_bits(engine, 32);
  }
  for (const MatrixCase& one : kCases) {
    const std::vector<std::byte> plain = run_matrix_case(one, words, false);
    for_each_simd_target([&] { EXPECT_TRUE(run_matrix_case(one, words, true) == plain) << one.form; });
  }
}

TEST(PtxTwins, AGatherReadsTheWordAtEachOffset) {
  for_each_simd_target([] {
    std::mt19937_64 engine(0);
    for (int round = 0; round < 500; ++round) {
      std::vector<uint8_t> memory(4 + engine() % 200);
      for (int i = 0; i < 3; ++i) memory[engine() % memory.size()] = 1 + engine() % 255;
      const uint32_t last = memory.size() - 4;
      const uint32_t first = engine() % (last + 1);
      std::array<uint32_t, kWarpSize> offsets;
      std::array<uint32_t, kWarpSize> expected;
      for (int lane = 0; lane < kWarpSize; ++lane) {
        offsets[lane] = std::min<uint32_t>(first + lane % 8 * (round % 9), last);
        std::memcpy(&expected[lane], &memory[offsets[lane]], 4);
      }
      std::array<uint32_t, kWarpSize> values;
      lane_tools().gather(memory.data(), memory.size(), offsets.data(), values.data());
      ASSERT_EQ(values, expected);
      ASSERT_EQ(lane_tools().are_zeros(memory.data(), memory.size(), offsets.data()), expected == decltype(expected)());
    }
  });
}

// Each of 64 threads writes one shared word, and then twice sums five words from its offset on, which moves on by a
// word in between. It writes the sum to its shared word and in place of its offset. One statement may be left out.
Program shared_loads_program(std::string_view left_out, bool uses_simd) {
  std::string text = R"(.version 8.7
    .target sm_90
    .address_size 64
    .entry k(.param .u64 p) {
      .reg .b32 own, from, x, sum; .reg .b64 at; .reg .pred is_hole; .shared .align 4 .b8 s[256];
      ld.param.u64 at, [p]; mov.u32 sum, %tid.x; mad.wide.u32 at, sum, 4, at; mov.u32 own, s;
      ld.global.u32 from, [at]; add.u32 from, from, own;
      mov.u32 x, %laneid; mov.u32 x, sum; mad.lo.u32 own, x, 4, own;
      setp.eq.u32 is_hole, sum, 40; @!is_hole st.shared.u32 [own], sum; @is_hole st.shared.u32 [own], 7;
      bar.sync 0;)";
  for (int load = 0; load < 10; ++load) {
    if (load == 5) text += "add.u32 from, from, 4;";
    text += fmt::format("ld.shared.u32 x, [from+{}]; mad.lo.u32 sum, sum, 3, x;\n", load % 5 * 4);
  }
  text += "bar.sync 1; st.shared.u32 [own], sum; st.global.u32 [at], sum; }";
  text.erase(text.find(left_out), left_out.size());
  return link_program(parse_module(text, "k.ptx"), "k", {.uses_simd = uses_simd});
}

// The sums, or else the fault.
std::string outcome_of(const Program& program, std::vector<uint32_t> offsets) try {
  Allocation buffer = {.data = std::as_writable_bytes(std::span(offsets))};
  const auto address = std::bit_cast<std::array<std::byte, 8>>(global_address(0));
  KernelOutput output;
  run_grid({.program = program,
            .global = {&buffer},
            .parameters = {address.begin(), address.end()},
            .shape = {.block = {64, 1, 1}}},
           output);
  std::string sums = "sums";
  for (const uint32_t sum : offsets) sums += fmt::format(" {}", sum);
  return sums;
} catch (const KernelFault& fault) {
  return fmt::format("{} {}", fault.kind(), fault.what());
}

TEST(PtxTwins, FastSharedAccessesGiveThePlainValuesAndFaults) {
  std::mt19937_64 engine(0);
  std::set<std::string> kinds;
  for (const std::string_view left_out :
       {"", "mov.u32 x, sum;", "bar.sync 0;", "bar.sync 1;", "@is_hole st.shared.u32 [own], 7;"}) {
    const Program plain = shared_loads_program(left_out, false);
    for (int round = 0; round < 24; ++round) {
      std::vector<uint32_t> offsets(64);
      // The last load of a thread that starts at byte 232 is of the last word.
      const uint32_t first = engine() % 59;
      for (uint32_t thread = 0; thread < 64; ++thread)
        offsets[thread] = 4 * std::min(first + thread % 16 * (round % 3), 58U);
      if (round % 2 == 1) offsets[engine() % 64] = std::array<uint32_t, 4>{232, 236, 6, -4U}[round / 2 % 4];
      const std::string expected = outcome_of(plain, offsets);
      kinds.insert(expected.substr(0, expected.find(' ')));
      for_each_simd_target([&] { EXPECT_EQ(outcome_of(shared_loads_program(left_out, true), offsets), expected); });
    }
  }
  EXPECT_EQ(kinds.size(), 5) << "sums, a race, and a word that is unwritten, misaligned or out of bounds";
}

}  // namespace
}  // namespace ulpscope::ptx
