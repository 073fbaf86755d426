#include "measure/statistics.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/parallel.h"
#include "measure/blocks.h"
#include "measure/error_scale.h"
#include "measure/kernels.h"

namespace ulpscope {
namespace {

constexpr int64_t kBlocksPerTask = 256;

// Sums over consecutive blocks.
struct BlockTotals {
  kernels::ErrorSums errors;
  kernels::ScoreSums scores;
  int64_t worst_index = -1;
  int64_t non_finite = 0;
  int64_t nan_in_both = 0;
  int64_t mismatches = 0;
  int64_t first_mismatch = -1;

  void append(const BlockTotals& later) {
    if (later.errors.max_error > errors.max_error) worst_index = later.worst_index;
    if (mismatches == 0) first_mismatch = later.first_mismatch;
    errors.error += later.errors.error;
    errors.error_squares += later.errors.error_squares;
    errors.reference_squares += later.errors.reference_squares;
    errors.port_squares += later.errors.port_squares;

    errors.max_error = std::max(errors.max_error, later.errors.max_error);
    errors.max_reference = std::max(errors.max_reference, later.errors.max_reference);
    errors.unequal += later.errors.unequal;
    errors.reference_bits |= later.errors.reference_bits;
    errors.port_bits |= later.errors.port_bits;
    kernels::append(scores, later.scores);
    non_finite += later.non_finite;
    nan_in_both += later.nan_in_both;
    mismatches += later.mismatches;
  }
};

// Counts the elements where either side is not finite, and replaces both values by zeros, which add to no sum.
void set_aside_non_finite(const PairedBlock& block, BlockTotals& totals) {
  for (size_t i = 0; i < block.port.size(); ++i) {
    const double reference = block.reference[i];
    const double port = block.port[i];
    if (std::isfinite(reference) && std::isfinite(port)) continue;
    ++totals.non_finite;
    if (std::isnan(reference) && std::isnan(port)) {
      ++totals.nan_in_both;
    } else if (reference != port && totals.mismatches++ == 0) {
      totals.first_mismatch = block.first + static_cast<int64_t>(i);
    }
    block.reference[i] = block.port[i] = 0;
  }
}

void add_block(const PairedBlock& block, const ErrorScale* error_scale, BlockTotals& totals) {
  BlockTotals own{.errors = kernels::sum_errors(block.reference, block.port, block.upcoming)};
  if (!std::isfinite(own.errors.error)) {
    set_aside_non_finite(block, own);
    own.errors = kernels::sum_errors(block.reference, block.port, {});
  }
  if (own.errors.max_error > totals.errors.max_error) {
    int64_t i = 0;
    while (std::abs(block.port[i] - block.reference[i]) != own.errors.max_error) ++i;
    own.worst_index = block.first + i;
  }
  if (error_scale != nullptr && own.errors.unequal > 0) {
    alignas(64) std::array<double, Blocks::kMaxLength> scores;
    own.scores = error_scale->score(block, std::span(scores).first(block.port.size()));
  }
  totals.append(own);
}

// Integers beyond 2^53 can differ and still be the same f64, so their errors are taken again from the integers.
void recount_wide_integers(const Tensor& reference, const Tensor& port, BlockTotals& totals) {
  const auto widen = [](int64_t value, Format format) {
    return format == Format::u64 ? static_cast<__int128>(static_cast<uint64_t>(value)) : static_cast<__int128>(value);
  };
  kernels::ErrorSums& sums = totals.errors;
  sums.error = sums.error_squares = sums.max_error = 0;
  sums.unequal = 0;
  std::array<int64_t, Blocks::kMaxLength> expected;
  std::array<int64_t, Blocks::kMaxLength> actual;
  for (int64_t first = 0; first < reference.size(); first += Blocks::kMaxLength) {
    const int64_t length = std::min(Blocks::kMaxLength, reference.size() - first);
    reference.read(first, std::span(expected).first(length));
    port.read(first, std::span(actual).first(length));
    for (int64_t i = 0; i < length; ++i) {
      const double error =
          std::abs(static_cast<double>(widen(actual[i], port.format()) - widen(expected[i], reference.format())));
      if (error > sums.max_error) totals.worst_index = first + i;
      sums.max_error = std::max(sums.max_error, error);
      sums.error += error;
      sums.error_squares += error * error;
      sums.unequal += error > 0 ? 1 : 0;
    }
  }
}

int fraction_bits_used(uint64_t all_bits) { return 52 - std::countr_zero(all_bits | uint64_t{1} << 52); }

Statistics summarise(const BlockTotals& totals, const Tensor& reference, const Tensor& port) {
  const kernels::ErrorSums& sums = totals.errors;
  Statistics result{.count = reference.size(),
                    .finite = reference.size() - totals.non_finite,
                    .unequal = sums.unequal + totals.mismatches,
                    .nan_in_both = totals.nan_in_both,
                    .non_finite_mismatches = totals.mismatches,
                    .max_error = sums.max_error,
                    .psnr = std::numeric_limits<double>::infinity(),
                    .worst_index = totals.mismatches > 0 ? totals.first_mismatch : totals.worst_index,
                    .reference_fraction_bits = fraction_bits_used(sums.reference_bits),
                    .port_fraction_bits = fraction_bits_used(sums.port_bits)};
  if (sums.unequal > 0) {
    const double norms = std::sqrt(sums.reference_squares) * std::sqrt(sums.port_squares);
    const double products = (sums.reference_squares - sums.error_squares + sums.port_squares) / 2;
    result.mean_error = sums.error / result.finite;
    result.rms_error = std::sqrt(sums.error_squares / result.finite);
    result.relative_rms = std::sqrt(sums.error_squares / sums.reference_squares);
    result.cosine = norms == 0 ? 0 : std::clamp(products / norms, -1.0, 1.0);
    result.psnr = 20 * std::log10((reference.format() == Format::u8 ? 255 : sums.max_reference) / result.rms_error);
  }
  if (result.worst_index >= 0) {
    reference.read(result.worst_index, std::span(&result.worst_reference, 1));
    port.read(result.worst_index, std::span(&result.worst_port, 1));
  }
  if (totals.mismatches > 0) {
    result.max_error = std::abs(result.worst_port - result.worst_reference);
    result.cosine = result.psnr = std::numeric_limits<double>::quiet_NaN();
  }
  return result;
}

Measurement measure_with(const Tensor& reference, const Tensor& port, const ErrorScale* error_scale) {
  if (reference.size() != port.size()) {
    fail("cannot compare {} with {} element by element", shape_text(reference.shape()), shape_text(port.shape()));
  }
  const Blocks blocks(reference.shape());
  std::vector<BlockTotals> tasks((blocks.count() + kBlocksPerTask - 1) / kBlocksPerTask);
  parallel_for(blocks.count(), kBlocksPerTask, [&](int64_t begin, int64_t end) {
    BlockTotals totals;
    blocks.visit(reference, port, begin, end, [&](const PairedBlock& block) { add_block(block, error_scale, totals); });
    tasks[begin / kBlocksPerTask] = totals;
  });
  BlockTotals totals;
  for (const BlockTotals& task : tasks) totals.append(task);
  if (!is_float(reference.format()) && !is_float(port.format()) && totals.errors.max_reference >= 0x1p53) {
    recount_wide_integers(reference, port, totals);
  }
  const Statistics statistics = summarise(totals, reference, port);
  const double rms = std::sqrt(totals.scores.squares / std::max<int64_t>(statistics.finite, 1));
  return {statistics, {.rms = rms, .max = totals.scores.max, .above_one = totals.scores.above_one}};
}

}  // namespace

Statistics measure(const Tensor& reference, const Tensor& port) {
  return measure_with(reference, port, nullptr).statistics;
}

Measurement measure(const Tensor& reference, const Tensor& port, const ErrorScale& error_scale) {
  return measure_with(reference, port, &error_scale);
}

}  // namespace ulpscope
