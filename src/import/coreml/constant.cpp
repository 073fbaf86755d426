#include "import/coreml/constant.h"

#include <utility>

#include "base/error.h"
#include "import/coreml/compression.h"
#include "import/coreml/fields.h"
#include "io/encodings.h"

namespace ulpscope::coreml {
namespace {

Tensor from_codes(const Type& type, const Bytes& codes) {
  if (type.bits >= 8) return {type.format, type.shape, codes};
  return from_bit_stream(codes, type.bits, type.format, type.shape);
}

Tensor read_inline(const Message& tensor, const Type& type) {
  const auto field = [&](int number) { return tensor.message(number); };
  const auto typed = [&](Format format, const Bytes& codes) {
    return converted(Tensor(format, type.shape, codes), type.format);
  };
  if (tensor.has(TensorValueField::bytes)) return from_codes(type, field(TensorValueField::bytes).bytes(kOnlyField));
  if (tensor.has(TensorValueField::floats)) {
    return typed(Format::f32, field(TensorValueField::floats).fixed_width(kOnlyField));
  }
  if (tensor.has(TensorValueField::doubles)) {
    return typed(Format::f64, field(TensorValueField::doubles).fixed_width(kOnlyField));
  }
  for (const int number : {TensorValueField::ints, TensorValueField::long_ints, TensorValueField::bools}) {
    if (!tensor.has(number)) continue;
    return {type.format, type.shape, typed(Format::i64, Bytes::adopt(field(number).integers(kOnlyField))).codes()};
  }
  return from_codes(type, {});
}

Constant read_tensor(const Message& value, PackageFiles& files) {
  const Message value_type = value.message(ValueField::type);
  const Message tensor = value.message(ValueField::immediate).message(ImmediateField::tensor);
  if (is_string(value_type)) {
    const auto texts = tensor.message(TensorValueField::strings).texts(kOnlyField);
    return Texts(texts.begin(), texts.end());
  }
  const Type type = read_type(value_type);
  if (!type.is_static()) fail("a constant cannot be {}.", type.text());
  if (!value.has(ValueField::blob)) return read_inline(tensor, type);
  const Message blob = value.message(ValueField::blob);
  return from_codes(type, files.blob(blob.text(BlobField::file), blob.integer(BlobField::offset), type));
}

}  // namespace

Constant read_constant(const Message& value, PackageFiles& files) {
  if (!value.message(ValueField::type).has(TypeField::list)) return read_tensor(value, files);
  Texts texts;
  std::vector<double> numbers;
  for (const Message& item : value.message(ValueField::immediate).message(ImmediateField::list).messages(kOnlyField)) {
    const Constant member = read_tensor(item, files);
    if (const auto* own = std::get_if<Texts>(&member)) {
      texts.insert(texts.end(), own->begin(), own->end());
    } else {
      for (const double number : std::get<Tensor>(member).values()) numbers.push_back(number);
    }
  }
  if (numbers.empty()) return texts;
  return Tensor::from_values(Format::i64, {std::ssize(numbers)}, numbers);
}

}  // namespace ulpscope::coreml
