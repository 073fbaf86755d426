#include "device/fat_binary.h"

#include <lz4.h>
#include <zstd.h>

#include <array>
#include <utility>

#include "base/bytes.h"
#include "base/error.h"

namespace ulpscope::ptx {
namespace {

constexpr uint32_t kFatBinaryMagic = 0xBA55ED50;
constexpr uint16_t kPtxKind = 1;
constexpr uint64_t kLz4Flag = 0x2000;
constexpr uint64_t kZstdFlag = 0x8000;
constexpr uint64_t kSpecificFlags = 0x300000;
constexpr uint64_t kLargestPtx = uint64_t{1} << 30;

struct FatHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_size;
  uint64_t size;
};

struct EntryHeader {
  uint16_t kind;
  uint16_t version;
  uint32_t header_size;
  // The size of the contents, with padding.
  uint64_t size;
  uint32_t compressed_size;
  std::array<uint32_t, 2> unused;
  uint32_t target;
  uint64_t name;
  uint64_t flags;
  uint64_t reserved;
  uint64_t expanded_size;
};

template <typename Header>
std::pair<Header, std::span<const std::byte>> take_part(std::span<const std::byte>& rest) {
  require(rest.size() >= sizeof(Header), "the fat binary ends within a header.");
  const auto header = load_unaligned<Header>(rest.data());
  require(header.header_size >= sizeof(Header) && header.header_size <= rest.size() &&
              header.size <= rest.size() - header.header_size,
          "a part of the fat binary does not fit into it.");
  const std::span contents = rest.subspan(header.header_size, header.size);
  rest = rest.subspan(header.header_size + header.size);
  return {header, contents};
}

}  // namespace

std::string EmbeddedPtx::text() const {
  const auto* source = reinterpret_cast<const char*>(stored.data());
  if (compression == Compression::none) return {source, stored.size()};
  // No format expands by more, so a few bytes cannot ask for a gigabyte.
  constexpr uint64_t kLargestRatio = 1 << 16;
  require(size <= kLargestPtx && stored.size() <= kLargestPtx && size <= stored.size() * kLargestRatio,
          "the fat binary states {} bytes of PTX, which is too much.", size);
  std::string text(size, '\0');
  const size_t expanded =
      compression == Compression::zstd
          ? ZSTD_decompress(text.data(), size, source, stored.size())
          : LZ4_decompress_safe(source, text.data(), static_cast<int>(stored.size()), static_cast<int>(size));
  require(expanded == size, "the compressed PTX of the fat binary is damaged.");
  return text;
}

std::span<const std::byte> fat_binary_at(const void* start) {
  const auto header = load_unaligned<FatHeader>(start);
  return {static_cast<const std::byte*>(start),
          header.magic == kFatBinaryMagic ? header.header_size + header.size : sizeof(header)};
}

std::vector<EmbeddedPtx> read_fat_binary(std::span<const std::byte> bytes) {
  require(bytes.size() >= sizeof(uint32_t) && load_unaligned<uint32_t>(bytes.data()) == kFatBinaryMagic,
          "the device code is no fat binary of nvcc.");
  std::vector<EmbeddedPtx> all;
  for (std::span rest = take_part<FatHeader>(bytes).second; !rest.empty();) {
    const auto [header, contents] = take_part<EntryHeader>(rest);
    if (header.kind != kPtxKind) continue;
    EmbeddedPtx& ptx = all.emplace_back(EmbeddedPtx{.target = static_cast<uint16_t>(header.target),
                                                    .is_specific = (header.flags & kSpecificFlags) != 0,
                                                    .stored = contents});
    if ((header.flags & (kLz4Flag | kZstdFlag)) == 0) continue;
    require(header.compressed_size <= contents.size(), "compressed PTX does not fit into its part of the fat binary.");
    ptx.compression = (header.flags & kZstdFlag) != 0 ? EmbeddedPtx::Compression::zstd : EmbeddedPtx::Compression::lz4;
    ptx.stored = contents.first(header.compressed_size);
    ptx.size = header.expanded_size;
  }
  return all;
}

const EmbeddedPtx* choose_ptx(std::span<const EmbeddedPtx> all, int capability) {
  const EmbeddedPtx* best = nullptr;
  for (const EmbeddedPtx& ptx : all) {
    // One unit stands for a whole family, such as that of sm_100 and sm_103.
    const bool is_of_family = ptx.target / 10 == capability / 10;
    if (ptx.is_specific ? !is_of_family : ptx.target > capability && !(is_of_family && capability >= 90)) continue;
    if (best == nullptr || std::pair(ptx.target, ptx.is_specific) > std::pair(best->target, best->is_specific))
      best = &ptx;
  }
  return best;
}

}  // namespace ulpscope::ptx
