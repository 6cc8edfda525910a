// The types and helpers that the file formats share with the decoder and the encoder.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/image/image_impl.h"

namespace recon {

// One image of a file, as it is stored: not yet rotated, in any colour model, with alpha last. When
// decoding, the ICC profile is attached to `pixels`, which may be computed lazily from the file.
struct Page {
  VImage pixels;
  Metadata metadata;
  double jpeg_step = 0;
  bool is_array = false;       // Whether it is from a .npy file.
  std::stop_token stop_token;  // For SaveWithVips.
};

// The header information of a page. The file's bytes must outlive it.
struct PageHeader {
  int64_t height = 0;
  int64_t width = 0;
  int64_t bytes_per_pixel = 0;
  // May throw vips::VError.
  std::function<absl::StatusOr<Page>()> decode;
};

using PageHeaders = absl::StatusOr<std::vector<PageHeader>>;

absl::Status MakeCorruptFileError();
absl::Status MakeAnimationError(uint64_t frame_count);

// Reads the header of a PNG, WebP or TIFF file. Throws vips::VError.
VImage OpenWithVips(std::string_view file, vips::VOption* options = VImage::option());
// Returns the headers of a single-page file. `pixels` is the result of OpenWithVips.
std::vector<PageHeader> MakePageHeaders(const VImage& pixels,
                                        std::function<Metadata()> read_metadata);
// Returns an image in memory, whose samples the caller writes through VIPS_IMAGE_ADDR.
VImage AllocateImage(int64_t height, int64_t width, int bands, VipsBandFormat format,
                     VipsInterpretation interpretation);

// Empty if `image` has no such field.
std::string_view GetBlob(const VImage& image, const char* name);
void AttachIccProfile(VImage& image, std::string_view profile);

// Encodes the pixels and `icc_profile`, and no other metadata. `saver` is a suffix with libvips'
// options, such as ".png[compression=3]". Throws vips::VError.
std::string SaveWithVips(const Page& page, std::string_view icc_profile, const std::string& saver);

}  // namespace recon
