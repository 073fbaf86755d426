/* Writes a port's tensors for `ulpscope check` and `ulpscope diff`. One header for C99, C++11 and CUDA on POSIX
 * systems, with nothing to link. Copy it into your project; it is under the MIT licence.
 *
 *     ULPSCOPE_DUMP("layers.0.mlp", ULPSCOPE_F16, y, tokens, width);
 *
 *     $ ULPSCOPE_DUMP=port.ulpdump ./port
 *
 * Without that variable a call does nothing. With it, the first call replaces the file, and each call appends one
 * tensor and hands it to the system, so a crash loses no earlier stage. Any thread, source file and shared
 * library may call.
 */
#ifndef ULPSCOPE_DUMP_H
#define ULPSCOPE_DUMP_H

/* NOLINTBEGIN(modernize-*): this is C as well. */

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#if defined(__CUDACC__) || defined(CUDART_VERSION)
#include <cuda_runtime_api.h>
#define ULPSCOPE_DETAIL_HAS_CUDA
#endif

/* The type of the elements in memory. tf32 is held in a float. A format of fewer than 8 bits takes one byte for each
 * element, in the low bits. */
typedef enum ulpscope_format {
  /* clang-format off */
  ULPSCOPE_F64, ULPSCOPE_F32, ULPSCOPE_TF32, ULPSCOPE_F16, ULPSCOPE_BF16,
  ULPSCOPE_E4M3, ULPSCOPE_E5M2, ULPSCOPE_E4M3FNUZ, ULPSCOPE_E5M2FNUZ,
  ULPSCOPE_E2M1, ULPSCOPE_E2M3, ULPSCOPE_E3M2, ULPSCOPE_E8M0,
  ULPSCOPE_I64, ULPSCOPE_I32, ULPSCOPE_I16, ULPSCOPE_I8, ULPSCOPE_I4, ULPSCOPE_I2,
  ULPSCOPE_U64, ULPSCOPE_U32, ULPSCOPE_U16, ULPSCOPE_U8, ULPSCOPE_U4, ULPSCOPE_U2,
  ULPSCOPE_BOOL
  /* clang-format on */
} ulpscope_format;

/* Returns whether calls write anything, so that a port can skip the work of collecting a tensor. */
static inline int ulpscope_dump_enabled(void);

/* Writes a row-major tensor. Names may repeat, and a scalar has rank 0. Where the CUDA runtime's header is in use,
 * `data` may be on a device, which is then waited for. Returns 0, or else -1 after a line on standard error. */
static inline int ulpscope_dump(const char* name, ulpscope_format format, const void* data, int rank,
                                const int64_t* shape);

/* Calls ulpscope_dump with the extents as separate arguments, which may have any integer type. */
#ifdef __cplusplus
#define ULPSCOPE_DUMP(name, format, data, ...) ulpscope_detail_dump_extents(name, format, data, __VA_ARGS__)
#else
#define ULPSCOPE_DUMP(name, format, data, ...)                                                       \
  ulpscope_dump(name, format, data, (int)(sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), \
                (const int64_t[]){__VA_ARGS__})
#endif

/* ---- The rest is not part of the interface. ---- */

#ifdef __cplusplus
extern "C" {
#endif

enum { ULPSCOPE_DETAIL_MAX_RANK = 32, ULPSCOPE_DETAIL_MAX_TEXT = 4096, ULPSCOPE_DETAIL_ALIGNMENT = 8 };

struct ulpscope_detail_state {
  pthread_mutex_t lock;
  int file;   /* The descriptor, or -1. It stays open to tell other copies of this state that the file is in use. */
  int failed; /* A failed write ends the dump, since nothing after half a tensor could be read. */
  char path[ULPSCOPE_DETAIL_MAX_TEXT];
};

/* The symbol is weak, so that the linker keeps one definition in a program. Each shared library may still have its own
 * copy of the state, and gets a new one when it is loaded again. So the copies coordinate through the file alone: each
 * appends, and locks the file while it does. */
extern struct ulpscope_detail_state ulpscope_detail_state_1;
__attribute__((weak, visibility("default"))) struct ulpscope_detail_state ulpscope_detail_state_1 = {
    PTHREAD_MUTEX_INITIALIZER, -1, 0, {0}};

#ifdef __cplusplus
}
#endif

/* The start of a tensor's record. Its extents, name and elements follow, each padded to the alignment. */
struct ulpscope_detail_header {
  char format[12];
  uint16_t rank;
  uint16_t name_length;
};

struct ulpscope_detail_format {
  const char* name;
  size_t bytes;
};

static inline const struct ulpscope_detail_format* ulpscope_detail_describe(ulpscope_format format) {
  static const struct ulpscope_detail_format formats[] = {
      {"f64", 8},      {"f32", 4},      {"tf32", 4}, {"f16", 2},  {"bf16", 2}, {"e4m3", 1}, {"e5m2", 1},
      {"e4m3fnuz", 1}, {"e5m2fnuz", 1}, {"e2m1", 1}, {"e2m3", 1}, {"e3m2", 1}, {"e8m0", 1}, {"i64", 8},
      {"i32", 4},      {"i16", 2},      {"i8", 1},   {"i4", 1},   {"i2", 1},   {"u64", 8},  {"u32", 4},
      {"u16", 2},      {"u8", 1},       {"u4", 1},   {"u2", 1},   {"bool", 1}};
  return (size_t)format < sizeof formats / sizeof formats[0] ? &formats[format] : NULL;
}

