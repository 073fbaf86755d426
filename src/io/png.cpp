#include "io/png.h"

#include <png.h>

#include <array>
#include <csetjmp>
#include <cstdio>
#include <new>

#include "base/error.h"
#include "base/text.h"
#include "io/inflate.h"

namespace ulpscope {
namespace {

constexpr int64_t kMaxPixels = int64_t{1} << 28;

// libpng's simplified interface corrects gamma, which would change the numbers, so this uses the full one.
class PngDecoder {
 public:
  explicit PngDecoder(std::string_view contents)
      : rest_(contents),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_read_fn(png_, this, on_read);
  }
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;

  Tensor decode() {
    guarded([&] { png_read_info(png_, info_); });
    const int64_t height = png_get_image_height(png_, info_);
    const int64_t width = png_get_image_width(png_, info_);
    require(height * png_get_rowbytes(png_, info_) / kMaxDeflateRatio <= rest_.size(),
            "the header claims {} by {} pixels, which {} bytes cannot hold. Was the copy cut short?", width, height,
            rest_.size());
    require(height * width <= kMaxPixels, "the image has {} by {} pixels, and the limit is 2^28.", width, height);

    int passes = 0;
    guarded([&] {
      if (png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE) png_set_palette_to_rgb(png_);
      png_set_packing(png_);
      png_set_swap(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const size_t row_bytes = png_get_rowbytes(png_, info_);
    const std::shared_ptr<std::byte[]> samples = std::make_unique_for_overwrite<std::byte[]>(height * row_bytes);
    guarded([&] {
      for (int64_t row = 0; row < passes * height; ++row) {
        png_read_row(png_, reinterpret_cast<png_bytep>(samples.get() + row % height * row_bytes), nullptr);
      }
      png_read_end(png_, nullptr);
    });

    const int channels = png_get_channels(png_, info_);
    return {png_get_bit_depth(png_, info_) == 16 ? Format::u16 : Format::u8,
            channels == 1 ? Shape{height, width} : Shape{height, width, channels},
            Bytes(samples, {samples.get(), height * row_bytes})};
  }

 private:
  // libpng reports an error by a long jump, so `calls` must own nothing that has a destructor.
  template <typename Calls>
  void guarded(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) fail("the image cannot be decoded: {}. Was the copy cut short?", error_.data());
    calls();
  }

  static void on_error(png_structp png, png_const_charp message) {
    auto& error = static_cast<PngDecoder*>(png_get_error_ptr(png))->error_;
    std::snprintf(error.data(), error.size(), "%s", message);
    png_longjmp(png, 1);
  }

  static void on_read(png_structp png, png_bytep data, size_t count) {
    std::string_view& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "the file ends early");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(data), count));
  }

  std::string_view rest_;
  std::array<char, 200> error_{};
  png_structp png_;
  png_infop info_;
};

}  // namespace

bool is_png(std::string_view contents) { return contents.starts_with("\x89PNG\r\n\x1a\n"); }

Trace read_png(const Bytes& contents, const std::string& /*path*/) {
  if (!is_png(contents.text())) fail("this is not a PNG file: it starts with {}.", quote(contents.text().substr(0, 8)));
  return {.entries = {{.tensor = PngDecoder(contents.text()).decode()}}, .ordered = true};
}

std::string encode_png(const Tensor& image) {
  constexpr png_uint_32 kLayouts[] = {PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB, PNG_FORMAT_RGBA};
  const Shape& shape = image.shape();
  const int64_t channels = shape.size() == 3 ? shape[2] : 1;
  require(image.format() == Format::u8 && (shape.size() == 2 || shape.size() == 3) && channels <= 4 &&
              image.size() > 0 && image.size() / channels <= kMaxPixels,
          "a PNG takes u8 [height, width] or [height, width, 1 to 4 channels] of up to 2^28 pixels, not {} {}.",
          name_of(image.format()), shape_text(shape));
  png_image header{.version = PNG_IMAGE_VERSION,
                   .width = static_cast<png_uint_32>(shape[1]),
                   .height = static_cast<png_uint_32>(shape[0]),
                   .format = kLayouts[channels - 1]};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(header);
  std::string file(size, '\0');
  const bool written = png_image_write_to_memory(&header, file.data(), &size, 0, image.codes().data(), 0, nullptr) != 0;
  require(written, "cannot encode a PNG: {}.", &header.message[0]);
  file.resize(size);
  return file;
}

}  // namespace ulpscope
