// HEIC and AVIF, through libheif. libvips' loader is a plug-in, which ignores the nclx colour space
// and leaves 10-bit alpha less than opaque.
#include <libheif/heif.h>

#include <array>
#include <cmath>
#include <cstring>
#include <memory>

#include "common/image/bytes.h"
#include "common/image/formats/formats.h"
#include "common/image/metadata/exif.h"
#include "common/image/metadata/xmp.h"
#include "common/limits.h"
#include "common/status.h"

namespace recon {
namespace {

using Context = std::shared_ptr<heif_context>;
using Handle = std::shared_ptr<heif_image_handle>;

absl::Status ConvertError(const heif_error& error) {
  if (error.code == heif_error_Ok) return absl::OkStatus();
  if (error.code == heif_error_Unsupported_feature ||
      error.code == heif_error_Plugin_loading_error) {
    return absl::InvalidArgumentError(
        "is a HEIF file with a codec or a feature that is not supported; HEVC and AV1 are");
  }
  return MakeCorruptFileError();
}

// Returns the content of the first box of `type` (ISO/IEC 14496-12, 4.2).
std::string_view FindBox(std::string_view boxes, std::string_view type) {
  while (boxes.size() >= 8) {
    const size_t header_size = ReadBigEndian(boxes, 0, 4) == 1 ? 16 : 8;
    uint64_t size = header_size == 16 ? ReadBigEndian(boxes, 8, 8) : ReadBigEndian(boxes, 0, 4);
    if (size == 0) size = boxes.size();
    if (size < header_size) break;
    if (boxes.substr(4, 4) == type) return SliceBytes(boxes, header_size, size - header_size);
    boxes = SliceBytes(boxes, size);
  }
  return {};
}

// Returns the sample count of the first track, or 0 for a still image.
uint64_t CountFrames(std::string_view file) {
  for (const char* type : {"moov", "trak", "mdia", "minf", "stbl", "stsz"}) {
    file = FindBox(file, type);
  }
  return ReadBigEndian(file, 8, 4);
}

Metadata ReadMetadata(const Handle& handle) {
  Metadata metadata;
  std::array<heif_item_id, 16> ids{};
  const int count = heif_image_handle_get_list_of_metadata_block_IDs(handle.get(), nullptr,
                                                                     ids.data(), ids.size());
  for (const heif_item_id id : std::span(ids).first(count)) {
    std::string block(heif_image_handle_get_metadata_size(handle.get(), id), '\0');
    if (!ConvertError(heif_image_handle_get_metadata(handle.get(), id, block.data())).ok())
      continue;
    const std::string_view type = heif_image_handle_get_metadata_type(handle.get(), id);
    const std::string_view content = heif_image_handle_get_metadata_content_type(handle.get(), id);
    // An EXIF block starts with the offset of its TIFF header.
    if (type == "Exif") ReadExif(SliceBytes(block, 4 + ReadBigEndian(block, 0, 4)), metadata);
    if (content == "application/rdf+xml") ReadXmp(block, metadata);
  }
  // libheif applies the container's rotation. The tags only repeat it.
  metadata.orientation.reset();
  return metadata;
}

void ReadColorSpace(const Handle& handle, Page& page) {
  std::string profile(heif_image_handle_get_raw_color_profile_size(handle.get()), '\0');
  if (!profile.empty() &&
      ConvertError(heif_image_handle_get_raw_color_profile(handle.get(), profile.data())).ok()) {
    AttachIccProfile(page.pixels, profile);
    return;
  }
  heif_color_profile_nclx* nclx = nullptr;
  if (!ConvertError(heif_image_handle_get_nclx_color_profile(handle.get(), &nclx)).ok()) return;
  // ITU-T H.273. 2 is unspecified, and viewers show stills with the curves 1 and 6 as sRGB.
  constexpr int kBt709 = 1;
  constexpr int kSrgbCurve = 13;
  const int primaries = nclx->color_primaries <= 2 ? kBt709 : int{nclx->color_primaries};
  int curve = nclx->transfer_characteristics;
  if (curve <= 2 || curve == 6) curve = kSrgbCurve;
  heif_nclx_color_profile_free(nclx);
  if (primaries == kBt709 && curve == kSrgbCurve) return;
  page.metadata.color_space.png_chunks["cICP"] = {static_cast<char>(primaries),
                                                  static_cast<char>(curve), 0, 1};
}

absl::StatusOr<VImage> DecodePixels(const Handle& handle) {
  const bool is_deep = heif_image_handle_get_luma_bits_per_pixel(handle.get()) > 8;
  const bool has_alpha = heif_image_handle_has_alpha_channel(handle.get()) != 0;
  const heif_chroma chroma =
      is_deep
          ? (has_alpha ? heif_chroma_interleaved_RRGGBBAA_LE : heif_chroma_interleaved_RRGGBB_LE)
          : (has_alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB);
  heif_image* decoded = nullptr;
  RETURN_IF_ERROR(ConvertError(
      heif_decode_image(handle.get(), &decoded, heif_colorspace_RGB, chroma, nullptr)));
  const std::unique_ptr<heif_image, decltype(&heif_image_release)> owner(decoded,
                                                                         heif_image_release);
  int stride = 0;
  const uint8_t* plane = heif_image_get_plane_readonly(decoded, heif_channel_interleaved, &stride);
  if (plane == nullptr || heif_image_get_chroma_format(decoded) != chroma) {
    return MakeCorruptFileError();
  }
  VImage pixels = AllocateImage(heif_image_get_height(decoded, heif_channel_interleaved),
                                heif_image_get_width(decoded, heif_channel_interleaved),
                                has_alpha ? 4 : 3, is_deep ? VIPS_FORMAT_USHORT : VIPS_FORMAT_UCHAR,
                                is_deep ? VIPS_INTERPRETATION_RGB16 : VIPS_INTERPRETATION_sRGB);
  for (int y = 0; y < pixels.height(); ++y, plane += stride) {
    std::memcpy(VIPS_IMAGE_ADDR(pixels.get_image(), 0, y), plane,
                VIPS_IMAGE_SIZEOF_LINE(pixels.get_image()));
  }
  const VipsBandFormat format = pixels.format();
  if (is_deep) {
    const int bit_count = heif_image_get_bits_per_pixel_range(decoded, heif_channel_interleaved);
    // Colours are shifted to the high bits, as libvips and pillow-heif shift them.
    std::vector<double> factors(3, std::ldexp(1, 16 - bit_count));
    if (has_alpha) factors.push_back(UINT16_MAX / (std::ldexp(1, bit_count) - 1));
    pixels = (pixels * factors).rint().cast(format);
  }
  if (has_alpha && heif_image_handle_is_premultiplied_alpha(handle.get()) != 0) {
    pixels = pixels.unpremultiply().rint().cast(format);
  }
  heif_colorspace stored_colorspace = heif_colorspace_undefined;
  heif_chroma stored_chroma = heif_chroma_undefined;
  heif_image_handle_get_preferred_decoding_colorspace(handle.get(), &stored_colorspace,
                                                      &stored_chroma);
  if (stored_colorspace != heif_colorspace_monochrome) return pixels;
  return has_alpha ? pixels[0].bandjoin(pixels[3]) : pixels[0];
}

absl::StatusOr<PageHeader> ReadHeader(const Context& context, heif_item_id id) {
  heif_image_handle* pointer = nullptr;
  RETURN_IF_ERROR(ConvertError(heif_context_get_image_handle(context.get(), id, &pointer)));
  const Handle handle(pointer, heif_image_handle_release);
  const auto decode = [context, handle]() -> absl::StatusOr<Page> {
    ASSIGN_OR_RETURN(const VImage pixels, DecodePixels(handle));
    Page page{pixels, ReadMetadata(handle)};
    ReadColorSpace(handle, page);
    return page;
  };
  return PageHeader{heif_image_handle_get_height(pointer), heif_image_handle_get_width(pointer),
                    heif_image_handle_get_luma_bits_per_pixel(pointer) > 8 ? 8 : 4, decode};
}

}  // namespace

PageHeaders ReadHeif(std::string_view file) {
  if (const uint64_t frame_count = CountFrames(file); frame_count > 1) {
    return MakeAnimationError(frame_count);
  }
  const Context context(heif_context_alloc(), heif_context_free);
  // Phones store a photo as a grid of tiles, each an item with its own properties.
  heif_security_limits& limits = *heif_context_get_security_limits(context.get());
  limits.max_items = limits.max_children_per_box = 4096;
  RETURN_IF_ERROR(ConvertError(heif_context_read_from_memory_without_copy(
      context.get(), file.data(), file.size(), nullptr)));
  heif_item_id primary_id = 0;
  RETURN_IF_ERROR(ConvertError(heif_context_get_primary_image_ID(context.get(), &primary_id)));
  ASSIGN_OR_RETURN(const PageHeader primary, ReadHeader(context, primary_id));
  // Tiles are padded, and cropped afterwards.
  limits.max_image_size_pixels = 2 * (primary.height + 512) * (primary.width + 512);

  // Images of another size are previews, gain maps or tiles.
  std::vector<heif_item_id> ids(heif_context_get_number_of_top_level_images(context.get()));
  heif_context_get_list_of_top_level_image_IDs(context.get(), ids.data(),
                                               static_cast<int>(ids.size()));
  std::vector<PageHeader> headers;
  for (const heif_item_id id : ids) {
    const absl::StatusOr<PageHeader> header = ReadHeader(context, id);
    if (header.ok() && header->height == primary.height && header->width == primary.width) {
      headers.push_back(*header);
    }
  }
  return headers.empty() ? std::vector{primary} : headers;
}

}  // namespace recon
