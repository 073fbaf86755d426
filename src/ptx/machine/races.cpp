#include "ptx/machine/races.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

namespace ulpscope::ptx {
namespace {

constexpr size_t kLongestLog = 1 << 14;

}  // namespace

void ChunkSet::clear() { std::ranges::fill(words_, 0); }

bool ChunkSet::is_empty() const {
  return std::ranges::all_of(words_, [](uint64_t word) { return word == 0; });
}

void ChunkSet::put(uint32_t offset, bool is_member) {
  const uint64_t bit = uint64_t{1} << offset / kChunk % 64;
  uint64_t& word = words_[offset / kChunk / 64];
  word = is_member ? word | bit : word & ~bit;
}

RaceDetector::RaceDetector(size_t bytes, Ordering& order, const Program& program)
    : order_(order),
      program_(program),
      granules_((bytes + kChunk - 1) / kChunk, kChunk),
      // The system clears its pages when they are first touched, and most planes never are.
      cells_(static_cast<Cell*>(std::calloc(kChunk * (granules_.size() | 1), sizeof(Cell))), std::free),
      plane_(granules_.size() | 1),
      logged_(granules_.size()),
      written_(granules_.size()),
      in_flight_(granules_.size()),
      unsettled_(granules_.size()),
      copies_in_flight_(granules_.size()) {
  if (!cells_) throw std::bad_alloc();
}

void RaceDetector::start() {
  const bool resets_time = order_.now() > Stamp::kInFlight / 8;
  if (resets_time) std::fill_n(cells_.get(), kChunk * plane_, Cell());
  order_.start(resets_time);
  unsettled_.clear();
  forget_recent();
}

void RaceDetector::barrier() {
  order_.barrier();
  forget_recent();
}

void RaceDetector::forget_recent() {
  all_met_ = Stamp::of(order_.last_barrier(), 0, Strength::plain).bits;
  clear_log();
  written_ = in_flight_;
  has_written_ = !written_.is_empty();
  has_entered_reads_ = false;
}

bool RaceDetector::conflicts(Stamp earlier, Stamp access) const {
  if (earlier.time() == Stamp::kInFlight) return true;
  if (earlier.strength() + access.strength() > 2) return false;
  if (earlier.warp() == access.warp() && (earlier.bits & Stamp::kRepeatBit) != 0) return false;
  return !order_.is_before(earlier.event(), access.thread());
}

void RaceDetector::add_race(int lane, const Cell& cell, Stamp earlier, bool earlier_wrote) {
  const size_t index = &cell - cells_.get();
  found_.push_back({lane, bytes_in_chunk(index / plane_, granules_[index % plane_]), earlier, earlier_wrote});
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

void RaceDetector::clear_log() {
  log_end_ = log_.data();
  indexed_ = 0;
  logged_.clear();
}

const ChunkSet& RaceDetector::logged() {
  for (; indexed_ < log_length(); ++indexed_) logged_.add(log_[indexed_].reach);
  return logged_;
}

void RaceDetector::add_to_log(const SharedAccess& access) {
  const size_t length = log_length() + 1;
  *log_end_ = access;
  if (length == log_.size()) log_.resize(std::min(2 * length, kLongestLog + 1));
  log_end_ = &log_[length];
}

void RaceDetector::enter_log() {
  for (const SharedAccess& access : std::span(log_).first(log_length())) {
    if (access.is_dense_write) {
      enter_write(access, 0);
    } else {
      enter_read(access, false);
    }
  }
  clear_log();
}

std::span<const Race> RaceDetector::read(const SharedAccess& access) {
  const bool may_race = written_.meets(access.reach);
  if (may_race ? logged().meets(access.reach) : log_length() == kLongestLog) enter_log();
  if (!may_race) {
    add_to_log(access);
    return {};
  }
  found_.clear();
  enter_read(access, true);
  return found_;
}

// Called before `access` replaces `last` in a cell. It keeps `last` in `other` if that is another thread's access, and
// prefers one from another warp.
inline void RaceDetector::keep_beside(Stamp last, Stamp access, Stamp& other) const {
  const uint64_t apart = (last.bits ^ access.bits) & Stamp::kThreadBits;
  const bool other_is_near = is_old(other) || other.warp() == access.warp();
  if (!is_old(last) && (apart >= kWarpSize || (apart != 0 && other_is_near))) other = last;
}

void RaceDetector::enter_read(const SharedAccess& access, bool may_race) {
  has_entered_reads_ = true;
  for (const int lane : EachLane{access.lanes}) {
    const Stamp stamp = access.stamp.by(lane);
    for_each_cell(access.offsets[lane], access.size, [&](Cell& cell) {
      if (may_race && !is_old(cell.write)) {
        if (conflicts(cell.write, stamp)) add_race(lane, cell, cell.write, true);
        if (!is_old(cell.other_write) && conflicts(cell.other_write, stamp))
          add_race(lane, cell, cell.other_write, true);
      }
      keep_beside(cell.read, stamp, cell.other_read);
      cell.read = stamp;
    });
  }
}

// Most writes are plain, and the first access to their cell since the last barrier. This enters the lanes up to the
// first that is not, and returns the rest.
LaneMask RaceDetector::enter_first_writes(const SharedAccess& access) {
  // The compiler would read the members again after each store.
  const uint8_t* const granules = granules_.data();
  Cell* const cells = cells_.get();
  const size_t plane = plane_;
  const uint64_t all_met = all_met_;
  const Stamp stamp = access.stamp;
  const uint32_t size = access.size;
  LaneMask rest = access.lanes;
  for (; rest != 0; rest &= rest - 1) {
    const int lane = first_lane(rest);
    const uint32_t offset = access.offsets[lane];
    Cell& cell = cells[offset % kChunk * plane + offset / kChunk];
    if (granules[offset / kChunk] != size ||
        std::max({cell.write.bits, cell.read.bits, cell.other_read.bits}) >= all_met)
      break;
    cell.write = stamp.by(lane);
    cell.other_write = {};
  }
  return rest;
}

void RaceDetector::enter_write(const SharedAccess& access, LaneMask repeating) {
  for (const int lane :
       EachLane{program_.uses_simd && access.stamp.strength() == 0 ? enter_first_writes(access) : access.lanes}) {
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
        return;
      }
      if (overwrites) add_race(lane, cell, last, true);
      for (const Stamp read : {cell.read, cell.other_read}) {
        if (!is_old(read) && conflicts(read, stamp)) add_race(lane, cell, read, false);
      }
    });
  }
}