static inline int ulpscope_detail_fail(const char* subject, const char* reason) {
  fprintf(stderr, "ulpscope: cannot dump \"%s\": %s\n", subject, reason);
  return -1;
}

static inline int ulpscope_detail_write_all(int file, const char* data, size_t size) {
  const size_t most = (size_t)1 << 30; /* macOS refuses 2 GiB at once. */
  while (size > 0) {
    const ssize_t written = write(file, data, size < most ? size : most);
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return 0;
    data += written;
    size -= (size_t)written;
  }
  return 1;
}

static inline int ulpscope_detail_write(int file, const void* data, size_t size) {
  static const char zeros[ULPSCOPE_DETAIL_ALIGNMENT] = {0};
  return ulpscope_detail_write_all(file, (const char*)data, size) &&
         ulpscope_detail_write_all(file, zeros, (0 - size) % ULPSCOPE_DETAIL_ALIGNMENT);
}

static inline void ulpscope_detail_give_up(struct ulpscope_detail_state* state) {
  fprintf(stderr, "ulpscope: cannot write to %s: %s. Nothing more is dumped there.\n", state->path, strerror(errno));
  state->failed = 1;
}

/* Errors are ignored, so that a dump also works on a file system that has no locks. */
static inline void ulpscope_detail_lock(int file, int operation) {
  while (flock(file, operation) != 0 && errno == EINTR) {
  }
}

/* Returns whether this process already dumps to the file through another descriptor. Such a descriptor appends, and
 * closes on exec, so a new process inherits none. The search is bounded because the system's limit on descriptors may
 * be a billion. */
static inline int ulpscope_detail_is_in_use(int file, const struct stat* own) {
  const long limit = sysconf(_SC_OPEN_MAX);
  struct stat found;
  int other;
  for (other = 0; other - file < 65536 && (limit < 0 || other < limit); ++other) {
    if (fcntl(other, F_GETFD) == FD_CLOEXEC && (fcntl(other, F_GETFL) & O_APPEND) != 0 && fstat(other, &found) == 0 &&
        found.st_dev == own->st_dev && found.st_ino == own->st_ino) {
      return 1;
    }
  }
  return 0;
}

/* Empties the file and writes its signature, unless this process is already dumping to it. Returns 0 on failure. */
static inline int ulpscope_detail_start(int file, const char* path) {
  struct stat own;
  if (fstat(file, &own) != 0) return 0;
  if ((own.st_size > 0 || !S_ISREG(own.st_mode)) && ulpscope_detail_is_in_use(file, &own)) return 1;
  if (own.st_size > 0) {
    const int emptied = open(path, O_WRONLY | O_TRUNC); /* Strict C99 does not declare ftruncate. */
    if (emptied < 0) return 0;
    close(emptied);
  }
  return ulpscope_detail_write(file, "\211ULPDMP\001", 8);
}

/* Opens the dump. If the path names a folder, the dump is a file inside it. A path that ends in a slash is created as a
 * folder. */
