#pragma once

// The field numbers of Core ML's protocol buffers, from Model.proto, FeatureTypes.proto and MIL.proto in coremltools.

namespace ulpscope::coreml {

struct ModelField {
  static constexpr int description = 2, ml_program = 502;
};
struct DescriptionField {
  static constexpr int input = 1, functions = 20, default_function = 21;
};
struct FunctionDescriptionField {
  static constexpr int name = 1, input = 2;
};
struct FeatureField {
  static constexpr int name = 1, type = 3;
};
struct FeatureTypeField {
  static constexpr int image = 4, array = 5, is_optional = 1000;
};
struct ImageField {
  static constexpr int colour_space = 3, enumerated = 21, ranges = 31;
};
// These numbers serve both for the size of an image and for the ranges of its size.
struct ImageSizeField {
  static constexpr int width = 1, height = 2;
};
struct ArrayField {
  static constexpr int shape = 1, enumerated = 21, ranges = 31, int_default = 41, float_default = 51,
                       double_default = 61;
};
struct SizeRangeField {
  static constexpr int lower = 1, upper = 2;
};

struct ProgramField {
  static constexpr int functions = 2;
};
struct FunctionField {
  static constexpr int inputs = 1, opset = 2, blocks = 3;
};
struct BlockField {
  static constexpr int inputs = 1, outputs = 2, operations = 3;
};
struct OperationField {
  static constexpr int type = 1, inputs = 2, outputs = 3, blocks = 4, attributes = 5;
};
struct BindingField {
  static constexpr int name = 1, value = 2;
};
struct NamedTypeField {
  static constexpr int name = 1, type = 2;
};
struct TypeField {
  static constexpr int tensor = 1, list = 2, tuple = 3, dictionary = 4, state = 5;
};
struct TensorTypeField {
  static constexpr int data_type = 1, rank = 2, dimensions = 3;
};
struct DimensionField {
  static constexpr int constant = 1, unknown = 2;
};
struct ValueField {
  static constexpr int type = 2, immediate = 3, blob = 5;
};
struct ImmediateField {
  static constexpr int tensor = 1, list = 3;
};
struct BlobField {
  static constexpr int file = 1, offset = 2;
};
struct TensorValueField {
  static constexpr int floats = 1, ints = 2, bools = 3, strings = 4, long_ints = 5, doubles = 6, bytes = 7;
};
// A protocol buffer's map is a list of these entries.
struct EntryField {
  static constexpr int key = 1, value = 2;
};
// Many messages only wrap one field, such as a list, and that field has this number.
inline constexpr int kOnlyField = 1;

}  // namespace ulpscope::coreml
