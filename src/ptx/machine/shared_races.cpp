#include "ptx/machine/shared_races.h"

#include <fmt/core.h>

#include <array>
#include <utility>

namespace ulpscope::ptx {
namespace {

std::string other_thread(const SharedSite& site, int id) {
  return id == site.warp.thread_id(site.lane) ? "the same thread"
                                              : site.warp.cluster().thread_name(id, site.warp.block());
}

KernelFault race_at(const SharedSite& site, std::string_view rest) {
  return fault_at(site.warp.block(), FaultKind::race, site.instruction, site.warp.thread(site.lane),
                  fmt::format("{} {}{}.", verb_of(site.use), site.region.place(site.offset), rest));
}

void check_writes_of_threads(const AsyncRequest& request, uint32_t offset) {
  Cluster& cluster = request.warps[0].cluster();
  const Ordering& order = cluster.order();
  const Program& program = cluster.launch().program;
  RaceDetector::ChunkWrites stamps;
  for (const Stamp stamp : cluster.races().last_writes(request.region.shared_offset + offset, stamps)) {
    const Event write = stamp.event();
    const Instruction& writer = program.code[stamp.instruction()];
    const bool needs_fence = cluster.races().needs_fence(stamp);
    for (Warp& warp : request.warps) {
      const SharedSite site = {warp, request.instruction, request.lane, Use::reads, request.region, offset};
      const int thread = warp.thread_id(request.lane);
      if (write.time == Stamp::kInFlight || !order.is_before(write, thread))
        throw site.race_with(Race{.earlier = stamp, .earlier_wrote = true});
      if (!needs_fence || order.is_fenced(write, thread)) continue;
      throw race_at(site, fmt::format(" through the asynchronous proxy, after {} wrote it at {}. No fence.proxy.async "
                                      "lies between them",
                                      other_thread(site, write.thread), program.place_of(writer)));
    }
  }
}

}  // namespace

KernelFault SharedSite::race_with(const Race& race) const {
  const Program& program = warp.block().program();
  const std::string other = other_thread(*this, race.earlier.thread());
  const std::string place = program.place_of(program.code[race.earlier.instruction()]);
  if (race.earlier.time() == Stamp::kInFlight)
    return race_at(
        *this, fmt::format(" in a race with the cp.async of {} at {}, which has not been waited for", other, place));
  return race_at(*this, fmt::format(" in a race with {}, which {} it at {}. No {} lies between them", other,
                                    race.earlier_wrote ? "wrote" : "read", place,
                                    race.earlier.warp() == warp.id() ? "__syncwarp() or barrier" : "barrier"));
}

KernelFault SharedSite::race_with(const AsyncOperation& operation) const {
  const bool is_wgmma = operation.instruction->on_warpgroup != nullptr;
  return race_at(*this,
                 fmt::format(" in a race with the {} of {} at {}, which may still {} it. No wait for that {} comes "
                             "before this",
                             is_wgmma ? "wgmma" : "asynchronous copy", other_thread(*this, operation.thread),
                             warp.block().program().place_of(*operation.instruction),
                             operation.use == Use::reads ? "read" : "write", is_wgmma ? "wgmma" : "copy"));
}

void SharedSite::overtake(const Race& race) const {
  if (race.earlier_wrote) throw race_with(race);
  Hindsight& hindsight = warp.cluster().hindsight();
  Hindsight::SuspectLoad& load =
      hindsight.shared_loads[{warp.cluster().index(), race.earlier.bits, (region.shared_offset + offset) / kChunk}];
  if ((race.bytes & ~load.bytes) == 0) return;
  if (!hindsight.takes_suspects) throw race_with(race);
  if (load.bytes == 0) load.race_message = race_with(race).what();
  load.bytes |= race.bytes;
  hindsight.count_suspect();
}

void note_async_access(const AsyncRequest& request) {
  Warp& issuer = request.warps[0];
  Cluster& cluster = issuer.cluster();
  AsyncAccesses& async = cluster.async();
  if (!async.is_active() || request.instruction.waives(FaultKind::race)) return;
  const uint32_t start = request.region.shared_offset;
  const auto site = [&](Warp& warp, uint32_t offset) {
    return SharedSite{warp, request.instruction, request.lane, request.use, request.region, offset};
  };
  const bool writes = request.use != Use::reads;
  // Under a swizzle, neighbouring chunks alternate between a few histories, so those already checked are cached.
  std::array<uint32_t, 64> checked = {};
  for (const uint32_t offset : request.offsets) {
    const uint32_t history = async.history_of(start + offset);
    if (std::exchange(checked[history % checked.size()], history) != history) {
      for (Warp& warp : request.warps) {
        const AsyncOperation* other =
            async.conflict(start + offset, request.size, request.use, warp.thread_id(request.lane));
        if (other != nullptr) throw site(warp, offset).race_with(*other);
      }
    }
    if (writes) {
      for (const Race& race : cluster.races().overwrite(start + offset, request.size, issuer.thread_id(request.lane)))
        site(issuer, offset).overtake(race);
    } else if (!cluster.races().is_settled(start + offset)) {
      check_writes_of_threads(request, offset);
    }
  }
  async.add({&request.instruction, issuer.thread_id(request.lane), request.completion, request.use,
             bytes_in_chunk(start + request.offsets[0], request.size)},
            start, request.offsets);
}

}  // namespace ulpscope::ptx
