#include "import/coreml/type.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "import/coreml/fields.h"

namespace ulpscope::coreml {
namespace {

constexpr int kStringDataType = 2;

struct DataType {
  int number;
  int blob_type;
  Format format;
  int bits;
};

constexpr auto kDataTypes = std::to_array<DataType>({
    {1, 0, Format::boolean, 8}, {10, 1, Format::f16, 16}, {11, 2, Format::f32, 32}, {12, 0, Format::f64, 64},
    {13, 5, Format::bf16, 16},  {21, 4, Format::i8, 8},   {22, 6, Format::i16, 16}, {23, 14, Format::i32, 32},
    {24, 0, Format::i64, 64},   {25, 8, Format::i4, 4},   {31, 3, Format::u8, 8},   {32, 7, Format::u16, 16},
    {33, 15, Format::u32, 32},  {34, 0, Format::u64, 64}, {35, 11, Format::u4, 4},  {36, 10, Format::u2, 2},
    {37, 9, Format::u8, 1},     {38, 13, Format::u8, 6},  {39, 12, Format::u8, 3},
});

}  // namespace

bool Type::is_static() const { return has_rank && std::ranges::count(shape, kFree) == 0; }

bool Type::admits(const Shape& actual) const {
  return !has_rank ||
         std::ranges::equal(shape, actual, [](int64_t own, int64_t extent) { return own == kFree || own == extent; });
}

std::string Type::text() const {
  if (!has_rank) return fmt::format("{} of any shape", name_of(format));
  std::vector<std::string> extents;
  extents.reserve(shape.size());
  for (const int64_t extent : shape) extents.push_back(extent == kFree ? "?" : std::to_string(extent));
  return fmt::format("{} [{}]", name_of(format), join(extents, ", "));
}

Type read_type(const Message& value_type) {
  const Message wrapped =
      value_type.has(TypeField::state) ? value_type.message(TypeField::state).message(kOnlyField) : value_type;
  require(wrapped.has(TypeField::tensor), "lists, tuples and dictionaries are not supported.");
  const Message tensor = wrapped.message(TypeField::tensor);
  const int64_t number = tensor.integer(TensorTypeField::data_type);
  const auto* row = std::ranges::find(kDataTypes, number, &DataType::number);
  require(number != kStringDataType, "strings are not supported here.");
  require(row != kDataTypes.end(), "data type {} is not supported.", number);

  Type type{.format = row->format,
            .has_rank = tensor.integer(TensorTypeField::rank) >= 0,
            .bits = row->bits,
            .blob_type = row->blob_type};
  for (const Message& dimension : tensor.messages(TensorTypeField::dimensions)) {
    const bool is_fixed = dimension.has(DimensionField::constant);
    const int64_t extent =
        dimension.message(is_fixed ? DimensionField::constant : DimensionField::unknown).integer(kOnlyField);
    require(extent >= 0 && extent <= kMaxElements, "an axis cannot have extent {}.", extent);
    // The field of an unknown dimension says whether it stands for any number of axes.
    if (!is_fixed && extent != 0) type.has_rank = false;
    type.shape.push_back(is_fixed ? extent : kFree);
  }
  require(std::ssize(type.shape) <= kMaxRank, "a tensor has {} axes, and the limit is {}.", type.shape.size(),
          kMaxRank);
  return type;
}

bool is_string(const Message& value_type) {
  return value_type.message(TypeField::tensor).integer(TensorTypeField::data_type) == kStringDataType;
}

}  // namespace ulpscope::coreml
