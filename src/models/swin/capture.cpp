#include "models/swin/capture.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <sstream>

#include "base/error.h"
#include "base/text.h"
#include "io/file.h"

namespace ulpscope::swin {
namespace {

constexpr size_t kArgumentBytes = 56;
constexpr size_t kShiftOffset = 8;
constexpr size_t kSizeOffset = 16;

std::optional<uint64_t> parse_unsigned(std::string_view word, int base) {
  if (base == 16 && (word.starts_with("0x") || word.starts_with("0X"))) word.remove_prefix(2);
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number, base);
  return error == std::errc{} && end == word.data() + word.size() ? std::optional(number) : std::nullopt;
}

Point point_at(const std::byte* pair) {
  return {load_unaligned<int32_t>(pair), load_unaligned<int32_t>(pair + sizeof(int32_t))};
}

}  // namespace

bool Capture::is_at(const std::string& path) { return path_exists(path + "/args.bin"); }

Capture::Capture(const std::string& folder) : folder_(folder.ends_with('/') ? folder : folder + '/') {
  read_manifest(open(folder_ + "manifest.txt").text());
  arguments_ = open(folder_ + "args.bin");
  require(arguments_.size() >= kArgumentBytes, "{} has {} bytes, but the kernel's arguments take {}. Was it cut short?",
          files_.back(), arguments_.size(), kArgumentBytes);
}

Bytes Capture::open(const std::string& path) {
  if (std::ranges::count(files_, path) == 0) files_.push_back(path);
  return with_context(path, [&] { return map_file(path); });
}

// The kernel's name and the launch's dimensions do not bear on its values.
void Capture::read_manifest(std::string_view text) {
  std::istringstream lines{std::string(text)};
  std::string line;
  for (int number = 1; std::getline(lines, line); ++number) {
    std::string keyword, id, address, size;
    std::istringstream(line) >> keyword >> id >> address >> size;
    if (keyword != "alloc") continue;
    const auto start = parse_unsigned(address, 16);
    const auto length = parse_unsigned(size, 10);
    require(parse_unsigned(id, 10) && start && length, "{}, line {}: {} is not `alloc ID HEX_ADDRESS SIZE`.",
            files_.back(), number, quote(line));
    allocations_.push_back({fmt::format("{}alloc-{}.bin", folder_, id), *start, *length});
  }
  require(!allocations_.empty(), "{} has no line `alloc ID HEX_ADDRESS SIZE`. Is it text in ASCII or UTF-8?",
          files_.back());
}

Point Capture::size() const { return point_at(arguments_.data() + kSizeOffset); }
Point Capture::shift() const { return point_at(arguments_.data() + kShiftOffset); }

Bytes Capture::memory_at(Pointer pointer, std::string_view name) {
  const auto address = load_unaligned<uint64_t>(arguments_.data() + static_cast<size_t>(pointer));
  const auto found = std::ranges::find_if(allocations_, [&](const Allocation& allocation) {
    return address >= allocation.address && address - allocation.address < allocation.size;
  });
  require(found != allocations_.end(),
          "{}args.bin: the pointer to {}, {:#x}, is in no buffer of the manifest. Is it the right layer?", folder_,
          name, address);
  const Bytes contents = open(found->path);
  require(contents.size() >= found->size, "{} has {} bytes, but the manifest says {}. Was it cut short?", found->path,
          contents.size(), found->size);
  return contents.slice(address - found->address, found->size - (address - found->address));
}

Tensor Capture::tensor_at(Pointer pointer, std::string_view name, Format format, const Shape& shape) {
  const Bytes memory = memory_at(pointer, name);
  const auto needed = static_cast<size_t>(element_count(shape) * bytes_of(format));
  require(memory.size() >= needed, "{}: {} {} takes {} bytes, but its buffer ends after {}. Is it the right layer?",
          folder_, name, shape_text(shape), needed, memory.size());
  return {format, shape, memory.slice(0, needed)};
}

}  // namespace ulpscope::swin
