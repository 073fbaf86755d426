// Operators that reduce, scan or rank along axes. Each first moves those axes to the end, and then works on rows.

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "graph/ops/families.h"
#include "graph/ops/loops.h"
#include "numeric/special_values.h"

namespace ulpscope::ops {
namespace {

enum class ReduceKind : uint8_t { sum, mean, l1, l2, sum_square, log_sum, log_sum_exp, product, maximum, minimum };

template <typename T>
T fold(Binary operation, std::span<const T> values, T result) {
  for (const T value : values) result = plain_arithmetic(operation, result, value);
  return result;
}

double reduce_floats(ReduceKind reduction, Values x, const Context& context) {
  const auto sum_of = [&](const auto& term) {
    std::vector<double> terms(x.size());
    std::ranges::transform(x, terms.begin(), term);
    return context.sum(terms);
  };
  switch (reduction) {
    case ReduceKind::sum: return context.sum(x);
    case ReduceKind::mean: return context.sum(x) / static_cast<double>(x.size());
    case ReduceKind::l1: return sum_of([](double value) { return std::abs(value); });
    case ReduceKind::l2: return std::sqrt(reduce_floats(ReduceKind::sum_square, x, context));
    case ReduceKind::sum_square: return sum_of([](double value) { return value * value; });
    case ReduceKind::log_sum: return std::log(context.sum(x));
    case ReduceKind::log_sum_exp: {
      const double top = largest(x);
      const double shift = std::isfinite(top) ? top : 0;
      return shift + std::log(sum_of([shift](double value) { return std::exp(value - shift); }));
    }
    case ReduceKind::product: return fold(Binary::multiply, x, 1.0);
    case ReduceKind::maximum: return fold(Binary::maximum, x, -kInfinity);
    case ReduceKind::minimum: return fold(Binary::minimum, x, kInfinity);
  }
  __builtin_unreachable();
}

// Whether integers are reduced in integer arithmetic. The other reductions are not exact in any case, and go through
// f64.
bool has_integer_form(ReduceKind reduction) { return reduction == ReduceKind::sum || reduction >= ReduceKind::product; }

int64_t reduce_integers(ReduceKind reduction, std::span<const int64_t> x, Format format) {
  if (reduction == ReduceKind::sum || reduction == ReduceKind::product) {
    const std::span wrapping(reinterpret_cast<const uint64_t*>(x.data()), x.size());
    return static_cast<int64_t>(reduction == ReduceKind::sum ? fold<uint64_t>(Binary::add, wrapping, 0)
                                                             : fold<uint64_t>(Binary::multiply, wrapping, 1));
  }
  const bool maximum = reduction == ReduceKind::maximum;
  if (!x.empty()) return fold(maximum ? Binary::maximum : Binary::minimum, x, x[0]);
  if (format == Format::boolean) return maximum ? 0 : 1;
  return decode_integer(encode(maximum ? -kInfinity : kInfinity, format), format);
}

Array reduce(const Call& call, ReduceKind reduction, const Integers& axes, bool keep) {
  const Array& x = call.input(0);
  Integers order;
  Integers reduced;
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool goes = std::ranges::count(axes, axis) > 0;
    (goes ? reduced : order).push_back(axis);
    if (!goes || keep) shape.push_back(goes ? 1 : x.shape()[axis]);
  }
  order.insert(order.end(), reduced.begin(), reduced.end());
  const Array rows = transposed(x, order);
  Array result(x.element(), x.declared(), shape);
  if (!x.is_float() && has_integer_form(reduction)) {
    const auto results = result.writable<int64_t>();
    for (size_t row = 0; row < results.size(); ++row) {
      const size_t length = x.size() / results.size();
      results[row] = reduce_integers(reduction, rows.values<int64_t>().subspan(row * length, length), x.declared());
    }
  } else {
    map_rows(rows, result.size(), result, [&](int64_t, Values values, std::span<double> y) {
      y[0] = reduce_floats(reduction, values, call.context);
    });
  }
  return result;
}

Results reduce_listed(const Call& call, ReduceKind reduction) {
  Integers axes = axes_in(list_argument(call, 1, "axes"), call.input(0).rank());
  if (axes.empty() && !flag_of(call, "noop_with_empty_axes")) axes = first_integers(call.input(0).rank());
  return only(reduce(call, reduction, axes, flag_of(call, "keepdims", true)));
}

template <ReduceKind kReduction>
Results eval_reduce(const Call& call) {
  return reduce_listed(call, kReduction);
}

template <ReduceKind kReduction>
Results eval_global_pool(const Call& call) {
  require_rank(call.input(0), "the input", 2);
  const Integers axes = first_integers(call.input(0).rank());
  return only(reduce(call, kReduction, {axes.begin() + 2, axes.end()}, true));
}

template <typename T>
void scan_rows(const Call& call, Binary operation, const T* values, int64_t count, int64_t length, T* results) {
  const bool reverse = flag_of(call, "reverse");
  const bool exclusive = flag_of(call, "exclusive");
  for (int64_t first = 0; first < count; first += length) {
    T total = operation == Binary::add ? 0 : 1;
    for (int64_t step = 0; step < length; ++step) {
      const int64_t i = first + (reverse ? length - 1 - step : step);
      const T next = operation == Binary::add ? total + values[i] : total * values[i];
      results[i] = exclusive ? total : next;
      total = next;
    }
  }
}

Results accumulate_rows(const Call& call, Binary operation) {
  const int last = call.input(0).rank() - 1;
  const int axis = axis_in(integer_argument(call, 1), last + 1);
  const Array rows = moved_axis(call.input(0), axis, last);
  Array result(rows.element(), rows.declared(), rows.shape());
  const auto scan = [&]<typename T>(T) {
    scan_rows(call, operation, reinterpret_cast<const T*>(rows.bytes()), rows.size(), rows.shape()[last],
              reinterpret_cast<T*>(result.writable_bytes()));
  };
  rows.is_float() ? scan(double{}) : scan(uint64_t{});
  return only(moved_axis(result, last, axis));
}

Results eval_cumsum(const Call& call) { return accumulate_rows(call, Binary::add); }
Results eval_cumprod(const Call& call) { return accumulate_rows(call, Binary::multiply); }

Results eval_log_cumsum_exp(const Call& call) {
  const Array& x = float_input(call, 0);
  const int axis = axis_of(call, x.rank());
  const int last = x.rank() - 1;
  const Array rows = moved_axis(x, axis, last);
  Array result(rows.element(), rows.declared(), rows.shape());
  map_rows(rows, extent_of(rows.shape(), 0, last), result, [](int64_t, Values values, std::span<double> y) {
    double total = -kInfinity;
    for (size_t i = 0; i < values.size(); ++i) {
      // Two equal infinities have no difference. A NaN on either side makes the gap NaN.
      const double gap = total == values[i] ? 0 : std::abs(total - values[i]);
      y[i] = total = std::max(total, values[i]) + std::log1p(std::exp(-gap));
    }
  });
  return only(moved_axis(result, last, axis));
}

// Returns integers that sort as the values do. NaN is given `nan_key`, and the two zeros are equal.
Integers sort_keys(const Array& x, int64_t nan_key) {
  if (!x.is_float()) return x.integers();
  Integers keys(x.size());
  std::ranges::transform(x.values<double>(), keys.begin(), [nan_key](double value) {
    const auto magnitude = std::bit_cast<int64_t>(std::abs(value));
    return std::isnan(value) ? nan_key : value < 0 ? -magnitude : magnitude;
  });
  return keys;
}

// As in NumPy and PyTorch, a NaN is both the largest and the smallest value.
Results arg_extreme(const Call& call, bool maximum) {
  const Array& x = call.input(0);
  const int axis = axis_of(call, x.rank());
  const bool prefers_last = flag_of(call, "select_last_index");
  Shape shape = x.shape();
  const int64_t length = std::exchange(shape[axis], 1);
  require(length > 0, "axis {} is empty.", axis);
  if (!flag_of(call, "keepdims", true)) shape.erase(shape.begin() + axis);
  const Integers keys = sort_keys(moved_axis(x, axis, x.rank() - 1), maximum ? INT64_MAX : INT64_MIN);
  Array result(Element::i64, Format::i64, shape);
  const int64_t* row = keys.data();
  for (int64_t& best : result.writable<int64_t>()) {
    best = 0;
    for (int64_t i = 1; i < length; ++i) {
      if (row[i] == row[best] ? prefers_last : (row[i] > row[best]) == maximum) best = i;
    }
    row += length;
  }
  return only(result);
}

Results eval_arg_max(const Call& call) { return arg_extreme(call, true); }
Results eval_arg_min(const Call& call) { return arg_extreme(call, false); }

// Results are always sorted. Equal values keep their order, and NaN is the largest.
Results eval_top_k(const Call& call) {
  const int last = call.input(0).rank() - 1;
  const int axis = axis_of(call, last + 1);
  const bool largest_first = flag_of(call, "largest", true);
  const Array rows = moved_axis(call.input(0), axis, last);
  Shape shape = rows.shape();
  const int64_t count = integer_argument(call, 1);
  const int64_t length = std::exchange(shape[last], count);
  require(count >= 0 && count <= length, "{} values cannot be taken from an axis of extent {}.", count, length);
  const Integers keys = sort_keys(rows, INT64_MAX);
  Array indices(Element::i64, Format::i64, shape);
  Integers positions(indices.size());
  parallel_for_each(count == 0 ? 0 : indices.size() / count, [&](int64_t row) {
    const int64_t* key = &keys[row * length];
    Integers order = first_integers(length);
    std::ranges::partial_sort(order, order.begin() + count, [&](int64_t i, int64_t j) {
      return key[i] == key[j] ? i < j : (key[i] > key[j]) == largest_first;
    });
    for (int64_t i = 0; i < count; ++i) {
      indices.writable<int64_t>()[row * count + i] = order[i];
      positions[row * count + i] = row * length + order[i];
    }
  });
  const Array values = taken(rows.reshaped({rows.size()}), 0, positions).reshaped(shape);
  return {moved_axis(values, last, axis), moved_axis(indices, last, axis)};
}

using enum Role;
using enum Operands;

template <ReduceKind kReduction>
constexpr Operator reducer(std::string_view name, Role role = arithmetic) {
  return {name, eval_reduce<kReduction>, role, working, 1, 2, 1, "axes keepdims noop_with_empty_axes"};
}

constexpr Operator kReductionRows[] = {
    reducer<ReduceKind::sum>("ReduceSum").with(NoiseRule::sum),
    reducer<ReduceKind::mean>("ReduceMean").with(NoiseRule::mean),
    reducer<ReduceKind::l1>("ReduceL1").with(NoiseRule::relative_sum),
    reducer<ReduceKind::l2>("ReduceL2").with(NoiseRule::relative_sum),
    reducer<ReduceKind::sum_square>("ReduceSumSquare").with(NoiseRule::relative_sum),
    reducer<ReduceKind::log_sum>("ReduceLogSum").with(NoiseRule::near_one),
    reducer<ReduceKind::log_sum_exp>("ReduceLogSumExp").with(NoiseRule::near_one),
    reducer<ReduceKind::product>("ReduceProd").with(NoiseRule::relative_sum),
    reducer<ReduceKind::maximum>("ReduceMax", selection),
    reducer<ReduceKind::minimum>("ReduceMin", selection),
    Operator{"GlobalAveragePool", eval_global_pool<ReduceKind::mean>, arithmetic, working}.with(NoiseRule::mean),
    {"GlobalMaxPool", eval_global_pool<ReduceKind::maximum>, selection, working},
    Operator{"CumSum", eval_cumsum, arithmetic, widened, 2, 2, 1, "exclusive reverse"}.with(NoiseRule::running_sum),
    Operator{"CumProd", eval_cumprod, arithmetic, widened, 2, 2, 1, "exclusive reverse"}.with(
        NoiseRule::running_product),
    Operator{"LogCumSumExp", eval_log_cumsum_exp, arithmetic, widened, 1, 1, 1, "axis"}.with(
        NoiseRule::running_log_sum),
    Operator{"ArgMax", eval_arg_max, decision, widened, 1, 1, 1, "axis keepdims select_last_index"}.in(Family::ranking),
    Operator{"ArgMin", eval_arg_min, decision, widened, 1, 1, 1, "axis keepdims select_last_index"}.in(Family::ranking),
    Operator{"TopK", eval_top_k, decision, widened, 2, 2, 2, "axis largest sorted"}.in(Family::ranking).along(-1),
};

}  // namespace

std::span<const Operator> reduction_operators() { return kReductionRows; }

}  // namespace ulpscope::ops
