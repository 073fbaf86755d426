// Fourier transforms and their windows. A complex number is a last axis of extent 2, and a real one of extent 1.

#include "graph/ops/fourier.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>

#include "graph/ops/families.h"
#include "graph/ops/loops.h"
#include "graph/ops/steps.h"

namespace ulpscope::ops {

namespace {

using Complex = std::complex<double>;

// The tables for a transform of this length take up to 2 GB.
constexpr int64_t kLongestTransform = int64_t{1} << 24;

// Returns exp(-2 pi i numerator / denominator). Quarter turns are taken out first, so that they are exact.
Complex root_of_unity(int64_t numerator, int64_t denominator) {
  const int64_t quarters = 4 * (numerator % denominator);
  const double angle =
      std::numbers::pi / 2 * static_cast<double>(quarters % denominator) / static_cast<double>(denominator);
  Complex root(std::cos(angle), -std::sin(angle));
  for (int64_t turn = 0; turn < quarters / denominator; ++turn) root = {root.imag(), -root.real()};
  return root;
}

// The forward transform of one length. A length that is not a power of two becomes a convolution with a chirp, by
// Bluestein's identity 2 k n = k^2 + n^2 - (k - n)^2.
class FourierPlan {
 public:
  explicit FourierPlan(size_t length) : length_(length) {
    const size_t padded = std::has_single_bit(length) ? length : std::bit_ceil(2 * length - 1);
    roots_.resize(padded / 2);
    for (size_t i = 0; i < roots_.size(); ++i) roots_[i] = root_of_unity(i, padded);
    if (padded == length) return;
    chirp_.resize(length);
    filter_.resize(padded);
    for (size_t i = 0; i < length; ++i) {
      chirp_[i] = root_of_unity(i * i, 2 * length);
      filter_[i] = filter_[(padded - i) % padded] = std::conj(chirp_[i]) / static_cast<double>(padded);
    }
    butterflies(filter_);
  }

  // `values` has the plan's length, before and after.
  void transform(std::vector<Complex>& values) const {
    if (chirp_.empty()) return butterflies(values);
    for (size_t i = 0; i < length_; ++i) values[i] *= chirp_[i];
    values.resize(filter_.size());
    butterflies(values);
    // Between two conjugations, the forward transform is the inverse one.
    for (size_t i = 0; i < values.size(); ++i) values[i] = std::conj(values[i] * filter_[i]);
    butterflies(values);
    values.resize(length_);
    for (size_t i = 0; i < length_; ++i) values[i] = std::conj(values[i]) * chirp_[i];
  }

 private:
  // This is the radix-2 transform by decimation in time.
  void butterflies(std::span<Complex> values) const {
    const size_t count = values.size();
    for (size_t i = 1, reversed = 0; i < count; ++i) {
      size_t bit = count / 2;
      for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
      reversed ^= bit;
      if (i < reversed) std::swap(values[i], values[reversed]);
    }
    for (size_t half = 1, stride = count / 2; half < count; half *= 2, stride /= 2) {
      for (size_t first = 0; first < count; first += 2 * half) {
        for (size_t i = 0; i < half; ++i) {
          const Complex odd = values[first + half + i] * roots_[i * stride];
          values[first + half + i] = values[first + i] - odd;
          values[first + i] += odd;
        }
      }
    }
  }

