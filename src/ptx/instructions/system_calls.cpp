#include "ptx/instructions/system_calls.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <cstring>
#include <string>

#include "base/text.h"
#include "ptx/machine/block.h"
#include "ptx/program/addresses.h"

namespace ulpscope::ptx {
namespace {

constexpr size_t kLongestText = 4096;

// What one thread has passed by address.
class CallerMemory {
 public:
  CallerMemory(Warp& warp, const Instruction& in, int lane) : warp_(warp), in_(in), lane_(lane) {}

  uint64_t read(uint64_t address, size_t size) const {
    const Region& region = warp_.block().memory().region_at(address);
    const uint64_t offset = address - region.base - (region.space == Space::global ? 0 : kWindow);
    if (offset >= region.size || offset + size > region.size) {
      warp_.fault(FaultKind::out_of_bounds, in_, lane_,
                  "makes printf or assert read out of bounds. Does the format fit the arguments?");
    }
    uint64_t value = 0;
    std::memcpy(&value, region.data + uint64_t{region.stride} * warp_.thread(lane_) + offset, size);
    return value;
  }

  std::string text(uint64_t address) const {
    if (address == 0) return "(null)";
    std::string text;
    while (text.size() < kLongestText && read(address, 1) != 0) text += static_cast<char>(read(address++, 1));
    return text;
  }

 private:
  Warp& warp_;
  const Instruction& in_;
  int lane_;
};

class Printer {
 public:
  Printer(const CallerMemory& memory, uint64_t arguments) : memory_(memory), next_(arguments) {}

  int count() const { return count_; }

  std::string print(std::string_view format) {
    std::string text;
    while (!format.empty()) {
      const size_t length = format[0] == '%' ? format.find_first_not_of("-+ #0123456789.*hlzjt", 1) : 0;
      if (length == std::string_view::npos) return text.append(format);
      text += length == 0 ? std::string(1, format[0]) : convert(format.substr(0, length), format[length]);
      format.remove_prefix(length + 1);
    }
    return text;
  }

 private:
  uint64_t take(size_t size) {
    ++count_;
    next_ = (next_ + size - 1) / size * size + size;
    return memory_.read(next_ - size, size);
  }

  // `head` is all of the conversion but its letter. Only flags and digits of the kernel's own reach snprintf.
  std::string convert(std::string_view head, char letter) {
    std::string pattern;
    size_t digits = 0;
    for (const char c : head) {
      digits = c >= '0' && c <= '9' ? digits + 1 : 0;
      if (c == '*') {
        pattern += std::to_string(sign_extended(take(4), 32) % 1000);
      } else if (c < 'a' && digits <= 3) {
        pattern += c;
      }
    }
    const auto formatted = [&](const std::string& end, auto value) {
      std::array<char, kLongestText + 1> buffer;
      buffer[0] = 0;
      std::snprintf(buffer.data(), buffer.size(), (pattern + end).c_str(), value);
      return std::string(buffer.data());
    };
    const auto is_among = [&](std::string_view letters) { return letters.find(letter) != std::string_view::npos; };
    if (letter == '%') return "%";
    if (letter == 's') return formatted("s", memory_.text(take(8)).c_str());
    if (letter == 'c') return formatted("c", static_cast<int>(take(4)));
    if (letter == 'p') return fmt::format("{:#x}", take(8));
    if (is_among("aAeEfFgG")) return formatted({letter}, std::bit_cast<double>(take(8)));
    if (!is_among("diouxX")) return std::string(head) + letter;
    const bool is_long = head.find_first_of("lzjt") != std::string_view::npos;
    const int bits = is_long ? 64 : head.ends_with("hh") ? 8 : head.ends_with('h') ? 16 : 32;
    const uint64_t value = take(is_long ? 8 : 4) & ones(bits);
    return formatted({'l', 'l', letter}, static_cast<long long>(is_among("di") ? sign_extended(value, bits) : value));
  }

  const CallerMemory& memory_;
  uint64_t next_;
  int count_ = 0;
};

void print_formatted(Warp& warp, const Instruction& in, LaneMask lanes) {
  for (const int lane : EachLane{lanes}) {
    const CallerMemory memory(warp, in, lane);
    Printer printer(memory, warp.get(in.sources[1], lane));
    const std::string format = memory.text(warp.get(in.sources[0], lane));
    const std::string text = printer.print(format);
    warp.block().output(warp).print(text);
    // The steps are charged roughly by the time that printing takes, so that an endless loop reaches the step limit as
    // soon with a printf as without.
    warp.block().spend_steps(std::ssize(format) * 4 + std::ssize(text) * 2 + printer.count() * 64 + 32, in,
                             warp.thread(lane));
    warp.set(in.results[0], lane, printer.count());
  }
}

void fail_assertion(Warp& warp, const Instruction& in, LaneMask lanes) {
  const int lane = first_lane(lanes);
  const auto text = [&](int i) { return printable(CallerMemory(warp, in, lane).text(warp.get(in.sources[i], lane))); };
  warp.fault(FaultKind::trap, in, lane,
             fmt::format("fails the assertion `{}` of {}:{}.", text(0), text(1), warp.get(in.sources[2], lane)));
}

constexpr std::array kFormatAndArguments = {8, 8};
constexpr std::array kTextFileLineFunctionAndWidth = {8, 8, 4, 8, 8};
constexpr auto kSystemCalls = std::to_array<SystemCall>({
    {"vprintf", kFormatAndArguments, print_formatted},
    {"__assertfail", kTextFileLineFunctionAndWidth, fail_assertion},
});

}  // namespace

const SystemCall* find_system_call(std::string_view name) {
  const auto* found = std::ranges::find(kSystemCalls, name, &SystemCall::name);
  return found == kSystemCalls.end() ? nullptr : found;
}

}  // namespace ulpscope::ptx
