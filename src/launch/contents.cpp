#include "launch/contents.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "io/image.h"
#include "io/source.h"
#include "numeric/convert.h"

namespace ulpscope {
namespace {

// Kernels keep narrow floats in unsigned integers, and so do the files of their hosts.
bool holds_codes_of(Format format, const Tensor& tensor) {
  const FormatInfo& given = info(tensor.format());
  return is_float(format) && bytes_of(format) <= 2 && given.kind == NumberKind::unsigned_integer &&
         given.bits == info(format).bits;
}

Tensor converted(const LaunchBuffer& buffer, const Tensor& tensor, std::vector<std::string>& notes) {
  const std::vector<double> values = tensor.values();
  Tensor result = Tensor::from_values(buffer.format, buffer.shape, values);
  const std::vector<double> stored = result.values();
  bool was_rounded = false;
  for (size_t i = 0; i < values.size(); ++i) {
    if (stored[i] == values[i] || (std::isnan(stored[i]) && std::isnan(values[i]))) continue;
    if (!is_float(buffer.format) || !std::isfinite(stored[i]))
      fail("it is given {}, which {} cannot hold.", values[i], name_of(buffer.format));
    was_rounded = true;
  }
  if (was_rounded) {
    notes.push_back(fmt::format("rounded {} from {} to its buffer's {}", quote(buffer.name), name_of(tensor.format()),
                                name_of(buffer.format)));
  }
  return result;
}

}  // namespace

Tensor load_buffer_file(const LaunchBuffer& buffer, std::vector<std::string>& files) {
  return with_context(fmt::format("line {}: {}", buffer.line, quote(buffer.name)), [&]() -> Tensor {
    const Trace trace = load_source(buffer.file);
    files.insert(files.end(), trace.files.begin(), trace.files.end());
    const NamedTensor* entry = trace.meant_for(buffer.name);
    if (entry == nullptr) fail("{} holds {} tensors. Pick one with FILE:NAME.", buffer.file, trace.entries.size());
    if (!entry->headerless) return entry->tensor;
    const Format format = entry->stated_format.value_or(buffer.format);
    require(entry->tensor.size() % bytes_of(format) == 0, "the {} bytes of {} are no whole number of {} values.",
            entry->tensor.size(), buffer.file, name_of(format));
    const int64_t count = entry->tensor.size() / bytes_of(format);
    return {format, count == element_count(buffer.shape) ? buffer.shape : Shape{count}, entry->tensor.codes()};
  });
}

Tensor read_as_image(const LaunchBuffer& buffer, const Tensor& tensor, std::vector<std::string>& notes) {
  Shape shape = tensor.shape();
  const bool is_batch_of_one = shape.size() == 4 && shape[0] == 1;
  if (is_batch_of_one) shape.erase(shape.begin());
  Tensor image = tensor.reshaped(shape);
  if (holds_image_samples(image) && (buffer.channels() > 1 || shape.size() == 2 || shape[2] == 1)) {
    const bool keeps_samples = buffer.format == Format::u8;
    if (!keeps_samples) notes.push_back(image_reading_note(buffer.name, image, buffer.channels()));
    image = colours_from_samples(image, keeps_samples ? Format::f64 : buffer.format, buffer.channels());
    if (keeps_samples) image = samples_from_colours(image);
  }
  // One channel may have an axis or not.
  shape = image.shape();
  if (buffer.channels() == 1 && (shape.size() == 2 || (shape.size() == 3 && shape[2] == 1))) {
    shape.resize(buffer.shape.size(), 1);
  }
  return image.reshaped(shape);
}

Tensor fitted_to_buffer(const LaunchBuffer& buffer, const Tensor& tensor, std::vector<std::string>& notes) {
  return with_context(fmt::format("line {}: {}", buffer.line, quote(buffer.name)), [&]() -> Tensor {
    require(tensor.size() == element_count(buffer.shape), "it has the shape {}, but is given {}.",
            shape_text(buffer.shape), shape_text(tensor.shape()));
    if (tensor.format() == buffer.format) return tensor.reshaped(buffer.shape);
    if (tensor.format() == Format::u8 && tensor.shape().size() == 3 && holds_image_samples(tensor) &&
        info(buffer.format).bits > 8 && is_float(buffer.format)) {
      notes.push_back(
          fmt::format("took the u8 values of {} as they are; with image = true, 255 would be 1", quote(buffer.name)));
    }
    if (!holds_codes_of(buffer.format, tensor)) return converted(buffer, tensor, notes);
    notes.push_back(fmt::format("took the {} values of {} as the bits of {}", name_of(tensor.format()),
                                quote(buffer.name), name_of(buffer.format)));
    return {buffer.format, buffer.shape, tensor.codes()};
  });
}

}  // namespace ulpscope
