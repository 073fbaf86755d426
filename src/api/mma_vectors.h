#pragma once

// `mma dot` and `mma identify`: files with one dot product in each row. docs/matrix-units.md gives their layout.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "numeric/mma/units.h"
#include "tensor/trace.h"

namespace ulpscope {

struct VectorsRequest {
  std::string source;
  // The operands' formats, as "F" or "F,F". If this is empty, they are the formats that `a` and `b` are stored in.
  std::string formats;
  std::optional<Format> result;
};

struct DotResult {
  Mma mma;
  // This holds the tensor `d`, as bit patterns.
  Trace trace;
  // Where the file has results of its own: how many of them were reproduced.
  std::optional<int64_t> matches;
};

DotResult dot_vectors(const VectorsRequest& request, const MatrixUnit& unit);

struct Identification {
  struct UnitScore {
    const MatrixUnit* unit;
    int64_t matches;
  };

  MmaFormats formats;
  int64_t rows = 0;
  // Every unit that has the formats, the best first.
  std::vector<UnitScore> ranking;
  std::vector<std::string> notes;
};

// `results` is a SOURCE, or empty if the vectors' own file has them.
Identification identify_unit(const VectorsRequest& request, const std::string& results);

struct ProbeFile {
  MmaFormats formats;
  // This holds the tensors `a`, `b` and `c`.
  Trace trace;
  // Units that the probes cannot tell apart share a group.
  std::vector<std::vector<const MatrixUnit*>> groups;
};

ProbeFile make_probes(std::string_view operands, std::optional<Format> result);

}  // namespace ulpscope
