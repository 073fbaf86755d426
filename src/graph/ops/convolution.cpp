// Convolutions as matrix products, with a row for each position. A sum starts from the bias, and runs through the input
// channels and, inside each, the taps.

#include <algorithm>

#include "base/parallel.h"
#include "graph/ops/families.h"
#include "graph/ops/loops.h"
#include "graph/ops/matrix.h"
#include "graph/ops/window.h"

namespace ulpscope::ops {
namespace {

// Returns how many positions are unfolded at a time. They about fill a second-level cache, but are enough to repay the
// packing of the weights.
int64_t piece_length(int64_t row_length) {
  return std::clamp<int64_t>((int64_t{1} << 16) / std::max<int64_t>(row_length, 1), 96, 1536) / 12 * 12;
}

Shape kernel_of(const Call& call) {
  const Array& weights = float_input(call, 1);
  require_rank(call.input(0), "the input", 3);
  require_rank(weights, "the weights", call.input(0).rank(), call.input(0).rank());
  Shape kernel(weights.shape().begin() + 2, weights.shape().end());
  const Integers stated = call.attributes().integers("kernel_shape");
  if (!stated.empty() && stated != kernel) {
    fail("kernel_shape is {}, but the weights have shape {}.", shape_text(stated), shape_text(weights.shape()));
  }
  return kernel;
}

[[noreturn]] void fail_channels(const Call& call, int64_t groups) {
  fail("an input of shape {} does not suit weights of shape {} with group = {}.", shape_text(call.input(0).shape()),
       shape_text(call.input(1).shape()), groups);
}

Array bias_of(const Call& call, int64_t channels, Element element) {
  if (!call.has_input(2)) return filled(element, Format::f64, {channels}, 0);
  require_shape(float_input(call, 2), "the bias", {channels});
  return call.input(2).as(element);
}

// Writes [positions, channels * taps], from the channels that start at `images`.
template <typename T>
void unfold(const T* images, int64_t channels, int64_t plane, const Array& offsets, T* patches) {
  const int64_t count = offsets.shape()[0];
  const int64_t taps = offsets.shape()[1];
  for (int64_t channel = 0; channel < channels; ++channel) {
    const T* image = images + channel * plane;
    const int64_t* offset = offsets.values<int64_t>().data();
    T* patch = patches + channel * taps;
    for (int64_t i = 0; i < count; ++i, offset += taps, patch += channels * taps) {
      for (int64_t tap = 0; tap < taps; ++tap) patch[tap] = offset[tap] < 0 ? 0 : image[offset[tap]];
    }
  }
}

Results eval_conv(const Call& call) {
  const Array& x = float_input(call, 0);
  const Array& weights = call.input(1);
  const Window window = Window::sliding(call, x.shape(), kernel_of(call));
  const int64_t groups = call.attributes().integer("group", 1);
  const int64_t channels = weights.shape()[1];
  if (groups < 1 || weights.shape()[0] % groups != 0 || checked_product(channels, groups) != x.shape()[1]) {
    fail_channels(call, groups);
  }
  const int64_t filters = weights.shape()[0] / groups;
  const int64_t depth = extent_of(weights.shape(), 1, weights.rank());
  const int64_t plane = element_count(window.image);
  const int64_t positions = element_count(window.positions);
  Array result(call.context.working(), x.declared(), image_shape(x.shape()[0], weights.shape()[0], window.positions));
  const Array bias = bias_of(call, weights.shape()[0], result.element());
  if (result.size() == 0) return only(result);

  parallel_for(positions, piece_length(depth), [&](int64_t begin, int64_t end) {
    const int64_t count = end - begin;
    const Array offsets = window.offsets(begin, count);
    // Small images share a product.
    const int64_t together = piece_length(depth) / count;
    parallel_for_each((x.shape()[0] + together - 1) / together * groups, [&](int64_t task) {
      const int64_t first_filter = task % groups * filters;
      const int64_t images = std::min(together, x.shape()[0] - task / groups * together);
      const auto slab = [&](int64_t image) { return (task / groups * together + image) * groups + task % groups; };
      Array patches(x.element(), x.declared(), {images * count, depth});
      with_type(x.element(), [&]<typename T>(T) {
        for (int64_t image = 0; image < images; ++image) {
          unfold(x.values<T>().data() + slab(image) * channels * plane, channels, plane, offsets,
                 patches.writable<T>().data() + image * count * depth);
        }
      });
      Array sums(result.element(), result.declared(), {images * count, filters});
      with_type(result.element(), [&]<typename T>(T) {
        T* sum = sums.writable<T>().data();
        const T* start = bias.values<T>().data() + first_filter;
        for (int64_t i = 0; i < images * count; ++i) std::copy_n(start, filters, sum + i * filters);
        call.context.multiply(matrix_in(patches, 0, images * count, depth),
                              matrix_in(weights, first_filter * depth, filters, depth).transposed(),
                              product_in(sums, 0, filters, /*accumulate=*/call.has_input(2)));
        for (int64_t image = 0; image < images; ++image, sum += count * filters) {
          T* target = result.writable<T>().data() + slab(image) * filters * positions + begin;
          for (int64_t filter = 0; filter < filters; ++filter, target += positions) {
            for (int64_t i = 0; i < count; ++i) target[i] = sum[i * filters + filter];
          }
        }
      });
    });
  });
  return only(result);
}

// The products sum over the input channels. Where windows overlap, the products are then added up in the order of the
// positions.
Results eval_conv_transpose(const Call& call) {
  const Array& x = float_input(call, 0);
  const Array& weights = call.input(1);
  const Window window = Window::spreading(call, x.shape(), kernel_of(call));
  const int64_t groups = call.attributes().integer("group", 1);
  if (groups < 1 || weights.shape()[0] % groups != 0 || weights.shape()[0] != x.shape()[1]) fail_channels(call, groups);
  const int64_t channels = x.shape()[1] / groups;
  const int64_t filters = weights.shape()[1];
  const int64_t taps = element_count(window.kernel);
  const int64_t width = filters * taps;
  const int64_t plane = element_count(window.image);
  const int64_t positions = element_count(window.positions);
  Array result(Element::f64, x.declared(), image_shape(x.shape()[0], checked_product(filters, groups), window.image));
  const Array bias = bias_of(call, filters * groups, Element::f64);
  if (result.size() == 0) return only(result);
  double* images = result.writable<double>().data();
  for (int64_t i = 0; i * plane < result.size(); ++i) std::fill_n(images + i * plane, plane, bias.at(i % bias.size()));

  for (int64_t begin = 0; begin < positions; begin += piece_length(width)) {
    const int64_t count = std::min(piece_length(width), positions - begin);
    const Array offsets = window.offsets(begin, count);
    parallel_for_each(x.shape()[0] * groups, [&](int64_t slab) {
      Matrix data = matrix_in(x, slab * channels * positions + begin, channels, positions).transposed();
      data.rows = count;
      Array products(call.context.working(), x.declared(), {count, width});
      call.context.multiply(data, matrix_in(weights, slab % groups * channels * width, channels, width),
                            product_in(products, 0, width));
      products = products.as(Element::f64);
      parallel_for(filters, kGrain / offsets.size(), [&](int64_t first, int64_t last) {
        for (int64_t filter = first; filter < last; ++filter) {
          double* image = images + (slab * filters + filter) * plane;
          const int64_t* offset = offsets.values<int64_t>().data();
          const double* product = products.values<double>().data() + filter * taps;
          for (int64_t i = 0; i < count; ++i, offset += taps, product += width) {
            for (int64_t tap = 0; tap < taps; ++tap) {
              if (offset[tap] >= 0) image[offset[tap]] += product[tap];
            }
          }
        }
      });
    });
  }
  return only(result);
}

// Overlapping blocks are added up as a scatter adds them, and so with its noise.
Results eval_col2im(const Call& call) {
  const Array& x = call.input(0);
  require_rank(x, "the input", 3, 3);
  const Shape image = call.input(1).integers();
  const int64_t pixels = element_count(image);
  const Window window = Window::sliding(call, image_shape(1, 1, image), call.input(2).integers());
  const int64_t taps = element_count(window.kernel);
  const int64_t blocks = element_count(window.positions);
  const int64_t channels = x.shape()[1] / taps;
  require_shape(x, "the input", {x.shape()[0], channels * taps, blocks});
  const Shape shape = image_shape(x.shape()[0], channels, image);
  if (x.size() == 0) return only(expanded(Array::scalar(x.declared(), 0), shape));

  // What falls into the padding goes to one more pixel, which is then dropped.
  Array offsets = window.offsets(0, blocks);
  std::ranges::replace_if(offsets.writable<int64_t>(), [](int64_t offset) { return offset < 0; }, pixels);
  const int64_t planes = x.shape()[0] * channels;
  const Array updates = transposed(x.reshaped({planes, taps, blocks}), {2, 1, 0});
  const Array zeros = expanded(Array::scalar(x.declared(), 0), {pixels + 1, planes});
  const Array sums = call.context.apply("ScatterND", {zeros, offsets.reshaped({blocks, taps, 1}), updates},
                                        {{"reduction", std::string("add")}});
  return only(transposed(sliced(sums, 0, 0, pixels), {1, 0}).reshaped(shape));
}

constexpr Operator kConvolutionRows[] = {
    {"Col2Im", eval_col2im, Role::composite, Operands::working, 3, 3, 1, "dilations pads strides"},
    Operator{"Conv", eval_conv, Role::arithmetic, Operands::stored, 2, 3, 1,
             "auto_pad dilations group kernel_shape pads strides"}
        .in(Family::product)
        .with(NoiseRule::sum),
    Operator{"ConvTranspose", eval_conv_transpose, Role::arithmetic, Operands::stored, 2, 3, 1,
             "auto_pad dilations group kernel_shape output_padding output_shape pads strides"}
        .in(Family::product)
        .with(NoiseRule::sum),
};

}  // namespace

std::span<const Operator> convolution_operators() { return kConvolutionRows; }

}  // namespace ulpscope::ops
