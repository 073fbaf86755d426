/* Writes the tensors of a ggml program for `ulpscope check`, through dump.h. It is an evaluation callback, in C99 and
 * C++11. Copy both headers into your project; they are under the MIT licence.
 *
 *     context_params.cb_eval = ulpscope_ggml_dump;
 *     context_params.cb_eval_user_data = (void*)ULPSCOPE_LLAMA_STAGES;
 *
 * Without llama.cpp, pass the callback and its data to ggml_backend_sched_set_eval_callback. Nothing is written, and no
 * graph is split, unless the variable ULPSCOPE_DUMP names a file.
 */
#ifndef ULPSCOPE_GGML_H
#define ULPSCOPE_GGML_H

/* NOLINTBEGIN(modernize-*): this is C as well. */

/* These need angle brackets, since "ggml.h" in quotes would name this file. */
#include <ggml-backend.h>
#include <ggml.h>
#include <stdbool.h>

#include "dump.h"

/* The tensors of llama.cpp that are results of modules in `transformers`. */
#define ULPSCOPE_LLAMA_STAGES "embd,inp_embd,attn_norm,attn_out,ffn_norm,ffn_out,l_out,result_norm,result_output"

/* `names` lists the tensors to write, with commas between them. "l_out" stands for "l_out-0", "l_out-1" and so on. If
 * it is null, every tensor that the program has named is written, except views and quantised tensors. A tensor that
 * cannot be written gets a line on standard error, and the program goes on. */
static inline bool ulpscope_ggml_dump(struct ggml_tensor* tensor, bool ask, void* names);

/* ---- The rest is not part of the interface. ---- */

static inline bool ulpscope_detail_ggml_format(enum ggml_type type, ulpscope_format* format) {
  static const struct {
    enum ggml_type type;
    ulpscope_format format;
  } formats[] = {{GGML_TYPE_F32, ULPSCOPE_F32}, {GGML_TYPE_F16, ULPSCOPE_F16}, {GGML_TYPE_BF16, ULPSCOPE_BF16},
                 {GGML_TYPE_F64, ULPSCOPE_F64}, {GGML_TYPE_I8, ULPSCOPE_I8},   {GGML_TYPE_I16, ULPSCOPE_I16},
                 {GGML_TYPE_I32, ULPSCOPE_I32}, {GGML_TYPE_I64, ULPSCOPE_I64}};
  size_t i;
  for (i = 0; i < sizeof formats / sizeof formats[0]; ++i) {
    *format = formats[i].format;
    if (formats[i].type == type) return true;
  }
  return false;
}

static inline bool ulpscope_detail_ggml_wants(const struct ggml_tensor* tensor, const char* names) {
  const char* const name = ggml_get_name(tensor);
  ulpscope_format format;
  /* ggml calls an unnamed tensor "node_7", or names it after its source, as in "Qcur-0 (view)". */
  if (names == NULL) {
    return name[0] != '\0' && strncmp(name, "node_", 5) != 0 && strstr(name, " (") == NULL &&
           ulpscope_detail_ggml_format(tensor->type, &format);
  }
  while (names[0] != '\0') {
    const size_t length = strcspn(names, ",");
    if (strncmp(name, names, length) == 0) {
      const char* const rest = name + length;
      if (rest[0] == '\0' || (rest[0] == '-' && rest[1 + strspn(rest + 1, "0123456789")] == '\0')) return true;
    }
    names += length + (names[length] == ',' ? 1 : 0);
  }
  return false;
}

/* Copies the elements from any device into a new buffer, in row-major order. Returns null if there is no memory. */
static inline char* ulpscope_detail_ggml_elements(const struct ggml_tensor* tensor) {
  const size_t width = ggml_type_size(tensor->type);
  const int64_t count = ggml_nelements(tensor);
  char* const stored = (char*)malloc(ggml_nbytes(tensor) + 1);
  char* ordered;
  int64_t i;
  if (stored == NULL || count == 0) return stored;
  if (tensor->buffer != NULL) {
    ggml_backend_tensor_get(tensor, stored, 0, ggml_nbytes(tensor));
  } else {
    memcpy(stored, tensor->data, ggml_nbytes(tensor));
  }
  if (ggml_is_contiguous(tensor)) return stored;
  ordered = (char*)malloc((size_t)count * width);
  for (i = 0; ordered != NULL && i < count; ++i) {
    int64_t rest = i;
    size_t offset = 0;
    int axis;
    for (axis = 0; axis < GGML_MAX_DIMS; rest /= tensor->ne[axis++])
      offset += (size_t)(rest % tensor->ne[axis]) * tensor->nb[axis];
    memcpy(ordered + (size_t)i * width, stored + offset, width);
  }
  free(stored);
  return ordered;
}

static inline bool ulpscope_ggml_dump(struct ggml_tensor* tensor, bool ask, void* names) {
  const int rank = ggml_n_dims(tensor);
  int64_t shape[GGML_MAX_DIMS];
  ulpscope_format format;
  char* elements;
  int axis;
  if (!ulpscope_dump_enabled() || !ulpscope_detail_ggml_wants(tensor, (const char*)names)) return !ask;
  if (ask) return true;
  if (!ulpscope_detail_ggml_format(tensor->type, &format)) {
    ulpscope_detail_fail(ggml_get_name(tensor), "it is quantised");
    return true;
  }
  /* ggml lists the extents from the innermost. */
  for (axis = 0; axis < rank; ++axis) shape[axis] = tensor->ne[rank - 1 - axis];
  elements = ulpscope_detail_ggml_elements(tensor);
  if (elements == NULL) {
    ulpscope_detail_fail(ggml_get_name(tensor), "there is no memory for a copy of it");
  } else {
    ulpscope_dump(ggml_get_name(tensor), format, elements, rank, shape);
  }
  free(elements);
  return true;
}

/* NOLINTEND(modernize-*) */

#endif /* ULPSCOPE_GGML_H */
