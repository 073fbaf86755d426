#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/tensor.h"

namespace ulpscope {

// As many as tell any two f64 values apart.
inline constexpr int kMaxPrintedDigits = 17;

struct Checksum;

struct NamedTensor {
  std::string name;
  Tensor tensor;
  // The file had no header and the user gave no description. `tensor` is then its bytes, as u8, and stays so until a
  // partner lends it a shape.
  bool headerless = false;
  // For values that were read from text: how many significant digits were printed. That is one more rounding.
  int printed_digits = 0;
  // For a headerless file whose format is known, from `FILE:f16` or an extension such as .f16. It lacks only a shape.
  std::optional<Format> stated_format;
  // With `printed_digits`: the unit of the finest last digit, such as 1e-4 for %.4f. Printing moved a value by at most
  // half of this or half a unit of its last significant digit, whichever is larger.
  double printed_step = 0;
  // Whoever writes a file may list the extents last axis first, as ggml does. An array or a model has no such choice.
  bool is_from_file = false;
  // It is what a kernel returned, and no dump of that. Its shape must be the reference's, and its type no coarser than
  // the stated precision.
  bool is_kernel_result = false;
  // It was saved as a bare number or a Python list, such as a loss or an epoch. It is compared like any tensor, but it
  // is neither a weight nor the one tensor that its file stands for.
  bool is_plain_number = false;
  // If it was joined from the passes of a decoder: how many tokens they had.
  int64_t joined_tokens = 0;
  // What its archive says about the stored bytes, until load_source has verified that.
  std::shared_ptr<const Checksum> checksum;
};

// A part of a source that did not become a tensor.
struct Skipped {
  std::string name;
  // Why numbers were not read. They count as unpaired. Empty for a label.
  std::string reason;
  // What a label, such as a string or None, says. It counts as unpaired if the other side's says something else.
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

  // The first entry of that name, or null.
  const NamedTensor* find(std::string_view name) const {
    for (const NamedTensor& entry : entries) {
      if (entry.name == name) return &entry;
    }
    return nullptr;
  }

  // The only entry, or the only one beside plain numbers. Null if there are several.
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

  // The entry that is meant for something of that name: the one so named, or else the lone tensor. Null if neither.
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
