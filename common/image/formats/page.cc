#include "common/image/formats/page.h"

#include <memory>
#include <utility>

#include "absl/strings/str_format.h"

namespace recon {

absl::Status MakeCorruptFileError() {
  return absl::InvalidArgumentError("the image file is damaged or truncated");
}

absl::Status MakeAnimationError(uint64_t frame_count) {
  return absl::InvalidArgumentError(absl::StrFormat(
      "is an animation or a sequence of %d frames, which is not supported; save the frames as "
      "separate files, or as the pages of a TIFF file",
      frame_count));
}

VImage OpenWithVips(std::string_view file, vips::VOption* options) {
  return VImage::new_from_buffer(
      file.data(), file.size(), "",
      options->set("fail_on", VIPS_FAIL_ON_ERROR)->set("access", VIPS_ACCESS_SEQUENTIAL));
}

std::vector<PageHeader> MakePageHeaders(const VImage& pixels,
                                        std::function<Metadata()> read_metadata) {
  return {{pixels.height(), pixels.width(),
           static_cast<int64_t>(VIPS_IMAGE_SIZEOF_PEL(pixels.get_image())),
           [pixels, read_metadata = std::move(read_metadata)] {
             return Page{pixels, read_metadata()};
           }}};
}

VImage AllocateImage(int64_t height, int64_t width, int bands, VipsBandFormat format,
                     VipsInterpretation interpretation) {
  VImage image = VImage::new_memory();
  vips_image_init_fields(image.get_image(), static_cast<int>(width), static_cast<int>(height),
                         bands, format, VIPS_CODING_NONE, interpretation, 1, 1);
  if (vips_image_write_prepare(image.get_image()) != 0) throw std::bad_alloc();
  return image;
}

std::string_view GetBlob(const VImage& image, const char* name) {
  if (image.get_typeof(name) != VIPS_TYPE_BLOB) return {};
  size_t size = 0;
  const void* data = image.get_blob(name, &size);
  return {static_cast<const char*>(data), size};
}

void AttachIccProfile(VImage& image, std::string_view profile) {
  if (profile.empty()) return;
  vips_image_set_blob_copy(image.get_image(), VIPS_META_ICC_NAME, profile.data(), profile.size());
}

std::string SaveWithVips(const Page& page, std::string_view icc_profile, const std::string& saver) {
  // Every libvips operation copies all of its input's metadata, thumbnails too.
  VImage image = page.pixels.copy();
  const std::unique_ptr<gchar*, decltype(&g_strfreev)> names(
      vips_image_get_fields(image.get_image()), g_strfreev);
  for (gchar** name = names.get(); *name != nullptr; ++name) image.remove(*name);
  AttachIccProfile(image, icc_profile);

  const std::stop_callback on_stop(page.stop_token,
                                   [&] { vips_image_set_kill(image.get_image(), TRUE); });
  void* data = nullptr;
  size_t size = 0;
  image.write_to_buffer(saver.c_str(), &data, &size,
                        VImage::option()->set("keep", VIPS_FOREIGN_KEEP_ICC));
  const std::unique_ptr<void, decltype(&g_free)> owner(data, g_free);
  return {static_cast<const char*>(data), size};
}

}  // namespace recon
