#include "io/protobuf.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>
#include <string>
#include <utility>

#include "base/error.h"

namespace ulpscope {
namespace {

[[noreturn]] void fail_damaged() {
  fail("the contents are not the expected protocol buffer. Is the file damaged, or of another format?");
}

}  // namespace

Message::Message(Bytes bytes) : bytes_(std::move(bytes)) {
  try {
    const std::string_view text = bytes_.text();
    protozero::pbf_reader reader(text.data(), text.size());
    while (reader.next()) {
      Field field{.number = static_cast<int>(reader.tag())};
      if (reader.wire_type() == protozero::pbf_wire_type::varint) {
        field.integer = reader.get_int64();
      } else if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
        const protozero::data_view view = reader.get_view();
        field.wire = Wire::delimited;
        field.payload = {view.data(), view.size()};
      } else {
        const char* start = reader.data().data();
        reader.skip();
        field.wire = Wire::fixed;
        field.payload = {start, reader.data().data()};
      }
      fields_.push_back(field);
    }
  } catch (const protozero::end_of_buffer_exception&) {
    fail("the contents end in the middle of a field. Was the copy cut short, or is the file of another format?");
  } catch (const protozero::exception&) {
    fail_damaged();
  }
}

Message::Field Message::expect(const Field& field, Wire wire) {
  if (field.wire != wire) fail_damaged();
  return field;
}

Message::Field Message::last(int number, Wire wire) const {
  const auto found = std::ranges::find(fields_.rbegin(), fields_.rend(), number, &Field::number);
  return found == fields_.rend() ? Field() : expect(*found, wire);
}

Bytes Message::payload_bytes(std::string_view payload) const {
  return payload.empty() ? Bytes() : bytes_.slice(payload.data() - bytes_.text().data(), payload.size());
}

bool Message::has(int field) const { return std::ranges::find(fields_, field, &Field::number) != fields_.end(); }

int64_t Message::integer(int field) const { return last(field, Wire::varint).integer; }

float Message::number(int field) const {
  const std::string_view payload = last(field, Wire::fixed).payload;
  if (payload.empty()) return 0;
  if (payload.size() != sizeof(float)) fail_damaged();
  return load_unaligned<float>(payload.data());
}

std::string_view Message::text(int field) const { return last(field, Wire::delimited).payload; }

Bytes Message::bytes(int field) const { return payload_bytes(text(field)); }

std::vector<int64_t> Message::integers(int field) const {
  std::vector<int64_t> values;
  for (const Field& entry : fields_) {
    if (entry.number != field) continue;
    if (entry.wire != Wire::delimited) {
      values.push_back(expect(entry, Wire::varint).integer);
      continue;
    }
    const char* next = entry.payload.data();
    const char* end = next + entry.payload.size();
    try {
      while (next != end) values.push_back(static_cast<int64_t>(protozero::decode_varint(&next, end)));
    } catch (const protozero::exception&) {
      fail_damaged();
    }
  }
  return values;
}

std::vector<std::string_view> Message::texts(int field) const {
  std::vector<std::string_view> values;
  for (const Field& entry : fields_) {
    if (entry.number == field) values.push_back(expect(entry, Wire::delimited).payload);
  }
  return values;
}

std::vector<Message> Message::messages(int field) const {
  std::vector<Message> values;
  for (const std::string_view payload : texts(field)) values.emplace_back(payload_bytes(payload));
  return values;
}

Bytes Message::fixed_width(int field) const {
  const bool whole = std::ranges::count(fields_, field, &Field::number) == 1;
  std::string joined;
  for (const Field& entry : fields_) {
    if (entry.number != field) continue;
    if (entry.wire == Wire::varint) fail_damaged();
    if (whole) return payload_bytes(entry.payload);
    joined += entry.payload;
  }
  return Bytes::adopt(std::move(joined));
}

}  // namespace ulpscope