// The lanes of a dense write cannot race with each other. After a barrier, only the asynchronous proxy asks for a
// write.
bool RaceDetector::can_log_write(const SharedAccess& access) const {
  return access.is_dense_write && access.stamp.strength() == 0 && access.stamp.time() != Stamp::kInFlight &&
         program_.uses_simd && !program_.uses_async_proxy && !has_entered_reads_ && log_length() < kLongestLog &&
         !written_.meets(access.reach);
}

std::span<const Race> RaceDetector::write(const SharedAccess& access, LaneMask repeating) {
  if (logged().meets(access.reach)) enter_log();
  const bool is_logged = can_log_write(access);
  written_.add(access.reach);
  has_written_ = true;
  unsettled_.add(access.reach);
  for (const int lane : EachLane{access.stamp.time() == Stamp::kInFlight ? access.lanes : 0}) {
    ++copies_in_flight_[access.offsets[lane] / kChunk];
    in_flight_.put(access.offsets[lane], true);
  }
  found_.clear();
  if (is_logged) {
    add_to_log(access);
  } else {
    enter_write(access, repeating);
  }
  return found_;
}

void RaceDetector::land(uint32_t offset, uint32_t size) {
  in_flight_.put(offset, --copies_in_flight_[offset / kChunk] > 0);
  const uint64_t now = Stamp::of(order_.now(), 0, Strength::plain).bits;
  for_each_cell(offset, size, [&](Cell& cell) {
    if (cell.write.time() == Stamp::kInFlight) cell.write.bits = now | (cell.write.bits & ones(Stamp::kTimeShift));
  });
}

std::span<const Race> RaceDetector::overwrite(uint32_t offset, uint32_t size, int thread) {
  if (logged().contains(offset)) enter_log();
  if (size == kChunk) unsettled_.put(offset, false);
  found_.clear();
  for_each_cell(offset, size, [&](const Cell& cell) {
    const auto check = [&](Stamp earlier, bool wrote) {
      if (!is_old(earlier) && conflicts(earlier, Stamp().by(thread))) add_race(0, cell, earlier, wrote);
    };
    check(cell.write, true);
    check(cell.read, false);
    check(cell.other_read, false);
  });
  return found_;
}

bool RaceDetector::try_to_settle(uint32_t offset) {
  bool is_safe = true;
  for_each_cell(offset, kChunk,
                [&](const Cell& cell) { is_safe = is_safe && is_old(cell.write) && !needs_fence(cell.write); });
  if (is_safe) unsettled_.put(offset, false);
  return is_safe;
}

std::span<const Stamp> RaceDetector::last_writes(uint32_t offset, ChunkWrites& stamps) {
  size_t count = 0;
  for_each_cell(offset, kChunk, [&](const Cell& cell) {
    if (count == 0 || stamps[count - 1].bits != cell.write.bits) stamps[count++] = cell.write;
  });
  return std::span(stamps).first(count);
}

}  // namespace ulpscope::ptx