static inline void ulpscope_detail_open(struct ulpscope_detail_state* state, const char* path) {
  char inside[ULPSCOPE_DETAIL_MAX_TEXT + 16];
  struct stat found;
  if (state->file >= 0) close(state->file);
  memcpy(state->path, path, strlen(path) + 1);
  snprintf(inside, sizeof inside, "%s/port.ulpdump", state->path);
  if (path[strlen(path) - 1] == '/') (void)mkdir(path, 0777);
  if (stat(path, &found) == 0 && S_ISDIR(found.st_mode)) path = inside;
  state->failed = 0;
  state->file = open(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
  if (state->file < 0) {
    ulpscope_detail_give_up(state);
    return;
  }
  ulpscope_detail_lock(state->file, LOCK_EX);
  if (!ulpscope_detail_start(state->file, path)) ulpscope_detail_give_up(state);
  /* This flag marks the file as in use. It is set only after the signature is written, or two libraries that start at
   * once could each leave the signature to the other. */
  (void)fcntl(state->file, F_SETFD, FD_CLOEXEC);
  ulpscope_detail_lock(state->file, LOCK_UN);
}

static inline int ulpscope_detail_was_deleted(int file) {
  struct stat found;
  return file >= 0 && fstat(file, &found) == 0 && S_ISREG(found.st_mode) && found.st_nlink == 0;
}

static inline int ulpscope_detail_append(const char* path, const struct ulpscope_detail_header* header,
                                         const int64_t* shape, const char* name, const void* data, size_t size) {
  struct ulpscope_detail_state* const state = &ulpscope_detail_state_1;
  int status;
  pthread_mutex_lock(&state->lock);
  if (strcmp(state->path, path) != 0 || ulpscope_detail_was_deleted(state->file)) ulpscope_detail_open(state, path);
  if (!state->failed) {
    ulpscope_detail_lock(state->file, LOCK_EX);
    if (!(ulpscope_detail_write(state->file, header, sizeof *header) &&
          ulpscope_detail_write(state->file, shape, header->rank * sizeof *shape) &&
          ulpscope_detail_write(state->file, name, header->name_length) &&
          ulpscope_detail_write(state->file, data, size))) {
      ulpscope_detail_give_up(state);
    }
    ulpscope_detail_lock(state->file, LOCK_UN);
  }
  status = state->failed ? -1 : 0;
  pthread_mutex_unlock(&state->lock);
  return status;
}

/* Copies device memory to a new host buffer in `*copy`, or leaves that null if the host can read `data` directly.
 * Returns null on success, and otherwise the reason for the failure. */
static inline const char* ulpscope_detail_fetch(const void* data, size_t size, void** copy) {
#ifdef ULPSCOPE_DETAIL_HAS_CUDA
  struct cudaPointerAttributes attributes;
  int current = 0;
  cudaError_t status = cudaPointerGetAttributes(&attributes, data);
  if (status == cudaErrorNoDevice || status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary) {
    (void)cudaGetLastError();
    return NULL;
  }
  if (status == cudaSuccess && attributes.type == cudaMemoryTypeUnregistered) return NULL;
  /* Work on any stream of the device may still be writing, to pinned and managed memory too. */
  if (status == cudaSuccess) status = cudaGetDevice(&current);
  if (status == cudaSuccess) status = cudaSetDevice(attributes.device);
  if (status != cudaSuccess) return cudaGetErrorString(status);
  status = cudaDeviceSynchronize();
  *copy = malloc(size);
  if (status == cudaSuccess && *copy != NULL) status = cudaMemcpy(*copy, data, size, cudaMemcpyDefault);
  (void)cudaSetDevice(current);
  if (status != cudaSuccess) return cudaGetErrorString(status);
  return *copy == NULL ? "there is no memory for a copy on the host" : NULL;
#else
  (void)data;
  (void)size;
  (void)copy;
  return NULL;
#endif
}

static inline const char* ulpscope_detail_path(void) {
  const char* const path = getenv("ULPSCOPE_DUMP");
  return path != NULL && path[0] != '\0' ? path : NULL;
}

static inline int ulpscope_dump_enabled(void) { return ulpscope_detail_path() != NULL; }

static inline int ulpscope_dump(const char* name, ulpscope_format format, const void* data, int rank,
                                const int64_t* shape) {
  const char* const path = ulpscope_detail_path();
  const struct ulpscope_detail_format* const type = ulpscope_detail_describe(format);
  struct ulpscope_detail_header header = {{0}, 0, 0};
  const char* failure = NULL;
  void* copy = NULL;
  size_t size;
  int status;
  int axis;
  if (path == NULL) return 0;
  if (name == NULL || name[0] == '\0') return ulpscope_detail_fail("", "a tensor needs a name");
  if (strlen(name) >= ULPSCOPE_DETAIL_MAX_TEXT || strlen(path) >= ULPSCOPE_DETAIL_MAX_TEXT) {
    return ulpscope_detail_fail(name, "its name or the path is longer than 4095 bytes");
  }
  if (type == NULL) return ulpscope_detail_fail(name, "the format is not one of ulpscope_format");
  if (rank < 0 || rank > ULPSCOPE_DETAIL_MAX_RANK || (rank > 0 && shape == NULL)) {
    return ulpscope_detail_fail(name, "a shape has 0 to 32 extents");
  }
  size = type->bytes;
  for (axis = 0; axis < rank; ++axis) {
    if (shape[axis] < 0 || __builtin_mul_overflow(size, (uint64_t)shape[axis], &size)) {
      return ulpscope_detail_fail(name, "an extent is negative, or far too large");
    }
  }
  if (data == NULL && size > 0) return ulpscope_detail_fail(name, "the pointer to its elements is null");

  memcpy(header.format, type->name, strlen(type->name) + 1);
  header.rank = (uint16_t)rank;
  header.name_length = (uint16_t)strlen(name);
  if (size > 0) failure = ulpscope_detail_fetch(data, size, &copy);
  status = failure != NULL ? ulpscope_detail_fail(name, failure)
                           : ulpscope_detail_append(path, &header, shape, name, copy != NULL ? copy : data, size);
  free(copy);
  return status;
}

#ifdef __cplusplus
extern "C++" {
template <typename... Extents>
static inline int ulpscope_detail_dump_extents(const char* name, ulpscope_format format, const void* data,
                                               Extents... extents) {
  const int64_t shape[] = {static_cast<int64_t>(extents)...};
  return ulpscope_dump(name, format, data, static_cast<int>(sizeof...(extents)), shape);
}
}
#endif

/* NOLINTEND(modernize-*) */

#endif /* ULPSCOPE_DUMP_H */
