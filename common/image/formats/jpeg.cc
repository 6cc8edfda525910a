// Decoding uses libjpeg directly. It reports missing pixel data as a warning, and libvips can only
// accept or reject all warnings, harmless ones included.
// clang-format off
#include <cstdio>  // jpeglib.h needs it first.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <algorithm>
#include <array>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/image/formats/formats.h"
#include "common/image/formats/jpeg_segments.h"
#include "common/image/metadata/color_profile.h"

namespace recon {
namespace {

// Errors throw vips::VError, which unwinds through libjpeg's frames.
class JpegDecoder {
 public:
  explicit JpegDecoder(std::string_view file) {
    state_.err = jpeg_std_error(&errors_);
    errors_.error_exit = ThrowError;
    errors_.emit_message = HandleMessage;
    jpeg_create_decompress(&state_);
    state_.progress = &progress_;
    jpeg_mem_src(&state_, reinterpret_cast<const uint8_t*>(file.data()), file.size());
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&state_); }

  const jpeg_decompress_struct& ReadHeader() {
    jpeg_read_header(&state_, TRUE);
    return state_;
  }

  Page ReadPixels() {
    jpeg_start_decompress(&state_);
    const bool is_cmyk = state_.out_color_space == JCS_CMYK;
    const VImage pixels = AllocateImage(
        state_.output_height, state_.output_width, state_.output_components, VIPS_FORMAT_UCHAR,
        is_cmyk ? VIPS_INTERPRETATION_CMYK : VIPS_INTERPRETATION_MULTIBAND);
    while (state_.output_scanline < state_.output_height) {
      JSAMPROW row = VIPS_IMAGE_ADDR(pixels.get_image(), 0, state_.output_scanline);
      jpeg_read_scanlines(&state_, &row, 1);
    }
    // Adobe's convention stores CMYK inverted.
    return {.pixels = is_cmyk ? pixels.invert() : pixels, .jpeg_step = ComputeMeanStep()};
  }

 private:
  [[noreturn]] static void ThrowError(j_common_ptr /*state*/) { throw vips::VError("libjpeg"); }

  static void HandleMessage(j_common_ptr common, int level) {
    constexpr std::array kIgnoredWarnings = {JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR,
                                             JWRN_ADOBE_XFORM, JWRN_NOT_SEQUENTIAL};
    const auto* state = reinterpret_cast<j_decompress_ptr>(common);
    const int code = state->err->msg_code;
    if (level >= 0 || std::ranges::contains(kIgnoredWarnings, code)) return;
    // Only the end marker may be missing. If a single Huffman scan lacks data, another warning
    // follows.
    if (code == JWRN_JPEG_EOF && state->progressive_mode == 0 && state->arith_code == 0 &&
        state->comps_in_scan == state->num_components) {
      return;
    }
    ThrowError(common);
  }

  // Each scan costs time proportional to the image area, regardless of its size in bytes.
  static void LimitScanCount(j_common_ptr common) {
    constexpr int kMaxScanCount = 500;
    if (reinterpret_cast<j_decompress_ptr>(common)->input_scan_number > kMaxScanCount) {
      ThrowError(common);
    }
  }

  double ComputeMeanStep() const {
    const JQUANT_TBL* table = state_.comp_info[0].quant_table;
    if (table == nullptr) return 0;
    const double sum = std::accumulate(table->quantval, table->quantval + DCTSIZE2, 0.0);
    return std::min(sum / DCTSIZE2 / 255, 1.0);
  }

  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{.progress_monitor = LimitScanCount};
  jpeg_decompress_struct state_{};
};

}  // namespace

PageHeaders ReadJpeg(std::string_view file) {
  if (const uint64_t frame_count = CountJpegFrames(file); frame_count > 1) {
    return MakeAnimationError(frame_count);
  }
  const auto decoder = std::make_shared<JpegDecoder>(file);
  const jpeg_decompress_struct& header = decoder->ReadHeader();
  if (header.data_precision != 8) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "is a %d-bit JPEG file, which is not supported; convert it to a 16-bit PNG or TIFF file",
        header.data_precision));
  }
  const auto decode = [file, decoder] {
    Page page = decoder->ReadPixels();
    page.metadata = ReadJpegMetadata(file);
    AttachIccProfile(page.pixels, page.metadata.color_space.icc_profile);
    return page;
  };
  return std::vector<PageHeader>{
      {header.image_height, header.image_width, header.num_components, decode}};
}

std::string WriteJpeg(Page page, int quality) {
  CopyPngTextsToTags(page.metadata);
  const std::string profile = GetIccProfile(page.metadata.color_space, page.pixels.bands() == 1);
  return ReplaceJpegMetadata(SaveWithVips(page, profile, absl::StrCat(".jpg[Q=", quality, "]")),
                             page.metadata);
}

}  // namespace recon
