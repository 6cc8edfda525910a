// Fuzzes image files and their metadata. A decoded image must have the size declared in its
// headers.
#include "common/image/image.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using recon::Image;
  const Image::Extent extent = Image::MeasureExtent({data, size});
  if (extent.pixels > 1 << 16) return 0;
  const absl::StatusOr<std::vector<Image>> pages = Image::DecodePages({data, size});
  if (!pages.ok()) return 0;
  int64_t pixel_count = 0;
  for (const Image& page : *pages) {
    pixel_count += page.bounds().area();
    page.Read(page.bounds());
  }
  if (pixel_count != extent.pixels) __builtin_trap();
  using enum recon::ImageFormat;
  for (const recon::ImageFormat format : {kPng, kJpeg, kTiff}) {
    pages->front().Encode(format).IgnoreError();
  }
  recon::CopyJpeg({data, size}, {.format = kJpeg});
  return 0;
}
