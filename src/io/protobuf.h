#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace ulpscope {

// One protocol buffer message, indexed by field number. Nothing is copied, and nested messages are not looked into
// until they are asked for. An absent field reads as zero or empty; one of another wire type throws.
class Message {
 public:
  Message() = default;
  // Throws if the bytes are not a whole message.
  explicit Message(Bytes bytes);

  bool has(int field) const;

  int64_t integer(int field) const;
  float number(int field) const;
  std::string_view text(int field) const;
  Bytes bytes(int field) const;
  Message message(int field) const { return Message(bytes(field)); }

  // These read repeated fields, whether packed or not.
  std::vector<int64_t> integers(int field) const;
  std::vector<std::string_view> texts(int field) const;
  std::vector<Message> messages(int field) const;
  // Returns the values of a repeated float or double field, end to end. Packed values are not copied.
  Bytes fixed_width(int field) const;

 private:
  enum class Wire : uint8_t { varint, fixed, delimited };
  struct Field {
    int number = 0;
    Wire wire = Wire::varint;
    int64_t integer = 0;
    std::string_view payload;
  };

  static Field expect(const Field& field, Wire wire);
  Field last(int number, Wire wire) const;
  Bytes payload_bytes(std::string_view payload) const;

  Bytes bytes_;
  std::vector<Field> fields_;
};

}  // namespace ulpscope
