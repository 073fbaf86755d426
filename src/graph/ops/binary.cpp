// Elementwise operators of two or more operands, with broadcasting.

#include <cmath>
#include <functional>

#include "graph/ops/families.h"
#include "graph/ops/loops.h"

namespace ulpscope::ops {
namespace {

// Both operands are held as `In`.
template <typename In, typename Out>
Array map_pairs(const Array& a, const Array& b, Format declared, FunctionRef<Out(In, In)> function) {
  const Shape shape = broadcast_shape(a.shape(), b.shape());
  Array result(std::is_integral_v<Out> ? Element::i64 : Element::f64, declared, shape);
  const auto left = a.values<In>();
  const auto right = b.values<In>();
  const auto results = result.writable<Out>();
  for_each_run(shape, {broadcast_strides(a.shape(), shape), broadcast_strides(b.shape(), shape)},
               [&](const StridedRun& run) {
                 for (int64_t i = 0; i < run.length; ++i) {
                   results[run.first + i] =
                       function(left[run.offsets[0] + i * run.steps[0]], right[run.offsets[1] + i * run.steps[1]]);
                 }
               });
  return result;
}

Array map_integers(const Array& a, const Array& b, FunctionRef<int64_t(int64_t, int64_t)> function) {
  return map_pairs(a, b, a.declared(), function);
}

Array map_floats(const Array& a, const Array& b, FunctionRef<double(double, double)> function) {
  return map_pairs(a.as(Element::f64), b.as(Element::f64), a.declared(), function);
}

// Wraps around on overflow, and divides toward zero.
int64_t integer_arithmetic(Binary operation, int64_t a, int64_t b) {
  if (operation == Binary::divide) {
    require(b != 0, "the integer {} is divided by zero.", a);
    return b == -1 ? integer_arithmetic(Binary::subtract, 0, a) : a / b;
  }
  if (operation == Binary::maximum || operation == Binary::minimum) return plain_arithmetic(operation, a, b);
  return static_cast<int64_t>(plain_arithmetic<uint64_t>(operation, a, b));
}

Array compute(Binary operation, const Array& a, const Array& b) {
  if (a.is_float() || b.is_float()) return combined(operation, a, b);
  return map_integers(a, b, [operation](int64_t x, int64_t y) { return integer_arithmetic(operation, x, y); });
}

Array fold_operands(Binary operation, const Call& call) {
  Array result = call.input(0);
  for (size_t i = 1; i < call.inputs.size(); ++i) result = compute(operation, result, call.input(i));
  return result;
}

template <Binary kOperation>
Results eval_fold(const Call& call) {
  return only(fold_operands(kOperation, call));
}

Results eval_mean(const Call& call) {
  const Array sum = fold_operands(Binary::add, call);
  return only(compute(Binary::divide, sum, Array::scalar(sum.declared(), static_cast<double>(call.inputs.size()))));
}

Results eval_clip(const Call& call) {
  Array result = call.input(0);
  for (const size_t bound : {1, 2}) {
    if (!call.has_input(bound)) continue;
    result = compute(bound == 1 ? Binary::maximum : Binary::minimum, result, call.input(bound).reshaped({}));
  }
  return only(result);
}

int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? integer_power(base, exponent & 1) : 0;
  uint64_t result = 1;
  for (uint64_t square = base; exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 == 1) result *= square;
  }
  return static_cast<int64_t>(result);
}

Results eval_pow(const Call& call) {
  const Array& base = call.input(0);
  const Array& exponent = call.input(1);
  if (!base.is_float() && !exponent.is_float()) return only(map_integers(base, exponent, &integer_power));
  // Squares and cubes have a fast path, since norms square and the tanh form of GELU cubes.
  if (base.is_float() && exponent.size() == 1 && (exponent.at(0) == 2 || exponent.at(0) == 3)) {
    Array power = combined(Binary::multiply, base, base);
    if (exponent.at(0) == 3) power = combined(Binary::multiply, power, base);
    return only(power.reshaped(broadcast_shape(base.shape(), exponent.shape())));
  }
  return only(map_floats(base, exponent, [](double x, double y) { return std::pow(x, y); }).as(base.element()));
}

// With `fmod` the remainder has the sign of the dividend, as in C. Otherwise it has that of the divisor, as in Python.
Results eval_mod(const Call& call) {
  const bool truncates = flag_of(call, "fmod");
  const auto settle = [truncates](auto remainder, auto divisor) {
    return !truncates && remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
  };
  if (call.input(0).is_float()) {
    return only(map_floats(call.input(0), call.input(1), [&](double x, double y) {
      const double remainder = settle(std::fmod(x, y), y);
      return truncates ? remainder : std::copysign(remainder, y);
    }));
  }
  return only(map_integers(call.input(0), call.input(1), [&](int64_t x, int64_t y) {
    require(y != 0, "the integer {} is divided by zero.", x);
    return y == -1 ? 0 : settle(x % y, y);
  }));
}

Results eval_prelu(const Call& call) {
  const Array& x = call.input(0);
  const Array slope = expanded(call.input(1), x.shape());
  if (x.is_float())
    return only(map_floats(x, slope, [](double value, double s) { return value < 0 ? value * s : value; }));
  return only(map_integers(x, slope, [](int64_t value, int64_t s) {
    return value < 0 ? integer_arithmetic(Binary::multiply, value, s) : value;
  }));
}

