// Streams and events. All work is done by the time that its call returns, so there is nothing to wait for. Arguments
// that are not named here are ignored.

#include <atomic>
#include <chrono>

#include "cudart/runtime.h"

namespace ulpscope::cudart {

struct TimedEvent {
  std::chrono::steady_clock::time_point recorded;
};

ULPSCOPE_EXPORT Status cudaStreamCreate(uintptr_t* stream) {
  // The lowest values stand for the default streams.
  static std::atomic<uintptr_t> next = 16;
  return answer(stream, next++);
}
ULPSCOPE_ALIAS(cudaStreamCreate, WithFlags);
ULPSCOPE_ALIAS(cudaStreamCreate, WithPriority);

ULPSCOPE_EXPORT Status cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  for (int* priority : {least, greatest}) {
    if (priority != nullptr) *priority = 0;
  }
  return kSuccess;
}

ULPSCOPE_EXPORT Status cudaStreamIsCapturing(Handle /*stream*/, int* is_capturing) { return answer(is_capturing, 0); }
ULPSCOPE_ALIAS(cudaStreamIsCapturing, _ptsz);

ULPSCOPE_EXPORT Status cudaLaunchHostFunc(Handle /*stream*/, void (*function)(void*), void* data) {
  function(data);
  return kSuccess;
}
ULPSCOPE_ALIAS(cudaLaunchHostFunc, _ptsz);

ULPSCOPE_EXPORT Status cudaStreamAddCallback(Handle stream, void (*function)(Handle, Status, void*), void* data) {
  function(stream, kSuccess, data);
  return kSuccess;
}
ULPSCOPE_ALIAS(cudaStreamAddCallback, _ptsz);

ULPSCOPE_EXPORT Status cudaEventCreate(TimedEvent** event) { return answer(event, new TimedEvent); }
ULPSCOPE_ALIAS(cudaEventCreate, WithFlags);

ULPSCOPE_EXPORT Status cudaEventDestroy(TimedEvent* event) {
  delete event;
  return kSuccess;
}

ULPSCOPE_EXPORT Status cudaEventRecord(TimedEvent* event) {
  return answer(event, TimedEvent{std::chrono::steady_clock::now()});
}
ULPSCOPE_ALIAS(cudaEventRecord, _ptsz);
ULPSCOPE_ALIAS(cudaEventRecord, WithFlags);
ULPSCOPE_ALIAS(cudaEventRecord, WithFlags_ptsz);

// The time is that which the interpreter took, and says nothing about a GPU.
ULPSCOPE_EXPORT Status cudaEventElapsedTime(float* milliseconds, const TimedEvent* start, const TimedEvent* end) {
  if (start == nullptr || end == nullptr) return last_error() = kInvalidValue;
  return answer(milliseconds, std::chrono::duration<float, std::milli>(end->recorded - start->recorded).count());
}
ULPSCOPE_ALIAS(cudaEventElapsedTime, _v2);

ULPSCOPE_EXPORT Status cudaDeviceSynchronize() { return kSuccess; }
ULPSCOPE_EXPORT Status cudaEventQuery() { return kSuccess; }
ULPSCOPE_EXPORT Status cudaEventSynchronize() { return kSuccess; }
ULPSCOPE_EXPORT Status cudaStreamDestroy() { return kSuccess; }
ULPSCOPE_EXPORT Status cudaStreamQuery() { return kSuccess; }
ULPSCOPE_ALIAS(cudaStreamQuery, _ptsz);
ULPSCOPE_EXPORT Status cudaStreamSynchronize() { return kSuccess; }
ULPSCOPE_ALIAS(cudaStreamSynchronize, _ptsz);
ULPSCOPE_EXPORT Status cudaStreamWaitEvent() { return kSuccess; }
ULPSCOPE_ALIAS(cudaStreamWaitEvent, _ptsz);
ULPSCOPE_EXPORT Status cudaStreamSetAttribute() { return kSuccess; }
ULPSCOPE_ALIAS(cudaStreamSetAttribute, _ptsz);
ULPSCOPE_EXPORT Status cudaProfilerStart() { return kSuccess; }
ULPSCOPE_EXPORT Status cudaProfilerStop() { return kSuccess; }

}  // namespace ulpscope::cudart
