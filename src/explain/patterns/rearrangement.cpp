#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "explain/patterns/contest.h"
#include "explain/patterns/finders.h"
#include "measure/sampling.h"

namespace ulpscope::patterns {
namespace {

constexpr int64_t kNowhere = -1;
constexpr size_t kMaxPermutedRank = 5;
constexpr int64_t kMaxShift = 16;
constexpr int64_t kMaxDiagonalShift = 2;
constexpr int64_t kMaxPadding = 64;
constexpr size_t kMaxDivisors = 48;

// An axis that is longer than 1.
struct StridedAxis {
  int64_t number;
  int64_t extent;
  int64_t stride;

  int64_t coordinate(int64_t index) const { return index / stride % extent; }
  // Returns the index with this axis's coordinate changed, or kNowhere if that lies outside the axis.
  int64_t moved(int64_t index, int64_t to) const {
    return index == kNowhere || to < 0 || to >= extent ? kNowhere : index + (to - coordinate(index)) * stride;
  }
  int64_t shifted(int64_t index, int64_t by) const { return moved(index, coordinate(index) - by); }
};

// Returns the divisors below `number` and above 1, in rising order. If there are many, it keeps the smallest and the
// largest.
std::vector<int64_t> divisors_of(int64_t number) {
  std::vector<int64_t> divisors;
  for (int64_t i = 2; i * i <= number && i <= 1 << 16 && divisors.size() < kMaxDivisors / 2; ++i) {
    if (number % i == 0) divisors.push_back(i);
  }
  for (size_t i = divisors.size(); i-- > 0;) {
    if (divisors[i] * divisors[i] != number) divisors.push_back(number / divisors[i]);
  }
  return divisors;
}

// Each hypothesis maps an index of the port to the index of the reference whose value should be there.
class RearrangementSearch {
 public:
  explicit RearrangementSearch(const ErrorSample& sample) : reference_(sample.reference), contest_(sample) {
    const std::vector<int64_t> strides = row_major_strides(reference_.shape());
    for (int64_t axis = 0; axis < std::ssize(strides); ++axis) {
      if (reference_.shape()[axis] > 1) axes_.push_back({axis, reference_.shape()[axis], strides[axis]});
    }
  }

  std::optional<Finding> run() {
    if (!contest_.is_worthwhile()) return std::nullopt;
    if (reference_.size() <= 1 << 16) values_ = reference_.values();
    if (axes_.size() <= kMaxPermutedRank) {
      try_permutations();
      try_flips();
    }
    try_shifts();
    try_row_strides();
    for (size_t axis = axes_.size(); axis-- > 0;) try_regroupings(axes_[axis]);
    return contest_.best();
  }

 private:
  void consider(FunctionRef<int64_t(int64_t)> source_of, std::string_view kind, FunctionRef<std::string()> describe) {
    const auto hypothesis = [&](const ErrorProbe& probe) -> std::optional<Prediction> {
      const int64_t source = source_of(probe.index);
      if (source < 0 || source >= reference_.size()) return std::nullopt;
      if (!values_.empty()) return Prediction{values_[source], probe.port};
      Prediction prediction{.actual = probe.port};
      reference_.read(source, std::span(&prediction.expected, 1));
      return prediction;
    };
    contest_.consider(hypothesis, kind, describe);
  }

  std::string describe_order(const std::vector<size_t>& order) const {
    Shape full(reference_.shape().size());
    std::iota(full.begin(), full.end(), 0);
    for (size_t i = 0; i < order.size(); ++i) full[axes_[i].number] = axes_[order[i]].number;
    // Channels move from before the last two axes to after them, or back.
    const size_t n = order.size();
    const bool leads_alike = n == 3 || (n == 4 && order[0] == 0);
    const bool to_last = leads_alike && order[n - 3] == n - 2 && order[n - 2] == n - 1;
    const bool to_first = leads_alike && order[n - 3] == n - 1 && order[n - 2] == n - 3;
    return shape_text(full) + (to_last ? " (NHWC for NCHW)" : to_first ? " (NCHW for NHWC)" : "");
  }

