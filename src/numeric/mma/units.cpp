#include "numeric/mma/units.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope {
namespace {

using enum Format;
using enum BlockRule;

constexpr std::array kF64 = {f64};
constexpr std::array kF32 = {f32};
constexpr std::array kTf32 = {tf32};
constexpr std::array kF16 = {f16};
constexpr std::array kBf16 = {bf16};
constexpr std::array kHalves = {f16, bf16};
constexpr std::array kWide = {f16, bf16, tf32, f32};
constexpr std::array kFp8 = {e4m3, e5m2};
constexpr std::array kFnuz = {e4m3fnuz, e5m2fnuz};
constexpr std::array kFp4 = {e2m1};
constexpr std::array kFp8To4 = {e4m3, e5m2, e2m3, e3m2, e2m1};
constexpr std::array kNarrow = {e4m3, e5m2, e4m3fnuz, e5m2fnuz, e2m3, e3m2, e2m1};

constexpr BlockScales kMxScales = {e8m0, 32};
constexpr BlockScales kShortMxScales = {e8m0, 16};
constexpr BlockScales kNvScales = {e4m3, 16};

// The exponent floor for f16 results lies as far below the f16 range as that for f32 results does below its own.
constexpr Datapath nvidia(std::span<const Format> operands, int block, int kept_bits, int floor_f32) {
  constexpr int kBiasGap = info(f32).bias - info(f16).bias;
  const bool has_f16_result = info(operands[0]).exponent_bits <= info(f16).exponent_bits;
  return {operands, aligned, block, kept_bits, floor_f32, floor_f32 + kBiasGap, has_f16_result};
}

constexpr Datapath captured(Datapath path, std::string_view caveat = "") {
  path.evidence = Confirmation::hardware;
  path.caveat = caveat;
  return path;
}

constexpr Datapath scaled(Datapath path, BlockScales scales) {
  path.scales = scales;
  path.has_f16_result = false;
  return path;
}

constexpr Datapath ideal(std::span<const Format> operands, int block) {
  return {.operands = operands, .rule = exact, .block = block, .has_f16_result = true, .evidence = Confirmation::ideal};
}

constexpr Datapath kF64Chain = {kF64, fma, 1};
constexpr Datapath kF32Chain = {kF32, fma, 1};
constexpr Datapath kAmpereF16 = nvidia(kF16, 8, 24, -132);
constexpr Datapath kAmpereBf16 = nvidia(kBf16, 8, 24, -132);
constexpr Datapath kAmpereTf32 = nvidia(kTf32, 4, 24, -132);
constexpr Datapath kHopperF16 = nvidia(kF16, 16, 25, -133);
constexpr Datapath kHopperBf16 = nvidia(kBf16, 16, 25, -133);
constexpr Datapath kHopperTf32 = nvidia(kTf32, 8, 25, -133);
constexpr Datapath kWidenedFp8 = {kFp8, widened, 32, 25, -133, -21, true};
constexpr Datapath kBlackwellFp8 = nvidia(kFp8To4, 32, 25, -133);
constexpr Datapath kBlackwellFp4 = {kFp4, grouped, 64, 35, -139};

constexpr std::array kVolta = {captured(nvidia(kF16, 4, 23, -131))};
constexpr std::array kTuring = {kAmpereF16};
constexpr std::array kAmpere = {captured(kAmpereF16), captured(kAmpereBf16), captured(kAmpereTf32), kF64Chain};
constexpr std::array kAda = {captured(kAmpereF16), captured(kAmpereBf16), captured(kAmpereTf32),
                             captured(nvidia(kFp8, 16, 13, -132)), kF64Chain};
constexpr std::array kHopper = {captured(kHopperF16), captured(kHopperBf16), captured(kHopperTf32),
                                captured(kWidenedFp8), kF64Chain};
constexpr std::array kHopperWgmma = {kHopperF16, kHopperBf16, kHopperTf32,
                                     captured(nvidia(kFp8, 32, 13, -133), "f32 results from c = 0 only")};
constexpr std::array kBlackwell = {captured(kHopperF16), captured(kHopperBf16), captured(kHopperTf32, "K = 4 only"),
                                   captured(kWidenedFp8), kF64Chain};
constexpr std::array kBlackwellTcgen05 = {
    captured(kHopperF16, "4 results for f16 and bf16 together"),
    captured(kHopperBf16, "4 results for f16 and bf16 together"),
    captured(kHopperTf32, "2 results"),
    captured(kBlackwellFp8, "10 results, all f32"),
    captured(scaled(kBlackwellFp4, kMxScales), "6 results for all fp4 together"),
    captured(scaled(kBlackwellFp4, kShortMxScales), "6 results for all fp4 together"),
    captured(scaled(kBlackwellFp4, kNvScales), "6 results for all fp4 together"),
    captured(scaled(kBlackwellFp8, kMxScales), "1 result"),
};
constexpr std::array kBlackwellRtx = {
    kHopperF16,
    kHopperBf16,
    kHopperTf32,
    kBlackwellFp8,
    scaled(kBlackwellFp4, kMxScales),
    scaled(kBlackwellFp4, kShortMxScales),
    scaled(kBlackwellFp4, kNvScales),
    scaled(kBlackwellFp8, kMxScales),
    kF64Chain,
};

constexpr std::array kCdna1 = {Datapath{kF16, exact, 4}, Datapath{kBf16, exact, 2}, kF32Chain};
constexpr std::array kCdna2 = {Datapath{kF16, cdna2, 4}, Datapath{kBf16, cdna2, 2}, kF32Chain, kF64Chain};
constexpr std::array kCdna2With1k = {Datapath{kBf16, cdna2, 4}};
constexpr std::array kCdna3 = {captured({kHalves, cdna3, 8}, "46 results"), Datapath{kTf32, cdna3, 4},
                               captured({kFnuz, cdna3, 16}, "6 results"), kF32Chain, kF64Chain};
constexpr std::array kRdna3 = {captured({kHalves, rdna3, 2}, "103 single steps of DOT2, no WMMA")};
constexpr std::string_view kRdna4Captures = "121 single steps of DOT2, 10 WMMA results";
constexpr std::array kRdna4 = {
    captured({.operands = kHalves, .rule = rdna4, .block = 4, .swaps_middle_blocks = true}, kRdna4Captures)};
constexpr std::array kRdna4Wave64 = {captured({kHalves, rdna4, 4}, kRdna4Captures)};
constexpr std::array kExact = {ideal(kWide, 16), ideal(kNarrow, 32)};

constexpr auto kUnits = std::to_array<MatrixUnit>({
    {"volta", "V100", kVolta},
    {"turing", "T4", kTuring},
    {"ampere", "A100, A30, A2", kAmpere},
    {"ada", "L40S, RTX 1000 Ada", kAda},
    {"hopper", "H100, H200 with mma.sync", kHopper},
    {"hopper-wgmma", "H100, H200 with wgmma", kHopperWgmma},
    {"blackwell", "B200 with mma.sync", kBlackwell},
    {"blackwell-tcgen05", "B200 with tcgen05", kBlackwellTcgen05},
    {"blackwell-rtx", "RTX PRO 6000", kBlackwellRtx},
    {"cdna1", "MI100", kCdna1},
    {"cdna2", "MI210, MI250", kCdna2},
    {"cdna2-1k", "MI210, MI250 with the _1k instructions", kCdna2With1k},
    {"cdna3", "MI300", kCdna3},
    {"rdna3", "gfx11", kRdna3},
    {"rdna4", "gfx12 in wave32", kRdna4},
    {"rdna4-wave64", "gfx12 in wave64", kRdna4Wave64},
    {"exact", "no card: one rounding for each block", kExact},
});

constexpr auto kBlockFormats = std::to_array<BlockFormat>({
    {"mxfp8", e4m3, kMxScales},
    {"mxfp8_e4m3", e4m3, kMxScales},
    {"mxfp8_e5m2", e5m2, kMxScales},
    {"mxfp6_e2m3", e2m3, kMxScales},
    {"mxfp6_e3m2", e3m2, kMxScales},
    {"mxfp4", e2m1, kMxScales},
    {"nvfp4", e2m1, kNvScales},
});

bool takes_operands(const Datapath& path, const MmaFormats& formats) {
  const auto has = [&](Format format) { return std::ranges::find(path.operands, format) != path.operands.end(); };
  return has(formats.a) && has(formats.b) && (formats.a == formats.b || bytes_of(formats.a) == 1) &&
         path.scales == formats.scales && !(formats.padded && path.rule == grouped);
}

bool is_on_card(const MatrixUnit& unit, const std::string& card) {
  std::string words = fmt::format(" {} ", lower_case(unit.cards));
  std::erase(words, ',');
  return card.find_first_of("0123456789") != card.npos && words.find(fmt::format(" {} ", card)) != words.npos;
}

std::string with_scales(std::string text, const std::optional<BlockScales>& scales) {
  if (scales) text += fmt::format(" with an {} scale per {}", name_of(scales->format), scales->block);
  return text;
}

std::string offer_text(const Datapath& path) {
  std::vector<std::string_view> names(path.operands.size());
  std::ranges::transform(path.operands, names.begin(), name_of);
  return with_scales(join(names, ", "), path.scales);
}

}  // namespace

