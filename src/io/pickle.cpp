#include "io/pickle.h"

#include <bit>
#include <unordered_map>

#include "base/error.h"

namespace ulpscope {
namespace {

using Kind = PickleValue::Kind;

// A value takes about a hundred bytes here and may take one in the file. A tensor needs about fifteen.
constexpr size_t kMaxValues = 10'000'000;
// A remembered name can be used many times, and each use copies it.
constexpr size_t kMaxGlobalName = 256;

enum class Opcode : uint8_t {
  // clang-format off
  mark = '(', stop = '.', pop = '0', pop_mark = '1', dup = '2', proto = 0x80, frame = 0x95,
  binput = 'q', long_binput = 'r', memoize = 0x94, binget = 'h', long_binget = 'j',
  none = 'N', newtrue = 0x88, newfalse = 0x89, binint = 'J', binint1 = 'K', binint2 = 'M', long1 = 0x8A, long4 = 0x8B,
  binfloat = 'G', binstring = 'T', short_binstring = 'U', binunicode = 'X', short_binunicode = 0x8C, binunicode8 = 0x8D,
  binbytes = 'B', short_binbytes = 'C', binbytes8 = 0x8E, bytearray8 = 0x96,
  empty_list = ']', empty_tuple = ')', tuple = 't', tuple1 = 0x85, tuple2 = 0x86, tuple3 = 0x87, append = 'a',
  appends = 'e', empty_dict = '}', setitem = 's', setitems = 'u', empty_set = 0x8F, additems = 0x90, frozenset = 0x91,
  global = 'c', stack_global = 0x93, reduce = 'R', newobj = 0x81, newobj_ex = 0x92, build = 'b', binpersid = 'Q',
  // clang-format on
};

class PickleMachine {
 public:
  PickleMachine(ByteReader& reader, std::deque<PickleValue>& values, std::deque<std::string>& global_names)
      : reader_(reader), values_(values), global_names_(global_names) {}

  const PickleValue* run() {
    while (true) {
      const auto opcode = reader_.read<Opcode>();
      if (opcode == Opcode::stop) return pop();
      if (!step_stack(opcode) && !step_scalar(opcode) && !step_container(opcode) && !step_object(opcode)) {
        fail("byte {} of the pickle is 0x{:02x}, which is no opcode of protocols 2 to 5. Is the file damaged?",
             reader_.position() - 1, static_cast<int>(opcode));
      }
    }
  }

 private:
  // Each of these four returns whether the opcode is one of its own.
  bool step_stack(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
        // clang-format off
      case proto: reader_.take(1); break;
      case frame: reader_.take(8); break;
      case mark: marks_.push_back(stack_.size()); break;
      case pop: this->pop(); break;
      case pop_mark: take(marked()); break;
      case dup: stack_.push_back(&top()); break;
      case binput: remember(reader_.read<uint8_t>()); break;
      case long_binput: remember(reader_.read<uint32_t>()); break;
      case memoize: remember(memo_.size()); break;
      case binget: recall(reader_.read<uint8_t>()); break;
      case long_binget: recall(reader_.read<uint32_t>()); break;
      default: return false;
        // clang-format on
    }
    return true;
  }

  bool step_scalar(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
        // clang-format off
      case none: push(Kind::none); break;
      case newtrue: case newfalse: push(Kind::boolean).integer = opcode == newtrue ? 1 : 0; break;
      case binint: push(Kind::integer).integer = reader_.read<int32_t>(); break;
      case binint1: push(Kind::integer).integer = reader_.read<uint8_t>(); break;
      case binint2: push(Kind::integer).integer = reader_.read<uint16_t>(); break;
      case long1: push_long(reader_.counted<uint8_t>()); break;
      case long4: push_long(reader_.counted<uint32_t>()); break;
      case short_binstring: case short_binunicode: push(Kind::string).text = reader_.counted<uint8_t>(); break;
      case binstring: case binunicode: push(Kind::string).text = reader_.counted<uint32_t>(); break;
      case binunicode8: push(Kind::string).text = reader_.counted<uint64_t>(); break;
      case binfloat: push(Kind::real).real = std::bit_cast<double>(__builtin_bswap64(reader_.read<uint64_t>())); break;
      case short_binbytes: push(Kind::bytes).text = reader_.counted<uint8_t>(); break;
      case binbytes: push(Kind::bytes).text = reader_.counted<uint32_t>(); break;
      case binbytes8: case bytearray8: push(Kind::bytes).text = reader_.counted<uint64_t>(); break;
      default: return false;
        // clang-format on
    }
    return true;
  }

