#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/tensor.h"

namespace ulpscope {

// This many significant digits tell any two f64 values apart.
inline constexpr int kMaxPrintedDigits = 17;

struct Checksum;

struct NamedTensor {
  std::string name;
  Tensor tensor;
  // Whether the file had no header and the user gave no description. `tensor` then holds the file's bytes, as u8, until
  // the tensor that it is paired with supplies a shape.
  bool headerless = false;
  // The number of significant digits that were printed, if the values were read from text. Printing is one more
  // rounding.
  int printed_digits = 0;
  // The format of a headerless file, if `FILE:f16` or an extension such as .f16 states it. Only the shape is then
  // unknown.
  std::optional<Format> stated_format;
  // For values that were read from text, this is the unit of the finest last digit, such as 1e-4 for %.4f. Printing
  // moved a value by at most half of this or half a unit of its last significant digit, whichever is larger.
  double printed_step = 0;
  // Whether the tensor was read from a file. A file may list the extents last axis first, as ggml does, but an array or
  // a model never does.
  bool is_from_file = false;
  // Whether a kernel returned the tensor directly, with no dump in between. Its shape must then be the reference's, and
  // its type no coarser than the stated precision.
  bool is_kernel_result = false;
  // Whether the value was saved as a bare number or a Python list, such as a loss or an epoch. It is compared like any
  // tensor, but it is never taken for a weight or for the lone tensor of its file.
  bool is_plain_number = false;
  // The total number of tokens, if the tensor was joined from the passes of a decoder.
  int64_t joined_tokens = 0;
  // The checksum that the tensor's archive gives for the stored bytes. It is kept until load_source has verified it.
  std::shared_ptr<const Checksum> checksum;
};

// A part of a source that did not become a tensor.
struct Skipped {
  std::string name;
  // Why the part's numbers were not read. Such a part counts as unpaired. The reason is empty for a label.
  std::string reason;
  // The contents of a label, such as a string or None. A label counts as unpaired if the other side's label differs.
  std::string text;

  bool is_label() const { return reason.empty(); }
};

// Named tensors from one run. Names may repeat.
struct Trace {
  std::vector<NamedTensor> entries;
  // Whether `entries` is in the order of execution, rather than sorted or arbitrary.
  bool ordered = false;
  // The files that were read.
  std::vector<std::string> files;
  // Whatever was guessed or skipped while reading, for the report.
  std::vector<std::string> notes;
  std::vector<Skipped> skipped;
  // The texts and the 32-bit numbers that a GGUF file gives under its keys.
  std::map<std::string, std::string> metadata;
  // Whether the entries are all that one file holds, so that writing them over it loses nothing.
  bool is_whole_file = false;

  // Returns the first entry with the given name, or null.
  const NamedTensor* find(std::string_view name) const {
    for (const NamedTensor& entry : entries) {
      if (entry.name == name) return &entry;
    }
    return nullptr;
  }

  // Returns the only entry, or the only one that is not a plain number. Returns null if there is no such single entry.
  const NamedTensor* lone_tensor() const {
    if (entries.size() == 1) return entries.data();
    const NamedTensor* lone = nullptr;
    for (const NamedTensor& entry : entries) {
      if (entry.is_plain_number) continue;
      if (lone != nullptr) return nullptr;
      lone = &entry;
    }
    return lone;
  }

  // Returns the entry with the given name, or else the lone tensor, or else null.
  const NamedTensor* meant_for(std::string_view name) const {
    const NamedTensor* named = find(name);
    return named != nullptr ? named : lone_tensor();
  }
};

// The number of elements in all entries.
inline int64_t total_size(const Trace& trace) {
  int64_t count = 0;
  for (const NamedTensor& entry : trace.entries) count += entry.tensor.size();
  return count;
}

}  // namespace ulpscope
