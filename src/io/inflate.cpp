#include "io/inflate.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <new>
#include <utility>

#include "base/error.h"

namespace ulpscope {
namespace {

// zlib counts in 32 bits.
constexpr int64_t kMaxStep = int64_t{1} << 30;

// A position in a deflate stream, with zlib's state there. It holds the last 32 KiB of output, and takes about 40 KiB.
class InflateCursor {
 public:
  explicit InflateCursor(const Bytes& stream) : end_(reinterpret_cast<const Bytef*>(stream.data() + stream.size())) {
    if (inflateInit2(&state_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
    state_.next_in = end_ - stream.size();
  }
  InflateCursor(const InflateCursor& other) : end_(other.end_), position_(other.position_), crc_(other.crc_) {
    if (inflateCopy(&state_, const_cast<z_stream*>(&other.state_)) != Z_OK) throw std::bad_alloc();
  }
  InflateCursor& operator=(const InflateCursor&) = delete;
  ~InflateCursor() { inflateEnd(&state_); }

  int64_t position() const { return position_; }
  uint32_t crc() const { return crc_; }

  // Returns false if the stream is damaged or ends early.
  bool read(std::byte* output, int64_t count) {
    state_.next_out = reinterpret_cast<Bytef*>(output);
    state_.avail_out = count;
    int status = Z_OK;
    while (status == Z_OK && state_.avail_out > 0) {
      state_.avail_in = std::min<int64_t>(end_ - state_.next_in, kMaxStep);
      status = inflate(&state_, Z_NO_FLUSH);
    }
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    position_ += count;
    crc_ = crc32(crc_, reinterpret_cast<const Bytef*>(output), count);
    return state_.avail_out == 0;
  }

 private:
  z_stream state_{};
  const Bytef* end_;
  int64_t position_ = 0;
  uint32_t crc_ = 0;
};

// Deflate can only be read forwards. Each read leaves its cursor for the next to go on from, and evenly spaced copies
// bound the cost of going back.
class Inflated : public Encoding {
 public:
  Inflated(Bytes stream, int64_t size, uint32_t crc, std::string where)
      : stream_(std::move(stream)),
        size_(size),
        crc_(crc),
        where_(std::move(where)),
        spacing_(std::max(kMinSpacing, size / kMaxCheckpoints)) {}

  void read(int64_t first, int64_t count, std::byte* codes) const override {
    std::unique_ptr<InflateCursor> cursor = take_cursor(first);
    std::array<std::byte, 1 << 15> skipped;
    while (cursor->position() < first) {
      advance(*cursor, skipped.data(), std::min(first - cursor->position(), std::ssize(skipped)));
    }
    for (int64_t done = 0; done < count;) done += advance(*cursor, codes + done, count - done);
    // Starting again is cheap near the start, and the cursors of thousands of small tensors would add up.
    if (cursor->position() >= std::ssize(skipped) && cursor->position() < size_) leave(std::move(cursor));
  }

  std::string description() const override { return "deflated"; }

 private:
  static constexpr int64_t kMinSpacing = 4 << 20;
  static constexpr int64_t kMaxCheckpoints = 256;
  static constexpr size_t kMaxIdle = 32;

  // The nearest cursor that is not past `position`.
  std::unique_ptr<InflateCursor> take_cursor(int64_t position) const {
    const std::scoped_lock lock(mutex_);
    const int64_t passed = std::min(position / spacing_, std::ssize(checkpoints_));
    auto best = idle_.end();
    int64_t nearest = passed * spacing_;
    for (auto cursor = idle_.begin(); cursor != idle_.end(); ++cursor) {
      if ((*cursor)->position() < nearest || (*cursor)->position() > position) continue;
      nearest = (*cursor)->position();
      best = cursor;
    }
    if (best == idle_.end()) {
      return passed == 0 ? std::make_unique<InflateCursor>(stream_)
                         : std::make_unique<InflateCursor>(*checkpoints_[passed - 1]);
    }
    std::unique_ptr<InflateCursor> cursor = std::move(*best);
    idle_.erase(best);
    return cursor;
  }

  void leave(std::unique_ptr<InflateCursor> cursor) const {
    const std::scoped_lock lock(mutex_);
    if (idle_.size() == kMaxIdle) idle_.erase(idle_.begin());
    idle_.push_back(std::move(cursor));
  }

  // Reads up to `count` bytes, stopping at the next checkpoint, and returns how many.
  int64_t advance(InflateCursor& cursor, std::byte* output, int64_t count) const {
    count = std::min({count, spacing_ - cursor.position() % spacing_, kMaxStep});
    const bool intact = cursor.read(output, count) && (cursor.position() < size_ || cursor.crc() == crc_);
    require(intact, "{}: the compressed data is damaged. Copy or write the file again.", where_);
    const std::scoped_lock lock(mutex_);
    if (cursor.position() == (std::ssize(checkpoints_) + 1) * spacing_) {
      checkpoints_.push_back(std::make_unique<InflateCursor>(cursor));
    }
    return count;
  }

  Bytes stream_;
  int64_t size_;
  uint32_t crc_;
  std::string where_;
  int64_t spacing_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<InflateCursor>> checkpoints_;  // At spacing_, 2 spacing_, and so on.
  mutable std::vector<std::unique_ptr<InflateCursor>> idle_;
};

}  // namespace

Tensor inflated(Bytes stream, uint64_t size, uint32_t crc, std::string where) {
  require(size / kMaxDeflateRatio <= stream.size(), "{} compressed bytes cannot hold the {} that are claimed for them.",
          stream.size(), size);
  const auto length = static_cast<int64_t>(size);
  return {Format::u8, {length}, std::make_shared<Inflated>(std::move(stream), length, crc, std::move(where))};
}

}  // namespace ulpscope