  bool step_container(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
        // clang-format off
      case empty_list: case empty_tuple: push(Kind::sequence); break;
      case tuple: collect(Kind::sequence, marked()); break;
      case tuple1: collect(Kind::sequence, 1); break;
      case tuple2: collect(Kind::sequence, 2); break;
      case tuple3: collect(Kind::sequence, 3); break;
      case append: extend(&PickleValue::items, 1); break;
      case appends: case additems: extend(&PickleValue::items, marked()); break;
      case empty_dict: push(Kind::dict); break;
      case setitem: extend(&PickleValue::pairs, 2); break;
      case setitems: extend(&PickleValue::pairs, marked()); check(top().pairs.size() % 2 == 0); break;
      case empty_set: push(Kind::set); break;
      case frozenset: collect(Kind::set, marked()); break;
      default: return false;
        // clang-format on
    }
    return true;
  }

  bool step_object(Opcode opcode) {
    if (opcode == Opcode::global) {
      const std::string_view module = line();
      push_global(module, line());
    } else if (opcode == Opcode::stack_global) {
      const PickleValue::Values parts = take(2);
      push_global(parts[0]->text, parts[1]->text);
    } else if (opcode == Opcode::reduce || opcode == Opcode::newobj || opcode == Opcode::newobj_ex) {
      const PickleValue::Values parts = take(opcode == Opcode::newobj_ex ? 3 : 2);
      PickleValue& call = push(opcode == Opcode::newobj ? Kind::instance : Kind::call);
      call.text = parts[0]->kind == Kind::global ? parts[0]->text : "an object";
      call.arguments = parts[1];
      // Both kinds of argument count as members, so that no number among the keywords goes unnoticed.
      if (opcode == Opcode::newobj_ex) call.items = {parts[1], parts[2]};
    } else if (opcode == Opcode::build) {
      const PickleValue* state = pop();
      top().state = state;
    } else if (opcode == Opcode::binpersid) {
      const PickleValue* id = pop();
      push(Kind::persistent_id).arguments = id;
    } else {
      return false;
    }
    return true;
  }

  void check(bool sound) const { require(sound, "the pickle is damaged before its byte {}.", reader_.position()); }

  PickleValue& top() {
    check(!stack_.empty());
    return *stack_.back();
  }

  const PickleValue* pop() { return take(1)[0]; }

  PickleValue::Values take(size_t count) {
    check(count <= stack_.size());
    PickleValue::Values values(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return values;
  }

  // Removes the latest mark, and returns how many values are above it.
  size_t marked() {
    check(!marks_.empty() && marks_.back() <= stack_.size());
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  PickleValue& push(Kind kind) {
    require(values_.size() < kMaxValues, "the pickle has more than {} values. Save only the tensors.", kMaxValues);
    return *stack_.emplace_back(&values_.emplace_back(PickleValue{kind}));
  }

  // Little-endian two's complement, of any length.
  void push_long(std::string_view bytes) {
    int64_t number = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    bytes.copy(reinterpret_cast<char*>(&number), sizeof(number));
    push(bytes.size() <= sizeof(number) ? Kind::integer : Kind::other).integer = number;
  }

  void push_global(std::string_view module, std::string_view name) {
    push(Kind::global).text = global_names_.emplace_back(
        fmt::format("{}.{}", module.substr(0, kMaxGlobalName), name.substr(0, kMaxGlobalName)));
  }

  void collect(Kind kind, size_t count) {
    PickleValue::Values items = take(count);
    push(kind).items = std::move(items);
  }

  void extend(PickleValue::Values PickleValue::* member, size_t count) {
    for (const PickleValue* value : take(count)) (top().*member).push_back(value);
  }

  void remember(size_t key) { memo_[key] = &top(); }

  void recall(size_t key) {
    const auto found = memo_.find(key);
    check(found != memo_.end());
    stack_.push_back(found->second);
  }

  std::string_view line() {
    const std::string_view text = reader_.take(std::min(reader_.rest().find('\n'), reader_.rest().size()));
    reader_.take(1);
    return text;
  }

  ByteReader& reader_;
  std::deque<PickleValue>& values_;
  std::deque<std::string>& global_names_;
  std::vector<PickleValue*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<size_t, PickleValue*> memo_;
};

}  // namespace

const PickleValue& PickleValue::item(size_t index) const {
  require(index < items.size(), "the pickle does not describe it as its library does. Is the file damaged?");
  return *items[index];
}

const PickleValue& PickleValue::item(size_t index, Kind expected) const {
  return item(item(index).kind == expected ? index : items.size());
}

std::vector<int64_t> PickleValue::integers() const {
  std::vector<int64_t> numbers(items.size());
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = item(i, Kind::integer).integer;
  return numbers;
}

const PickleValue* PickleValue::find(std::string_view key) const {
  for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
    if (pairs[i]->kind == Kind::string && pairs[i]->text == key) return pairs[i + 1];
  }
  return nullptr;
}

Pickle::Pickle(ByteReader& reader) {
  const size_t start = reader.position();
  root_ = PickleMachine(reader, values_, global_names_).run();
  size_in_bytes_ = reader.position() - start;
}

}  // namespace ulpscope