std::span<const MatrixUnit> matrix_units() { return kUnits; }

const MatrixUnit& parse_unit(std::string_view name) {
  const std::string lower = lower_case(name);
  std::vector<std::string_view> names;
  std::vector<std::string> on_card;
  for (const MatrixUnit& unit : kUnits) {
    if (unit.name == lower) return unit;
    names.push_back(unit.name);
    if (is_on_card(unit, lower)) on_card.push_back(fmt::format("{} ({})", unit.name, unit.cards));
  }
  require(on_card.empty(), "{} is a card, not a matrix unit. Use {}.", quote(name), join(on_card, " or "));
  fail("{} is not a matrix unit. Use one of {}.", quote(name), join(names, ", "));
}

std::optional<Mma> find_mma(const MatrixUnit& unit, const MmaFormats& formats) {
  for (const Datapath& path : unit.datapaths) {
    const bool gives_result = formats.result == full_result(path) || (formats.result == f16 && path.has_f16_result);
    if (takes_operands(path, formats) && gives_result) return Mma{formats, &path};
  }
  return std::nullopt;
}

Mma select_mma(const MatrixUnit& unit, const MmaFormats& formats) {
  if (const auto mma = find_mma(unit, formats)) return *mma;
  std::vector<std::string> offered;
  for (const Datapath& path : unit.datapaths) {
    require(!takes_operands(path, formats), "{} accumulates {} in {}{}, not in {}.", unit.name, operands_text(formats),
            name_of(full_result(path)), path.has_f16_result ? " or f16" : "", name_of(formats.result));
    offered.push_back(offer_text(path));
  }
  fail("{} does not multiply {}. It has {}.", unit.name, operands_text(formats), join(offered, "; "));
}

const BlockFormat* find_block_format(std::string_view name) {
  const auto found = std::ranges::find(kBlockFormats, lower_case(name), &BlockFormat::name);
  return found == kBlockFormats.end() ? nullptr : &*found;
}

std::string operands_text(const MmaFormats& formats) {
  std::string text(name_of(formats.a));
  if (formats.b != formats.a) text += fmt::format(" x {}", name_of(formats.b));
  return with_scales(text, formats.scales);
}

}  // namespace ulpscope