  size_t length_;
  std::vector<Complex> roots_;
  std::vector<Complex> chirp_;
  // The transform of the conjugate chirp, with the scale of the inverse transform.
  std::vector<Complex> filter_;
};

// Transforms the last axis but one, which is first cut or padded with zeros to the transform's length.
Array transformed(const Array& x, const FourierTransform& transform) {
  const int64_t length = transform.length;
  const bool inverse = transform.inverse;
  const bool onesided = transform.onesided;
  const int64_t parts = x.shape().back();
  require(parts == 1 || parts == 2,
          "the last axis must have extent 1 for real values or 2 for complex ones, but has {}.", parts);
  require(!onesided || inverse || parts == 1, "a one-sided transform needs real values.");
  const bool gives_reals = onesided && inverse;
  const int64_t bins = length / 2 + 1;
  const int64_t read = std::min(x.shape()[x.rank() - 2], gives_reals ? bins : length);
  Shape shape = x.shape();
  const int64_t written = shape[x.rank() - 2] = onesided && !inverse ? bins : length;
  shape.back() = gives_reals ? 1 : 2;
  Array result(Element::f64, x.declared(), shape);
  if (result.size() == 0) return result;

  const FourierPlan plan(length);
  const double sign = inverse ? -1 : 1;
  const double divisor = inverse ? static_cast<double>(length) : 1;
  map_rows(x, extent_of(shape, 0, x.rank() - 2), result, [&](int64_t, Values row, std::span<double> y) {
    std::vector<Complex> values(length);
    for (int64_t i = 0; i < read; ++i) {
      values[i] = {row[i * parts], parts == 2 ? sign * row[i * parts + 1] : 0};
      if (gives_reals && i > 0 && 2 * i < length) values[length - i] = std::conj(values[i]);
    }
    plan.transform(values);
    for (int64_t i = 0; i < written; ++i) {
      y[i * shape.back()] = values[i].real() / divisor;
      // For real values these two bins are real, and a stray sign would turn their phase from pi to -pi.
      const bool is_real = parts == 1 && (i == 0 || 2 * i == length);
      if (!gives_reals) y[2 * i + 1] = is_real ? 0 : sign * values[i].imag() / divisor;
    }
  });
  return result;
}

Results eval_dft(const Call& call) {
  const Array& x = float_input(call, 0);
  require_rank(x, "the input", 2);
  const auto transform = FourierTransform::of(call.node, call.inputs);
  const int rows = x.rank() - 2;
  return only(moved_axis(transformed(moved_axis(x, transform.axis, rows), transform), rows, transform.axis));
}

Results eval_stft(const Call& call) {
  Array signal = float_input(call, 0);
  require_rank(signal, "the signal", 2, 3);
  // PyTorch's exporters leave out the last axis of a real signal.
  if (signal.rank() == 2) signal = signal.reshaped({signal.shape()[0], signal.shape()[1], 1});
  const int64_t samples = signal.shape()[1];
  const int64_t parts = signal.shape()[2];
  const int64_t hop = integer_argument(call, 1);
  const auto transform = FourierTransform::of(call.node, call.inputs);
  const int64_t length = transform.length;
  require(hop > 0, "frame_step must be positive, but is {}.", hop);
  require(length <= samples, "a frame of {} samples does not fit a signal of {}.", length, samples);
  Array frames = strided_copy(signal, {signal.shape()[0], (samples - length) / hop + 1, length, parts},
                              {samples * parts, std::min(hop, samples) * parts, parts, 1});
  if (call.has_input(2)) {
    require_shape(float_input(call, 2), "the window", {length});
    frames = combined(Binary::multiply, frames, call.input(2).reshaped({length, 1}));
  }
  return only(transformed(frames, transform));
}

// Returns the sum of weights[k] cos(2 pi k n / period).
Results cosine_window(const Call& call, std::initializer_list<double> weights) {
  const Attributes& attributes = call.attributes();
  const Format format = attributes.has("output_datatype") ? attributes.format("output_datatype") : Format::f32;
  require(is_float(format), "a window of {} is not supported. Set output_datatype to a floating-point type.",
          name_of(format));
  const int64_t size = integer_argument(call, 0);
  const auto period = static_cast<double>(flag_of(call, "periodic", true) ? size : size - 1);
  const Array positions = Array::of(format, {size}, first_integers(size));
  const Steps step(call.context);
  Array window = Array::scalar(format, *weights.begin());
  for (size_t k = 1; k < weights.size(); ++k) {
    // The angles are computed outside the Context, because a correct port does not hold them in 16 bits.
    const Array angles =
        combined(Binary::multiply, positions, Array::scalar(format, 2 * std::numbers::pi * k / period));
    window = step("Add", window, step("Mul", step("Cos", angles), weights.begin()[k]));
  }
  return only(window);
}

Results eval_hann_window(const Call& call) { return cosine_window(call, {0.5, -0.5}); }
Results eval_blackman_window(const Call& call) { return cosine_window(call, {0.42, -0.5, 0.08}); }

Results eval_hamming_window(const Call& call) {
  if (call.node.opset < 29) return cosine_window(call, {25.0 / 46, -21.0 / 46});
  return cosine_window(call, {call.attributes().number("alpha", 0.54F), -call.attributes().number("beta", 0.46F)});
}

using enum Role;
using enum Operands;

constexpr Operator kFourierRows[] = {
    Operator{"DFT", eval_dft, arithmetic, widened, 1, 3, 1, "axis inverse onesided"}.with(NoiseRule::fourier),
    Operator{"STFT", eval_stft, arithmetic, widened, 2, 4, 1, "onesided"}.with(NoiseRule::fourier),
    {"BlackmanWindow", eval_blackman_window, composite, widened, 1, 1, 1, "output_datatype periodic"},
    {"HammingWindow", eval_hamming_window, composite, widened, 1, 1, 1, "alpha beta output_datatype periodic"},
    {"HannWindow", eval_hann_window, composite, widened, 1, 1, 1, "output_datatype periodic"},
};

}  // namespace

FourierTransform FourierTransform::of(const Node& node, std::span<const Array> inputs) {
  Context context;
  const Call call{node, inputs, context};
  const Array& x = call.input(0);
  FourierTransform transform{.inverse = flag_of(call, "inverse"),
                             .onesided = flag_of(call, "onesided", node.is("STFT"))};
  if (node.is("STFT")) {
    transform.axis = 2;
    transform.length = call.has_input(3)   ? integer_argument(call, 3)
                       : call.has_input(2) ? call.input(2).size()
                                           : x.shape()[1];
  } else {
    const int64_t axis = node.opset < 20     ? node.attributes.integer("axis", 1)
                         : call.has_input(2) ? integer_argument(call, 2)
                                             : -2;
    transform.axis = axis_in(axis, x.rank());
    require(transform.axis < x.rank() - 1,
            "the last axis holds the parts of a complex number, and cannot be transformed.");
    const int64_t extent = x.shape()[transform.axis];
    transform.length = call.has_input(1)                         ? integer_argument(call, 1)
                       : transform.inverse && transform.onesided ? 2 * (extent - 1)
                                                                 : extent;
  }
  require(transform.length > 0 && transform.length <= kLongestTransform,
          "the length of a transform must be from 1 to 2^24, but is {}.", transform.length);
  return transform;
}

std::span<const Operator> fourier_operators() { return kFourierRows; }

}  // namespace ulpscope::ops
