#pragma once

// Python's pickle, protocols 2 to 5, as inert data. Where Python would import a name or call it, this only writes down
// the name and the arguments, so no file can make anything run. The opcodes are documented in Python's pickletools.

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "io/byte_reader.h"

namespace ulpscope {

struct PickleValue {
  enum class Kind : uint8_t {
    other,  // An integer past 64 bits.
    none,
    boolean,
    integer,
    real,
    string,
    bytes,
    sequence,  // A list or a tuple.
    set,
    dict,
    global,
    call,
    instance,  // What a class's __new__ would make of the arguments.
    persistent_id,
  };
  using Values = std::vector<const PickleValue*>;

  Kind kind = Kind::other;
  int64_t integer = 0;  // A boolean is held here too.
  double real = 0;
  std::string_view text;                   // A string, bytes, or the "module.name" of a global or of what is called.
  Values items;                            // The items of a sequence or a set, or those appended to a call's result.
  Values pairs;                            // Keys and values in turn: of a dict, or set in the result of a call.
  const PickleValue* arguments = nullptr;  // These belong to a call, an instance or a persistent id.
  const PickleValue* state = nullptr;      // What __setstate__ would be given.

  // The item at that index. Throws if there is none, or if it is not of that kind.
  const PickleValue& item(size_t index) const;
  const PickleValue& item(size_t index, Kind expected) const;
  // The items, which must be integers.
  std::vector<int64_t> integers() const;
  // The value for that key, or null.
  const PickleValue* find(std::string_view key) const;
};

// Values point to one another, and may form cycles. Their text lies in the reader's data, which must outlive them.
class Pickle {
 public:
  // Leaves `reader` after the pickle's last byte.
  explicit Pickle(ByteReader& reader);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleValue& root() const { return *root_; }
  const std::deque<PickleValue>& values() const { return values_; }
  size_t size_in_bytes() const { return size_in_bytes_; }

 private:
  std::deque<PickleValue> values_;
  std::deque<std::string> global_names_;
  const PickleValue* root_;
  size_t size_in_bytes_;
};

}  // namespace ulpscope
