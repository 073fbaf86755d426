/* Stands in for libcuda.so.1. Device memory is host memory, and every kernel is y[i] = x[i] + 1 on 32-bit words, with a
 * thread for each. FAKE_STATUS is what the kernel ends with. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kInvalidValue = 1, kInvalidContext = 201, kInvalidPtx = 218, kErrorLog = 5 };

static _Thread_local int depth;

static int in_context(void) { return depth == 1 ? 0 : kInvalidContext; }

int cuInit(unsigned flags) { return 0; }
int cuGetErrorString(int status, const char** text) { return *text = "a fake error", 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char* name, int capacity, int device) { return snprintf(name, capacity, "a fake GPU"), 0; }
int cuCtxCreate_v2(void** context, unsigned flags, int device) { return *context = &depth, ++depth, 0; }
int cuCtxDestroy_v2(void* context) { return 0; }
int cuCtxPushCurrent_v2(void* context) { return ++depth, 0; }
int cuCtxPopCurrent_v2(void** context) { return --depth, 0; }
int cuCtxSynchronize(void) { return getenv("FAKE_STATUS") ? atoi(getenv("FAKE_STATUS")) : in_context(); }
int cuModuleGetFunction(void** function, void* module, const char* name) { return *function = module, in_context(); }
int cuFuncSetAttribute(void* function, int attribute, int value) { return in_context(); }
int cuMemAlloc_v2(void** address, size_t size) { return *address = malloc(size), in_context(); }
int cuMemsetD8_v2(void* address, unsigned char byte, size_t size) { return memset(address, byte, size), in_context(); }
int cuMemcpyHtoD_v2(void* to, const void* from, size_t size) { return memcpy(to, from, size), in_context(); }
int cuMemcpyDtoH_v2(void* to, const void* from, size_t size) { return memcpy(to, from, size), in_context(); }

int cuModuleLoadDataEx(void** module, const char* text, unsigned count, const int* options, void** values) {
  *module = &depth;
  if (!strstr(text, "nonsense")) return in_context();
  for (unsigned i = 0; i < count; ++i) {
    if (options[i] == kErrorLog) strcpy(values[i], "line 9: not an instruction\nassembly aborted");
  }
  return kInvalidPtx;
}

int cuFuncGetParamInfo(void* function, size_t index, size_t* offset, size_t* size) {
  *size = sizeof(void*);
  *offset = index * *size;
  return index < 2 ? 0 : kInvalidValue;
}

int cuLaunchKernel(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream, void** arguments,
                   void** extra) {
  const uint32_t* x = *(uint32_t**)arguments[0];
  uint32_t* y = *(uint32_t**)arguments[1];
  for (unsigned i = 0; i < grid_x * block_x; ++i) y[i] = x[i] + 1;
  return in_context();
}