  void try_permutations() {
    std::vector<size_t> order(axes_.size());
    std::iota(order.begin(), order.end(), 0);
    for (const bool on_writing : {true, false}) {
      while (std::ranges::next_permutation(order).found) {
        const auto written = [&](int64_t index) {
          int64_t source = 0;
          for (size_t i = order.size(); i-- > 0; index /= axes_[order[i]].extent) {
            source += index % axes_[order[i]].extent * axes_[order[i]].stride;
          }
          return source;
        };
        const auto read = [&](int64_t index) {
          int64_t source = 0;
          for (const size_t axis : order) source = source * axes_[axis].extent + axes_[axis].coordinate(index);
          return source;
        };
        consider([&](int64_t index) { return on_writing ? written(index) : read(index); }, "axes_permuted",
                 [&] {
                   return (on_writing ? "The port holds the reference with its axes permuted to the order "
                                      : "The port has read the reference's memory as if its axes were in the order ") +
                          describe_order(order) + '.';
                 });
      }
    }
  }

  void try_flips() {
    for (uint32_t mask = 1; mask < 1U << axes_.size(); ++mask) {
      std::vector<StridedAxis> flipped;
      Shape numbers;
      for (size_t i = 0; i < axes_.size(); ++i) {
        if ((mask >> i & 1) == 0) continue;
        flipped.push_back(axes_[i]);
        numbers.push_back(axes_[i].number);
      }
      const auto source_of = [&](int64_t index) {
        for (const StridedAxis& axis : flipped) index = axis.moved(index, axis.extent - 1 - axis.coordinate(index));
        return index;
      };
      consider(source_of, "flipped", [&] {
        return numbers.size() == 1 ? fmt::format("The port is flipped along axis {}.", numbers[0])
                                   : fmt::format("The port is flipped along the axes {}.", shape_text(numbers));
      });
    }
  }

  void try_shift(const StridedAxis& axis, int64_t by) {
    // A roll by half of the axis is better described as swapped halves.
    if (2 * std::abs(by) >= axis.extent + (axis.extent <= 2 ? 1 : 0)) return;
    consider([&](int64_t index) { return axis.shifted(index, by); }, "shifted",
             [&] {
               return fmt::format("The port is shifted by {} along {}: port[i] is reference[i {} {}].", by,
                                  axis.number < 0 ? "the flat index" : fmt::format("axis {}", axis.number),
                                  by > 0 ? '-' : '+', std::abs(by));
             });
  }

  void try_shifts() {
    const StridedAxis flat{-1, reference_.size(), 1};
    for (int64_t by = 1; by <= kMaxShift; ++by) {
      for (const StridedAxis& axis : axes_) {
        try_shift(axis, by);
        try_shift(axis, -by);
      }
    }
    // The flat index shifts when a file's header is read as data.
    for (int64_t by = 1; by <= 4 * kMaxShift; ++by) {
      try_shift(flat, by);
      try_shift(flat, -by);
    }
    for (const StridedAxis& axis : axes_) {
      // A longer shift is likely to be by a whole tile or head.
      for (const int64_t by : divisors_of(axis.extent)) {
        if (by <= kMaxShift) continue;
        try_shift(axis, by);
        try_shift(axis, -by);
      }
    }
    for (size_t i = 1; i < axes_.size(); ++i) {
      const StridedAxis& rows = axes_[i - 1];
      const StridedAxis& columns = axes_[i];
      for (int64_t down = -kMaxDiagonalShift; down <= kMaxDiagonalShift; ++down) {
        for (int64_t right = -kMaxDiagonalShift; right <= kMaxDiagonalShift; ++right) {
          if (down == 0 || right == 0) continue;
          consider([&](int64_t index) { return columns.shifted(rows.shifted(index, down), right); }, "shifted",
                   [&] {
                     return fmt::format("The port is shifted by {} along axis {} and by {} along axis {}.", down,
                                        rows.number, right, columns.number);
                   });
        }
      }
    }
  }

  void try_row_stride(int64_t length, int64_t stride) {
    consider(
        [&](int64_t index) { return index % stride < length ? index / stride * length + index % stride : kNowhere; },
        "row_stride",
        [&] {
          return fmt::format("The port's rows of {} are padded to a stride of {}, and were copied as if contiguous.",
                             length, stride);
        });
    consider(
        [&](int64_t index) { return index / length * stride + index % length; }, "row_stride",
        [&] { return fmt::format("The port has read contiguous rows of {} with a stride of {}.", length, stride); });
  }

