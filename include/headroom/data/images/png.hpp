// PNG through libpng. As in Pillow's conversion to RGB, transparency and gamma are ignored.
#pragma once

#include <headroom/data/images/picture.hpp>

#include <png.h>

#include <csetjmp>
#include <cstring>

namespace headroom::images {

inline bool is_png(ByteSpan bytes) { return bytes.size() >= 8 && png_sig_cmp(bytes.data(), 0, 8) == 0; }

class PngReader {
 public:
  explicit PngReader(ByteSpan bytes)
      : rest_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {
    if (info_ == nullptr) throw std::bad_alloc();
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  void decode(Picture& picture) {
    if (setjmp(png_jmpbuf(png_)) != 0) throw input_error("corrupt PNG: {}", message_);
    png_set_read_fn(png_, this, read);
    png_read_info(png_, info_);
    picture.reshape(png_get_image_width(png_, info_), png_get_image_height(png_, info_));
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_strip_alpha(png_);
    png_set_gray_to_rgb(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    for (int y = 0; y < passes * picture.height; ++y) png_read_row(png_, picture.row(y % picture.height), nullptr);
  }

 private:
  static void fail(png_structp png, png_const_charp message) {
    static_cast<PngReader*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  static void read(png_structp png, png_bytep out, std::size_t count) {
    ByteSpan& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "the file ends early");
    std::memcpy(out, rest.data(), count);
    rest = rest.subspan(count);
  }

  ByteSpan rest_;
  std::string message_;
  png_structp png_;
  png_infop info_;
};

}  // namespace headroom::images
