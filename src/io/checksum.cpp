#include "io/checksum.h"

#include <libdeflate.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <unordered_set>
#include <vector>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"

namespace ulpscope {
namespace {

void verify_all(std::span<const Checksum* const> checksums) {
  constexpr int64_t kPieceBytes = 4 << 20;
  struct ChecksumPiece {
    const Checksum* whole;
    int64_t first;
    int64_t size;
    uint32_t crc;
  };
  std::vector<ChecksumPiece> pieces;
  std::unordered_set<const Checksum*> seen;
  for (const Checksum* checksum : checksums) {
    if (checksum == nullptr || checksum->bytes.size() == 0 || !seen.insert(checksum).second) continue;
    const int64_t size = checksum->bytes.size();
    if (checksum->bytes.encoding() != nullptr) {
      // A deflated member verifies itself when its end is read.
      checksum->bytes.codes(size - 1, 1);
      continue;
    }
    for (int64_t first = 0; first < size; first += kPieceBytes) {
      pieces.push_back({checksum, first, std::min(kPieceBytes, size - first), 0});
    }
  }
  parallel_for_each(std::ssize(pieces), [&](int64_t index) {
    ChecksumPiece& piece = pieces[index];
    piece.crc = libdeflate_crc32(0, piece.whole->bytes.codes(piece.first, piece.size).data(), piece.size);
  });
  uLong crc = 0;
  for (const ChecksumPiece& piece : pieces) {
    crc = piece.first == 0 ? piece.crc : crc32_combine(crc, piece.crc, piece.size);
    if (piece.first + piece.size == piece.whole->bytes.size() && crc != piece.whole->crc) {
      const std::string& path = piece.whole->path;
      fail("member {} of {} is damaged: its checksum does not match. Copy or write the file again.",
           quote(piece.whole->member), path.substr(path.rfind('/') + 1));
    }
  }
}

}  // namespace

void verify_checksums(std::span<const NamedTensor> entries) {
  std::vector<const Checksum*> checksums(entries.size());
  std::ranges::transform(entries, checksums.begin(), [](const NamedTensor& entry) { return entry.checksum.get(); });
  verify_all(checksums);
}

void verify_checksum(const Checksum* checksum) { verify_all({&checksum, 1}); }

}  // namespace ulpscope
