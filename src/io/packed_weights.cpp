#include "io/packed_weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <memory>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope {
namespace {

constexpr std::string_view kPackedEnding = ".qweight";

// Words hold codes from their lowest bits up. GPTQ packs the weights along the inputs, and AWQ along the outputs. Both
// pack the zero points along the outputs.
class PackedLayer : public Encoding {
 public:
  PackedLayer(const Tensor& codes, const Tensor& zeros, const Tensor& scales, const Tensor* groups) {
    const auto is_words = [](const Tensor& words) {
      return words.format() == Format::i32 && words.shape().size() == 2 && words.size() > 0;
    };
    require(is_words(codes) && is_words(zeros) && scales.shape().size() == 2 && scales.shape()[0] == zeros.shape()[0] &&
                scales.size() > 0,
            "qweight and qzeros must be i32 matrices, and scales must have a row for each row of qzeros.");
    outputs_ = scales.shape()[1];
    bits_ = static_cast<int>(std::min<int64_t>(32 * zeros.shape()[1] / outputs_, 32));
    is_awq_ = codes.shape()[1] != outputs_;
    const bool is_known = is_awq_ ? bits_ == 4 && codes.shape()[1] == zeros.shape()[1]
                                  : bits_ >= 2 && bits_ <= 8 && 32 * codes.shape()[0] % bits_ == 0;
    require(is_known && 32 * zeros.shape()[1] == bits_ * outputs_,
            "qweight {}, qzeros {} and scales {} are packed neither as GPTQ nor as AWQ packs them.",
            shape_text(codes.shape()), shape_text(zeros.shape()), shape_text(scales.shape()));
    inputs_ = is_awq_ ? codes.shape()[0] : 32 * codes.shape()[0] / bits_;
    const int64_t count = scales.shape()[0];
    groups_.resize(inputs_);
    for (int64_t i = 0; i < inputs_; ++i) groups_[i] = i / ((inputs_ + count - 1) / count);
    require(groups == nullptr || groups->size() == inputs_, "g_idx must have {} values.", inputs_);
    if (groups != nullptr) groups->read(0, groups_);
    require(std::ranges::min(groups_) >= 0 && std::ranges::max(groups_) < count,
            "g_idx names a group that is not there.");
    codes_ = codes.codes();
    zeros_ = zeros.codes();
    scales_ = scales;
    if (!is_awq_) zero_offset_ = likelier_zero_offset();
  }

  Shape shape() const { return {outputs_, inputs_}; }

  void read(int64_t first, int64_t count, std::byte* codes) const override {
    float scale = 0;
    for (int64_t i = first, place = -1; i < first + count; ++i, codes += sizeof(float)) {
      const int64_t output = i / inputs_;
      const int64_t own = groups_[i % inputs_] * outputs_ + output;
      if (std::exchange(place, own) != own) scales_.read(own, std::span(&scale, 1));
      const float value = scale * static_cast<float>(level(output, i % inputs_, zero_offset_));
      std::memcpy(codes, &value, sizeof value);
    }
  }

  std::string description() const override {
    return fmt::format("{}-bit {}", bits_, is_awq_ ? "AWQ" : zero_offset_ == 1 ? "GPTQ" : "GPTQ v2");
  }

 private:
  // The code at `index` among those in the words `first`, `first + stride` and so on. Three bits may span two words.
  int code_at(const Bytes& words, int64_t first, int64_t stride, int64_t index) const {
    constexpr std::array<int64_t, 8> kAwqPlaces = {0, 4, 1, 5, 2, 6, 3, 7};
    const int64_t bit = bits_ * (is_awq_ ? index / 8 * 8 + kAwqPlaces[index % 8] : index);
    const auto word = [&](int64_t number) -> uint64_t {
      return load_unaligned<uint32_t>(words.data() + 4 * (first + number * stride));
    };
    const uint64_t window = word(bit / 32) | (bit % 32 + bits_ > 32 ? word(bit / 32 + 1) << 32 : 0);
    return static_cast<int>(window >> bit % 32) & ((1 << bits_) - 1);
  }

  int level(int64_t output, int64_t input, int zero_offset) const {
    const int64_t row_words = outputs_ * bits_ / 32;
    const int zero = (code_at(zeros_, groups_[input] * row_words, 1, output) + zero_offset) % (1 << bits_);
    return (is_awq_ ? code_at(codes_, input * row_words, 1, output) : code_at(codes_, output, outputs_, input)) - zero;
  }

  // The first GPTQ format stores each zero point less one, and the second does not. Only a separate file says which it
  // is, but symmetric levels have their zero point in the middle, and weights have a mean of about zero.
  int likelier_zero_offset() const {
    const int first = code_at(zeros_, 0, 1, 0);
    bool is_symmetric = first == 1 << (bits_ - 1) || first + 1 == 1 << (bits_ - 1);
    for (int64_t i = 1; i < scales_.size() && is_symmetric; ++i) is_symmetric = code_at(zeros_, 0, 1, i) == first;
    if (is_symmetric) return (1 << (bits_ - 1)) - first;
    constexpr int64_t kSampledRows = 64;
    std::array<int64_t, 2> sums{};
    for (int64_t output = 0; output < outputs_; output += 1 + outputs_ / kSampledRows) {
      for (int64_t input = 0; input < inputs_; ++input) {
        for (const int offset : {0, 1}) sums[offset] += level(output, input, offset);
      }
    }
    return std::abs(sums[0]) < std::abs(sums[1]) ? 0 : 1;
  }

  Bytes codes_;
  Bytes zeros_;
  Tensor scales_;
  // The quantisation group of each input.
  std::vector<int64_t> groups_;
  int64_t inputs_ = 0;
  int64_t outputs_ = 0;
  int bits_ = 0;
  int zero_offset_ = 0;
  bool is_awq_ = false;
};

}  // namespace

bool has_packed_weights(const Trace& trace) {
  return std::ranges::any_of(trace.entries,
                             [](const NamedTensor& entry) { return entry.name.ends_with(kPackedEnding); });
}

void unpack_weights(Trace& trace) {
  std::unordered_map<std::string, Tensor> tensors;
  for (const NamedTensor& entry : trace.entries) tensors.emplace(entry.name, entry.tensor);
  std::set<std::string> used;
  for (NamedTensor& entry : trace.entries) {
    if (!entry.name.ends_with(kPackedEnding)) continue;
    const std::string layer = entry.name.substr(0, entry.name.size() - kPackedEnding.size());
    const auto part = [&](const std::string& name) {
      const auto found = tensors.find(*used.insert(layer + name).first);
      return found == tensors.end() ? nullptr : &found->second;
    };
    const auto packed = with_context("layer " + quote(layer), [&] {
      const Tensor* zeros = part(".qzeros");
      const Tensor* scales = part(".scales");
      require(zeros != nullptr && scales != nullptr, "it has a qweight, but lacks qzeros or scales.");
      return std::make_shared<PackedLayer>(entry.tensor, *zeros, *scales, part(".g_idx"));
    });
    entry = {.name = layer + ".weight", .tensor = Tensor(Format::f32, packed->shape(), packed)};
  }
  std::erase_if(trace.entries, [&](const NamedTensor& entry) { return used.contains(entry.name); });
}

}  // namespace ulpscope
