#pragma once

// Python's pickle, protocols 2 to 5, as inert data. Where Python would import a name or call it, this only writes down
// the name and the arguments, so no file can make anything run. The opcodes are documented in Python's pickletools.

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "io/byte_reader.h"

namespace ulpscope {

struct PickleValue {
  enum class Kind : uint8_t {
    other,  // None, a float, bytes, a set, or an integer past 64 bits.
    integer,
    string,
    sequence,  // A list or a tuple.
    dict,
    global,
    call,
    persistent_id,
  };
  using Values = std::vector<const PickleValue*>;

  Kind kind = Kind::other;
  int64_t integer = 0;
  std::string text;                        // A string, or the "module.name" of a global or of what is called.
  Values items;                            // Of a sequence, or appended to the result of a call.
  Values pairs;                            // Keys and values in turn: of a dict, or set in the result of a call.
  const PickleValue* arguments = nullptr;  // Of a call or a persistent id.
  const PickleValue* state = nullptr;      // What __setstate__ would be given.
};

// Values point to one another, and may form cycles.
class Pickle {
 public:
  // Leaves `reader` after the pickle's last byte.
  explicit Pickle(ByteReader& reader);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleValue& root() const { return *root_; }
  const std::deque<PickleValue>& values() const { return values_; }

 private:
  std::deque<PickleValue> values_;
  const PickleValue* root_;
};

}  // namespace ulpscope