template <typename Relation>
Results eval_comparison(const Call& call) {
  const Array& a = call.input(0);
  const Array& b = call.input(1);
  require_same_kind(a, b);
  if (a.is_float()) return only(map_pairs<double, int64_t>(a, b, Format::boolean, Relation()));
  return only(map_pairs<int64_t, int64_t>(a, b, Format::boolean, Relation()));
}

template <typename Operation>
Results eval_bitwise(const Call& call) {
  return only(map_integers(call.input(0), call.input(1), Operation()));
}

// Signed values shift as in PyTorch: the sign comes in from the left, and a negative count shifts every bit out.
Results eval_bit_shift(const Call& call) {
  require(call.attributes().has("direction"), "it needs a direction, LEFT or RIGHT.");
  const bool left = choice_of(call, "direction", {"LEFT", "RIGHT"}) == 0;
  return only(map_integers(call.input(0), call.input(1), [left](int64_t value, int64_t count) -> int64_t {
    if (count < 0 || count > 63) return left ? 0 : value >> 63;
    return left ? value << count : value >> count;
  }));
}

Results eval_where(const Call& call) {
  const Array& condition = call.input(0);
  const Array& a = call.input(1);
  const Array& b = call.input(2);
  require_same_kind(a, b);
  const Shape shape = broadcast_shape(condition.shape(), broadcast_shape(a.shape(), b.shape()));
  Array result(a.element(), a.declared(), shape);
  const auto choices = condition.values<int64_t>();
  const auto strides = {broadcast_strides(condition.shape(), shape), broadcast_strides(a.shape(), shape),
                        broadcast_strides(b.shape(), shape)};
  with_type(a.element(), [&]<typename T>(T) {
    const T* left = a.values<T>().data();
    const T* right = b.values<T>().data();
    T* results = result.writable<T>().data();
    for_each_run(shape, strides, [&](StridedRun run) {
      for (int64_t i = 0; i < run.length; ++i) {
        // Indexing a pair avoids a branch, which would be mispredicted.
        const T pair[] = {right[run.offsets[2] + i * run.steps[2]], left[run.offsets[1] + i * run.steps[1]]};
        results[run.first + i] = pair[choices[run.offsets[0] + i * run.steps[0]] != 0];
      }
    });
  });
  return only(result);
}

using enum Role;
using enum Operands;

constexpr auto kBinaryRows = all_elementwise({
    Operator{"Add", eval_fold<Binary::add>, arithmetic, working, 2}
        .in(Family::addition)
        .with(NoiseRule::correctly_rounded),
    Operator{"Sub", eval_fold<Binary::subtract>, arithmetic, working, 2}
        .in(Family::addition)
        .with(NoiseRule::correctly_rounded),
    Operator{"Mul", eval_fold<Binary::multiply>, arithmetic, working, 2}
        .in(Family::scaling)
        .with(NoiseRule::correctly_rounded),
    Operator{"Div", eval_fold<Binary::divide>, arithmetic, working, 2}.in(Family::scaling),
    Operator{"Sum", eval_fold<Binary::add>, arithmetic, working, 1, kAnyCount}.with(NoiseRule::operand_sum),
    Operator{"Mean", eval_mean, arithmetic, working, 1, kAnyCount}.with(NoiseRule::operand_sum),
    Operator{"Max", eval_fold<Binary::maximum>, selection, working, 1, kAnyCount}.in(Family::clamp),
    Operator{"Min", eval_fold<Binary::minimum>, selection, working, 1, kAnyCount}.in(Family::clamp),
    Operator{"Clip", eval_clip, selection, working, 1, 3}.in(Family::clamp),
    {.name = "Pow", .eval = eval_pow, .role = arithmetic, .operands = working, .min_inputs = 2, .settings = 0b10},
    Operator{.name = "Mod", .eval = eval_mod, .role = decision, .min_inputs = 2, .attributes = "fmod"}.in(Family::step),
    {"PRelu", eval_prelu, arithmetic, widened, 2},
    Operator{"Equal", eval_comparison<std::equal_to<>>, decision, widened, 2}.in(Family::comparison),
    Operator{"Greater", eval_comparison<std::greater<>>, decision, widened, 2}.in(Family::comparison),
    Operator{"GreaterOrEqual", eval_comparison<std::greater_equal<>>, decision, widened, 2}.in(Family::comparison),
    Operator{"Less", eval_comparison<std::less<>>, decision, widened, 2}.in(Family::comparison),
    Operator{"LessOrEqual", eval_comparison<std::less_equal<>>, decision, widened, 2}.in(Family::comparison),
    {"And", eval_bitwise<std::bit_and<>>, selection, stored, 2},
    {"Or", eval_bitwise<std::bit_or<>>, selection, stored, 2},
    {"Xor", eval_bitwise<std::bit_xor<>>, selection, stored, 2},
    {"BitwiseAnd", eval_bitwise<std::bit_and<>>, selection, stored, 2},
    {"BitwiseOr", eval_bitwise<std::bit_or<>>, selection, stored, 2},
    {"BitwiseXor", eval_bitwise<std::bit_xor<>>, selection, stored, 2},
    {"BitShift", eval_bit_shift, selection, stored, 2, 2, 1, "direction"},
    {"Where", eval_where, movement, working, 3},
});

}  // namespace

std::span<const Operator> binary_operators() { return kBinaryRows; }

}  // namespace ulpscope::ops
