#include "ptx/machine/races.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

namespace ulpscope::ptx {
namespace {

constexpr uint32_t kChunk = 16;
constexpr size_t kLongestLog = 1 << 14;

// Calls visit(index, bits) for each word of a ChunkSet that the reach touches.
template <typename Visit>
void for_each_word(Reach reach, Visit visit) {
  const uint32_t first = reach.low / kChunk;
  const uint32_t last = reach.high / kChunk;
  uint64_t bits = ~uint64_t{0} << first % 64;
  for (uint32_t word = first / 64; word < last / 64; ++word) visit(word, std::exchange(bits, ~uint64_t{0}));
  visit(last / 64, bits & ~uint64_t{0} >> (63 - last % 64));
}

void merge_into(VectorClock& clock, const VectorClock& other) {
  for (size_t i = 0; i < clock.size(); ++i) clock[i] = std::max(clock[i], other[i]);
}

}  // namespace

void ChunkSet::clear() { std::ranges::fill(words_, 0); }

void ChunkSet::put(uint32_t offset, bool is_member) {
  const uint64_t bit = uint64_t{1} << offset / kChunk % 64;
  uint64_t& word = words_[offset / kChunk / 64];
  word = is_member ? word | bit : word & ~bit;
}

void ChunkSet::add(Reach reach) {
  for_each_word(reach, [&](uint32_t word, uint64_t bits) { words_[word] |= bits; });
}

bool ChunkSet::meets(Reach reach) const {
  uint64_t common = 0;
  for_each_word(reach, [&](uint32_t word, uint64_t bits) { common |= words_[word] & bits; });
  return common != 0;
}

RaceDetector::RaceDetector(size_t bytes, int threads)
    : granules_((bytes + kChunk - 1) / kChunk, kChunk),
      // The system clears its pages when they are first touched, and most planes never are.
      cells_(static_cast<Cell*>(std::calloc(kChunk * (granules_.size() | 1), sizeof(Cell))), std::free),
      plane_(granules_.size() | 1),
      threads_((threads + kWarpSize - 1) / kWarpSize * kWarpSize),
      logged_(granules_.size()),
      written_(granules_.size()),
      in_flight_(granules_.size()),
      copies_in_flight_(granules_.size()) {
  if (!cells_) throw std::bad_alloc();
}

void RaceDetector::start_block() {
  if (now_ > UINT32_MAX / 2) {
    std::fill_n(cells_.get(), kChunk * plane_, Cell());
    warp_met_ = {};
    now_ = 0;
  }
  barrier();
}

void RaceDetector::barrier() {
  block_met_ = Stamp::of(++now_, 0, Strength::plain).bits;
  clocks_.clear();
  flags_.clear();
  has_unequal_clocks_ = {};
  log_.clear();
  logged_.clear();
  written_ = in_flight_;
}

void RaceDetector::release(int warp, LaneMask lanes, VectorClock& clock) {
  if (!is_active()) return;
  clock.resize(threads_);
  ++now_;
  const VectorClock* merged = nullptr;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const int thread = warp * kWarpSize + lane;
    clock[thread] = std::max(clock[thread], has_lane(lanes, lane) ? now_ : warp_met_[warp]);
    if (!has_lane(lanes, lane) || clocks_.empty() || !clocks_[thread] || clocks_[thread].get() == merged) continue;
    merged = clocks_[thread].get();
    merge_into(clock, *merged);
  }
}

void RaceDetector::acquire(int warp, LaneMask lanes, bool is_whole, VectorClock clock) {
  if (!is_active()) return;
  release(warp, lanes, clock);
  const auto common = std::make_shared<const VectorClock>(std::move(clock));
  clocks_.resize(threads_);
  for (const int lane : EachLane{lanes}) clocks_[warp * kWarpSize + lane] = common;
  has_unequal_clocks_[warp] = !is_whole;
}

void RaceDetector::release_at(const std::byte* place, int warp, LaneMask lanes) {
  if (is_active()) release(warp, lanes, flags_[place]);
}

void RaceDetector::acquire_at(const std::byte* place, int warp, LaneMask lanes) {
  const auto found = flags_.find(place);
  if (found != flags_.end()) acquire(warp, lanes, false, found->second);
}

