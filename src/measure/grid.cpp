#include "measure/grid.h"

#include <algorithm>
#include <bit>
#include <bitset>
#include <cmath>

#include "base/parallel.h"
#include "measure/blocks.h"
#include "measure/sampling.h"
#include "numeric/convert.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

using Values = std::vector<double>;

// Returns a sample of finite values, taken from the start of the tensor and from places spread over all of it.
Values some_values(const Tensor& tensor) {
  constexpr int64_t kCount = 256;
  Values values(std::min(tensor.size(), kCount));
  tensor.read(0, values);
  if (tensor.size() > kCount) {
    for (const int64_t index : spread_indices(tensor.size(), kCount / 4)) {
      tensor.read(index, std::span(&values.emplace_back(), 1));
    }
  }
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  return values;
}

int fraction_bits_of(double value) { return 52 - std::countr_zero(std::bit_cast<uint64_t>(value) | uint64_t{1} << 52); }

int fraction_bits_of(const Values& values) {
  int bits = 0;
  for (const double value : values) bits = std::max(bits, fraction_bits_of(value));
  return bits;
}

// Small integers and multiples of 1/4 lie on a narrow grid without ever having been rounded to it. They use its last
// bit in their top binade at most, whereas rounded values use it in every binade.
bool uses_last_bit_widely(const Values& values, int bits) {
  std::bitset<2048> binades;
  for (const double value : values) {
    if (fraction_bits_of(value) == bits) binades.set(std::bit_cast<uint64_t>(std::abs(value)) >> 52);
  }
  return binades.count() >= 3;
}

bool are_whole(const Values& values) {
  // From 2^23 on, every f32 is a whole number.
  return std::ranges::any_of(values, [](double value) { return value != 0; }) &&
         std::ranges::all_of(values,
                             [](double value) { return std::abs(value) < 0x1p23 && value == std::round(value); });
}

StepCounts steps_in(const PairedBlock& block, Format format) {
  if (is_float(format)) {
    return kernels::count_steps(block.reference, block.port, {info(format).fraction_bits, info(format).min_exponent()},
                                block.upcoming);
  }
  StepCounts total;
  for (size_t i = 0; i < block.port.size(); ++i) {
    const double gap = std::abs(std::rint(block.port[i]) - std::rint(block.reference[i]));
    const auto steps = static_cast<uint64_t>(std::isfinite(gap) ? std::min(gap, 0x1p63) : 0);
    total.append({steps == 0 ? 1 : 0, steps <= 1 ? 1 : 0, steps});
  }
  return total;
}

}  // namespace

Format infer_precision(const Tensor& tensor, const Tensor& partner, std::optional<int> fraction_bits) {
  if (!is_float(tensor.format()) || info(tensor.format()).bits < 32) return tensor.format();
  const Values values = some_values(tensor);
  const int bits = fraction_bits.value_or(fraction_bits_of(values));
  if (bits > info(Format::f32).fraction_bits) return Format::f64;

  const Values others = some_values(partner);
  const int other_bits = fraction_bits_of(others);
  for (const Format format : {Format::e5m2, Format::e4m3, Format::bf16, Format::f16, Format::tf32}) {
    const int grid_bits = info(format).fraction_bits;
    if (bits > grid_bits || !holds_all(format, values)) continue;
    // The values were also rounded to this format if the partner's need clearly more bits, and these use nearly all the
    // bits of the format.
    const bool was_shortened = grid_bits > 3 && other_bits > grid_bits + 2 && bits >= grid_bits - 2;
    if (was_shortened || uses_last_bit_widely(values, grid_bits)) return format;
  }
  return are_whole(values) && are_whole(others) ? Format::i64 : Format::f32;
}

Format coarser(Format a, Format b) {
  if (!is_float(a) || !is_float(b)) return is_float(b) ? b : a;
  return info(b).fraction_bits < info(a).fraction_bits ? b : a;
}

double plain_rounding(Format precision) {
  const double unit_roundoff = ulp(1, precision) / 2;
  return info(precision).bits >= 32 ? policy::kWideRoundoffs * unit_roundoff : unit_roundoff;
}

ErrorScale rounding_error_scale(const Tensor& reference, Format precision) {
  // Integers must be equal, so their scale is far below a difference of 1.
  constexpr double kExact = 0x1p-8;
  if (!is_float(precision)) return ErrorScale::linear(is_float(reference.format()) ? 0.25 : kExact, 0);
  // Kernels flush f32 subnormals to zero, but keep those of narrower formats, which are normal in f32.
  const double absolute = info(precision).exponent_bits >= 8 ? min_normal(precision) : ulp(0, precision) / 2;
  return ErrorScale::local(reference, absolute, plain_rounding(precision));
}

StepCounts count_steps(const Tensor& reference, const Tensor& port, Format format) {
  constexpr int64_t kBlocksPerTask = 256;
  const Blocks blocks(reference.shape());
  std::vector<StepCounts> tasks((blocks.count() + kBlocksPerTask - 1) / kBlocksPerTask);
  parallel_for(blocks.count(), kBlocksPerTask, [&](int64_t begin, int64_t end) {
    StepCounts own;
    blocks.visit(reference, port, begin, end, [&](const PairedBlock& block) { own.append(steps_in(block, format)); });
    tasks[begin / kBlocksPerTask] = own;
  });
  StepCounts total;
  for (const StepCounts& task : tasks) total.append(task);
  return total;
}

}  // namespace ulpscope