  void try_row_strides() {
    // A row is the last axis, or the last two, as with the pixels of an image.
    for (size_t inner = 2; inner <= std::min<size_t>(axes_.size(), 3); ++inner) {
      const int64_t length = axes_[axes_.size() - inner].stride;
      for (int64_t padding = 1; padding <= std::min(kMaxPadding, 3 * length); ++padding) {
        try_row_stride(length, length + padding);
      }
      for (int64_t alignment = 2 * kMaxPadding; alignment <= std::min<int64_t>(4096, 4 * length); alignment *= 2) {
        if (length % alignment != 0) try_row_stride(length, (length / alignment + 1) * alignment);
      }
    }
  }

  // Within each group of an axis, the reference is a matrix [rows, columns] of runs, and the port is its transpose.
  void try_transposing(const StridedAxis& axis, int64_t group, int64_t rows, int64_t run, std::string_view kind,
                       FunctionRef<std::string()> describe) {
    const int64_t columns = group / run / rows;
    const auto source_of = [&](int64_t index) {
      const int64_t at = axis.coordinate(index);
      const int64_t place = at % group / run;
      return axis.moved(index, at - at % group + (place % rows * columns + place / rows) * run + at % run);
    };
    consider(source_of, kind, describe);
  }

  void try_swapping_halves(const StridedAxis& axis, int64_t group) {
    const auto source_of = [&](int64_t index) {
      const int64_t at = axis.coordinate(index);
      return axis.moved(index, at - at % group + (at + group / 2) % group);
    };
    consider(source_of, "halves_swapped", [&] {
      return fmt::format("Along axis {}, the port has the two halves of each group of {} swapped.", axis.number, group);
    });
  }

  void try_regroupings(const StridedAxis& axis) {
    const std::vector<int64_t> divisors = divisors_of(axis.extent);
    std::vector<int64_t> groups = divisors;
    groups.push_back(axis.extent);
    for (const int64_t group : groups) {
      if (group % 2 != 0) continue;
      try_swapping_halves(axis, group);
      if (group == 2) continue;
      for (const bool interleaves : {true, false}) {
        try_transposing(axis, group, interleaves ? 2 : group / 2, 1, "interleaved", [&] {
          return fmt::format("Along axis {}, in groups of {}, the port has {} where the reference has {}.", axis.number,
                             group, interleaves ? "interleaved pairs" : "split halves",
                             interleaves ? "split halves" : "interleaved pairs");
        });
      }
    }
    groups.back() = 1;
    for (const int64_t run : groups) {
      for (const int64_t rows : divisors) {
        const int64_t runs = axis.extent / run;
        if (rows >= runs || runs % rows != 0) continue;
        try_transposing(axis, axis.extent, rows, run, "regrouped", [&] {
          return fmt::format(
              "With axis {} split as [{}, {}, {}], the port has the first two parts swapped, as when heads are tiled "
              "instead of repeated.",
              axis.number, rows, runs / rows, run);
        });
      }
    }
  }

  const Tensor& reference_;
  Contest contest_;
  std::vector<StridedAxis> axes_;
  std::vector<double> values_;  // Only a small reference has its values here.
};

}  // namespace

std::optional<Finding> find_rearrangement(const ErrorSample& sample) { return RearrangementSearch(sample).run(); }

std::optional<Finding> find_crop(const Tensor& reference, const Tensor& port) {
  const bool padded = port.size() > reference.size();
  const Tensor& small = padded ? reference : port;
  const Tensor& large = padded ? port : reference;
  if (small.size() < 4 || !std::ranges::equal(small.shape(), large.shape(), std::less_equal())) return std::nullopt;
  const std::vector<int64_t> strides = row_major_strides(large.shape());
  double errors = 0;
  double squares = 0;
  for (const int64_t index : spread_indices(small.size(), 1024)) {
    const std::vector<int64_t> coordinates = unravel(index, small.shape());
    double inner = 0;
    double outer = 0;
    small.read(index, std::span(&inner, 1));
    large.read(std::inner_product(strides.begin(), strides.end(), coordinates.begin(), int64_t{0}),
               std::span(&outer, 1));
    errors += (inner - outer) * (inner - outer);
    squares += inner * inner;
  }
  const double error = std::sqrt(errors / squares);
  if (!(error < 0.05)) return std::nullopt;
  return Finding{padded ? "padded" : "cropped",
                 fmt::format("The port is the reference with {} the end of an axis. Where both have values, the "
                             "relative error is {:.1e}.",
                             padded ? "padding at" : "elements missing from", error)};
}

}  // namespace ulpscope::patterns
