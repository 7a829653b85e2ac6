// JPEG through libjpeg-turbo, with the pixels that Pillow gives.
#pragma once

#include <headroom/data/images/picture.hpp>

#include <csetjmp>
#include <cstdio>

#include <jpeglib.h>
// After jpeglib.h, whose version it reads.
#include <jerror.h>

namespace headroom::images {

inline bool is_jpeg(ByteSpan bytes) { return bytes.size() > 2 && bytes[0] == 0xff && bytes[1] == 0xd8; }

/// libjpeg reports a failure by a jump, which `guard` turns into an exception.
class JpegErrors : public jpeg_error_mgr {
 public:
  JpegErrors() : jpeg_error_mgr{} {
    jpeg_std_error(this);
    error_exit = jump;
    // libjpeg fills in lost pixels with a mere warning. Other warnings are about harmless oddities.
    emit_message = [](j_common_ptr codec, int level) {
      constexpr std::array lost{JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE, JWRN_MUST_RESYNC};
      if (level < 0 && std::ranges::count(lost, codec->err->msg_code) > 0) jump(codec);
    };
  }

  /// `calls` must hold nothing that has a destructor.
  void guard(const auto& calls) {
    if (setjmp(back_) != 0) throw input_error("corrupt JPEG: {}", cause_);
    calls();
  }

  /// For a callback.
  [[noreturn]] void fail(const char* cause) {
    cause_ = cause;
    std::longjmp(back_, 1);
  }

 private:
  static void jump(j_common_ptr codec) {
    auto* self = static_cast<JpegErrors*>(codec->err);
    self->format_message(codec, self->message_.data());
    self->fail(self->message_.data());
  }

  const char* cause_ = "";
  std::jmp_buf back_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

class JpegReader {
 public:
  /// Reads the header.
  explicit JpegReader(ByteSpan bytes) {
    codec_.err = &errors_;
    errors_.guard([&] {
      jpeg_create_decompress(&codec_);
      jpeg_mem_src(&codec_, bytes.data(), bytes.size());
      jpeg_read_header(&codec_, TRUE);
    });
  }

  [[nodiscard]] int width() const { return static_cast<int>(codec_.image_width); }
  [[nodiscard]] int height() const { return static_cast<int>(codec_.image_height); }

  /// Baseline colour in 4:4:4, 4:2:2 or 4:2:0, which is nearly every photograph.
  [[nodiscard]] bool ordinary() const {
    if (codec_.progressive_mode != 0 || codec_.arith_code != 0 || codec_.jpeg_color_space != JCS_YCbCr) return false;
    const jpeg_component_info* parts = codec_.comp_info;
    const auto samples = [&](int part) { return parts[part].h_samp_factor * parts[part].v_samp_factor; };
    return codec_.comps_in_scan == 3 && parts[0].h_samp_factor <= 2 &&
           parts[0].v_samp_factor <= parts[0].h_samp_factor && samples(1) == 1 && samples(2) == 1;
  }

  void decode(Picture& picture) {
    const int channels = codec_.num_components == 4 ? 4 : 3;
    picture.reshape(width(), height(), channels);
    codec_.out_color_space = channels == 4 ? JCS_CMYK : JCS_RGB;
    codec_.progress = &progress_;
    errors_.guard([&] {
      jpeg_start_decompress(&codec_);
      while (codec_.output_scanline < codec_.output_height) {
        JSAMPROW row = picture.row(codec_.output_scanline, channels);
        jpeg_read_scanlines(&codec_, &row, 1);
      }
    });
    if (channels == 4) inks_to_rgb(picture);
  }

 private:
  struct Codec : jpeg_decompress_struct {
    Codec() : jpeg_decompress_struct{} {}
    Codec(const Codec&) = delete;
    Codec& operator=(const Codec&) = delete;
    ~Codec() { jpeg_destroy_decompress(this); }
  };

  /// A few bytes can ask for another pass over the whole image. Real files have about ten.
  static void limit_scans(j_common_ptr codec) {
    if (reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number <= 500) return;
    static_cast<JpegErrors*>(codec->err)->fail("it has over 500 scans");
  }

  /// Adobe stores the light that each ink lets through, so a colour is its ink's share of what black leaves.
  static void inks_to_rgb(Picture& picture) {
    std::uint8_t* data = picture.rgb.data();
    for (std::size_t i = 0; i < static_cast<std::size_t>(picture.width) * picture.height; ++i) {
      const int left = data[4 * i + 3];
      for (std::size_t ink = 0; ink < 3; ++ink) {
        data[3 * i + ink] = static_cast<std::uint8_t>((data[4 * i + ink] * left + 127) / 255);
      }
    }
  }

  JpegErrors errors_;
  jpeg_progress_mgr progress_{limit_scans, 0, 0, 0, 0};
  Codec codec_;
};

/// With Pillow's defaults: quality 75 and 4:2:0.
inline std::string encode_jpeg(Picture& picture, std::string_view comment) {
  JpegErrors errors;
  jpeg_compress_struct codec{};
  codec.err = &errors;
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  errors.guard([&] {
    jpeg_create_compress(&codec);
    jpeg_mem_dest(&codec, &bytes, &size);
    codec.image_width = picture.width;
    codec.image_height = picture.height;
    codec.input_components = 3;
    codec.in_color_space = JCS_RGB;
    jpeg_set_defaults(&codec);
    jpeg_start_compress(&codec, TRUE);
    jpeg_write_marker(&codec, JPEG_COM, reinterpret_cast<const JOCTET*>(comment.data()), comment.size());
    while (codec.next_scanline < codec.image_height) {
      JSAMPROW row = picture.row(codec.next_scanline);
      jpeg_write_scanlines(&codec, &row, 1);
    }
    jpeg_finish_compress(&codec);
    jpeg_destroy_compress(&codec);
  });
  const std::unique_ptr<unsigned char, decltype(&std::free)> owned(bytes, std::free);
  return {bytes, bytes + size};
}

}  // namespace headroom::images
