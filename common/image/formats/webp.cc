#include <webp/mux.h>

#include <memory>

#include "common/image/formats/formats.h"
#include "common/image/metadata/color_profile.h"
#include "common/image/metadata/exif.h"
#include "common/image/metadata/xmp.h"

namespace recon {
namespace {

WebPData WrapBytes(std::string_view bytes) {
  return {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
}

void CheckResult(WebPMuxError result) {
  if (result != WEBP_MUX_OK) throw vips::VError("libwebpmux");
}

}  // namespace

PageHeaders ReadWebp(std::string_view file) {
  // Without `memory`, libvips decodes a large image into a temporary file.
  const VImage pixels = OpenWithVips(file, VImage::option()->set("memory", true));
  const int frame_count = vips_image_get_n_pages(pixels.get_image());
  if (frame_count > 1) return MakeAnimationError(frame_count);
  return MakePageHeaders(pixels, [pixels] {
    Metadata metadata;
    ReadExif(GetBlob(pixels, VIPS_META_EXIF_NAME), metadata);
    ReadXmp(GetBlob(pixels, VIPS_META_XMP_NAME), metadata);
    return metadata;
  });
}

std::string WriteWebp(Page page) {
  Metadata& metadata = page.metadata;
  CopyResolutionToTags(metadata);
  CopyPngTextsToTags(metadata);
  CopyIptcToTags(metadata);
  // At effort 1, a file is about 7% smaller, but takes 5 to 20 times as long, in stages of several
  // seconds that cannot be cancelled.
  const std::string encoded =
      SaveWithVips(page, GetIccProfile(metadata.color_space, /*is_grey=*/false),
                   ".webp[lossless,exact,effort=0,Q=25]");
  const WebPData input = WrapBytes(encoded);
  const std::unique_ptr<WebPMux, decltype(&WebPMuxDelete)> mux(
      WebPMuxCreate(&input, /*copy_data=*/0), WebPMuxDelete);
  const auto set_chunk = [&](const char* name, std::string_view bytes) {
    const WebPData data = WrapBytes(bytes);
    if (!bytes.empty()) CheckResult(WebPMuxSetChunk(mux.get(), name, &data, /*copy_data=*/1));
  };
  set_chunk("EXIF", EncodeExif(metadata, GetBounds(page.pixels)));
  set_chunk("XMP ", metadata.xmp);
  WebPData output{};
  const std::unique_ptr<WebPData, decltype(&WebPDataClear)> owner(&output, WebPDataClear);
  CheckResult(WebPMuxAssemble(mux.get(), &output));
  return {reinterpret_cast<const char*>(output.bytes), output.size};
}

}  // namespace recon
