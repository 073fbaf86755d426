// Variants that use another window function in a short-time Fourier transform.

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <numbers>

#include "explain/causes/variant.h"

namespace ulpscope {
namespace {

// The window a0 - a1 cos(t) + a2 cos(2t). The period of t is the window's length, or one sample less if it is
// symmetric.
struct CosineWindow {
  std::string_view name;
  std::array<double, 3> terms;
  bool is_symmetric;

  std::vector<double> values(int64_t length) const {
    std::vector<double> result(length);
    const double step = 2 * std::numbers::pi / static_cast<double>(length - (is_symmetric ? 1 : 0));
    for (int64_t i = 0; i < length; ++i) {
      const double t = step * static_cast<double>(i);
      result[i] = terms[0] - terms[1] * std::cos(t) + terms[2] * std::cos(2 * t);
    }
    return result;
  }

  double distance_from(const Array& given) const {
    double largest = 0;
    for (int64_t i = 0; const double value : values(given.size()))
      largest = std::max(largest, std::abs(value - given.at(i++)));
    return largest;
  }
};

constexpr auto kWindows = std::to_array<CosineWindow>({
    {"a periodic Hann", {0.5, 0.5, 0}, false},
    {"a symmetric Hann", {0.5, 0.5, 0}, true},
    {"a periodic Hamming", {0.54, 0.46, 0}, false},
    {"a symmetric Hamming", {0.54, 0.46, 0}, true},
    {"a periodic Blackman", {0.42, 0.5, 0.08}, false},
    {"a symmetric Blackman", {0.42, 0.5, 0.08}, true},
});

}  // namespace

void add_window_mutations(const Site& site) {
  constexpr int64_t kShortest = 8;
  constexpr double kStoredError = 4e-3;
  for (size_t operand = 0; site.node.is_any_of({"Mul", "STFT"}) && operand < site.node.inputs.size(); ++operand) {
    const ValueId id = site.input(operand);
    if (!site.history.is_float(id)) continue;
    const Shape& shape = site.history.shape(id);
    if (element_count(shape) < kShortest || element_count(shape) != std::ranges::max(shape)) continue;
    const Array given = site.history.value(id);
    const CosineWindow& own = *std::ranges::min_element(
        kWindows, {}, [&](const CosineWindow& window) { return window.distance_from(given); });
    if (!(own.distance_from(given) < kStoredError)) continue;
    for (const CosineWindow& other : kWindows) {
      if (&other == &own) continue;
      site.add({"window_function", fmt::format("{} window in place of {} one", other.name, own.name),
                [&node = site.node, &other, &shape, operand](Rewrite& rewrite, double) {
                  return rewrite.with_operand(node, operand,
                                              rewrite.literal(Format::f32, shape, other.values(element_count(shape))));
                }});
    }
  }
}

}  // namespace ulpscope
