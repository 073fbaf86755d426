#pragma once

// A launch file as plain data, with every size worked out. docs/launch.md defines the file.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "launch/textures.h"
#include "launch/webgpu_limits.h"
#include "numeric/format.h"
#include "numeric/mma/units.h"
#include "ptx/program/waiver.h"
#include "tensor/model.h"
#include "tensor/shape.h"

namespace ulpscope {

enum class BufferRole : uint8_t { input, output, stage, scratch };

struct LaunchBuffer {
  std::string name;
  BufferRole role = BufferRole::scratch;
  Format format = Format::f32;
  Shape shape;
  // The shape as the file declares it, in which an extent that depends on the inputs is free.
  std::vector<Dimension> declared_shape;
  // At most one of these says what the buffer holds before the first pass: a file to load, a code to fill it with, or
  // the index of an input to copy.
  std::string file;
  std::optional<uint64_t> fill;
  std::optional<size_t> copy_of;
  // The format of the texels, or null unless the buffer is a texture. Each texel starts with the elements of the last
  // axis.
  const TextureFormat* texture = nullptr;
  // Whether it takes the samples of an image file as colours.
  bool is_image = false;
  int line = 0;

  size_t size_in_bytes() const { return static_cast<size_t>(element_count(shape)) * bytes_of(format); }
  // Returns the channels of a texture or an image.
  int64_t channels() const { return shape.size() == 3 ? shape[2] : 1; }
};

inline size_t aligned_up(size_t offset, size_t alignment) { return (offset + alignment - 1) / alignment * alignment; }

struct TextureSampler {
  enum class Address : uint8_t { clamp_to_edge, repeat, mirror_repeat };

  bool is_linear = false;
  Address address = Address::clamp_to_edge;
};

// The value of a WGSL `override`.
struct Override {
  std::string name;
  double value = 0;
};

// A pointer or a number.
struct ArgumentField {
  // The offset in bytes from the start of the argument.
  size_t offset = 0;
  // A pointer's buffer, as an index into Launch::buffers. It is unset for a number.
  std::optional<size_t> buffer;
  // A pointer has the format u64.
  Format format = Format::u64;
  // A number's code, or how many bytes into its buffer a pointer points.
  uint64_t code = 0;
};

// One field, or a struct of several that is laid out as in C.
struct PassArgument {
  std::vector<ArgumentField> fields;
  size_t size = 0;
  size_t alignment = 1;
  // In WGSL, `name` is the shader's variable if the pass binds by names. An argument that is a sampler has no fields.
  std::string name;
  std::optional<TextureSampler> sampler;

  // Returns the bytes that a kernel receives, given the address of each of the launch's buffers.
  std::vector<std::byte> bytes(std::span<const uint64_t> addresses) const;
};

// A buffer under another name.
struct NamedBuffer {
  std::string name;
  size_t buffer = 0;
};

using Extents3 = std::array<uint32_t, 3>;

struct Pass {
  // The name of the pass is its entry, unless the file gives it another.
  std::string name;
  // A path that can be opened as it is.
  std::string source;
  std::string entry;
  Extents3 grid = {1, 1, 1};
  // The block may be unset for WGSL, where the shader states it.
  std::optional<Extents3> block;
  // Dynamic shared memory, in bytes.
  uint32_t shared_memory = 0;
  std::vector<PassArgument> arguments;
  // Stages that are what a buffer holds right after the pass.
  std::vector<NamedBuffer> snapshots;
  // The CUDA variables that a buffer is copied to right before the pass.
  std::vector<NamedBuffer> symbols;
  // The compiler flags for a .cu source.
  std::vector<std::string> nvcc_flags;
  std::vector<Override> overrides;
  // An input that the pass computes unless the user gives it.
  std::optional<size_t> default_of;
  int line = 0;
};

enum class KernelLanguage : uint8_t { ptx, wgsl };

struct Launch {
  std::string path;
  KernelLanguage language = KernelLanguage::ptx;
  std::vector<LaunchBuffer> buffers;
  std::vector<Pass> passes;
  // The matrix unit is null unless the file or a setting names one.
  const MatrixUnit* unit = nullptr;
  // How many instructions the warps of one block may execute. If it is unset, the interpreter's own limit holds.
  std::optional<int64_t> step_limit;
  std::vector<ptx::Waiver> waivers;
  // These are the limits of the WebGPU device that the user's host asks for.
  WebGpuLimits limits = kDefaultLimits;
  // The device to run on, or empty for the default of the kernels' language.
  std::string device;
  bool captures_mma = false;
};

}  // namespace ulpscope