bool RaceDetector::conflicts(Stamp earlier, Stamp access) const {
  if (earlier.time() == Stamp::kInFlight) return true;
  if (earlier.thread() == access.thread() || earlier.strength() + access.strength() > 2) return false;
  if (earlier.warp() == access.warp()) {
    if (earlier.time() < warp_met_[access.warp()] || (earlier.bits & Stamp::kRepeatBit) != 0) return false;
  }
  const VectorClock* clock = clocks_.empty() ? nullptr : clocks_[access.thread()].get();
  return clock == nullptr || earlier.time() >= (*clock)[earlier.thread()];
}

void RaceDetector::split(uint32_t chunk, uint32_t granule) {
  for (uint32_t byte = 0; byte < kChunk; byte += granule) {
    cells_[byte * plane_ + chunk] = cells_[(byte - byte % granules_[chunk]) * plane_ + chunk];
  }
  granules_[chunk] = granule;
}

template <typename Visit>
inline void RaceDetector::for_each_cell(uint32_t offset, uint32_t size, Visit visit) {
  const uint32_t chunk = offset / kChunk;
  if (size < granules_[chunk]) [[unlikely]] {
    split(chunk, size);
  }
  const uint32_t granule = granules_[chunk];
  Cell* cell = &cells_[offset % kChunk * plane_ + chunk];
  visit(*cell);
  for (uint32_t done = granule; done < size; done += granule) visit(*(cell += granule * plane_));
}

void RaceDetector::enter_log() {
  for (const SharedAccess& access : log_) enter_read(access);
  log_.clear();
  logged_.clear();
}

Race RaceDetector::read(const SharedAccess& access) {
  const bool may_race = written_.meets(access.reach);
  if (may_race ? logged_.meets(access.reach) : log_.size() == kLongestLog) enter_log();
  if (may_race) return enter_read(access);
  log_.push_back(access);
  logged_.add(access.reach);
  return {};
}

// Before `access` takes the place of `last`.
inline void RaceDetector::keep_beside(Stamp last, Stamp access, Stamp& other) const {
  const uint64_t apart = (last.bits ^ access.bits) & Stamp::kThreadBits;
  const bool other_is_near = is_old(other) || other.warp() == access.warp();
  if (!is_old(last) && (apart >= kWarpSize || (apart != 0 && other_is_near))) other = last;
}

Race RaceDetector::enter_read(const SharedAccess& access) {
  Race race;
  for (const int lane : EachLane{access.lanes}) {
    const Stamp stamp = access.stamp.by(lane);
    for_each_cell(access.offsets[lane], access.size, [&](Cell& cell) {
      if (!is_old(cell.write) && !race) {
        if (!is_old(cell.other_write) && conflicts(cell.other_write, stamp)) race = {lane, cell.other_write, true};
        if (conflicts(cell.write, stamp)) race = {lane, cell.write, true};
      }
      keep_beside(cell.read, stamp, cell.other_read);
      cell.read = stamp;
    });
  }
  return race;
}

Race RaceDetector::write(const SharedAccess& access, LaneMask repeating) {
  if (logged_.meets(access.reach)) enter_log();
  written_.add(access.reach);
  for (const int lane : EachLane{access.stamp.time() == Stamp::kInFlight ? access.lanes : 0}) {
    ++copies_in_flight_[access.offsets[lane] / kChunk];
    in_flight_.put(access.offsets[lane], true);
  }
  Race race;
  for (const int lane : EachLane{access.lanes}) {
    const Stamp stamp = access.stamp.by(lane);
    for_each_cell(access.offsets[lane], access.size, [&](Cell& cell) {
      const Stamp last = {cell.write.bits & ~Stamp::kRepeatBit};
      const bool overwrites = !is_old(last) && conflicts(last, stamp);
      if (stamp.strength() == 0) {
        cell.other_write = {};
      } else if (last.strength() != 0) {
        keep_beside(last, stamp, cell.other_write);
      }
      cell.write = stamp;
      if (overwrites && has_lane(repeating, lane)) {
        cell.write.bits |= Stamp::kRepeatBit;
      } else if (!race) {
        if (overwrites) race = {lane, last, true};
        for (const Stamp read : {cell.other_read, cell.read}) {
          if (!is_old(read) && conflicts(read, stamp)) race = {lane, read, false};
        }
      }
    });
  }
  return race;
}

void RaceDetector::land(uint32_t offset, uint32_t size) {
  in_flight_.put(offset, --copies_in_flight_[offset / kChunk] > 0);
  for_each_cell(offset, size, [&](Cell& cell) {
    if (cell.write.time() == Stamp::kInFlight) cell.write.bits = uint64_t{now_} << 32 | (cell.write.bits & UINT32_MAX);
  });
}

}  // namespace ulpscope::ptx
