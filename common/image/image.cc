#include <utility>

#include "absl/base/call_once.h"
#include "absl/strings/str_cat.h"
#include "common/image/image_impl.h"

namespace recon {
namespace {

double GetFullScale(VipsBandFormat format) {
  if (format == VIPS_FORMAT_UCHAR) return 255;
  return format == VIPS_FORMAT_USHORT ? 65535 : 1;
}

VImage CopyPixels(const Pixels& pixels) {
  InitVips();
  return VImage::new_from_memory_copy(
      pixels.values.data(), pixels.values.size() * sizeof(float), static_cast<int>(pixels.width),
      static_cast<int>(pixels.height), static_cast<int>(pixels.channels), VIPS_FORMAT_FLOAT);
}

Pixels ReadPixels(const VImage& image) {
  Pixels pixels{image.height(), image.width(), image.bands(), {}};
  WriteTo(pixels.values, ConvertSamples(image, VIPS_FORMAT_FLOAT));
  return pixels;
}

VImage CropImage(const VImage& image, const Rect& rect) {
  return image.crop(static_cast<int>(rect.x), static_cast<int>(rect.y),
                    static_cast<int>(rect.width), static_cast<int>(rect.height));
}

VImage ResizeImage(const VImage& image, int height, int width) {
  const double x_scale = static_cast<double>(width) / image.width();
  const double y_scale = static_cast<double>(height) / image.height();
  if (x_scale <= 1 && y_scale <= 1) {
    return image.resize(x_scale,
                        VImage::option()->set("vscale", y_scale)->set("kernel", VIPS_KERNEL_CUBIC));
  }
  // libvips' resize shifts an enlargement by half a pixel.
  return image.affine({x_scale, 0, 0, y_scale},
                      VImage::option()
                          ->set("interpolate", vips::VInterpolate::new_from_name("bicubic"))
                          ->set("odx", (x_scale - 1) / 2)
                          ->set("ody", (y_scale - 1) / 2)
                          ->set("oarea", std::vector{0, 0, width, height})
                          ->set("extend", VIPS_EXTEND_COPY)
                          ->set("premultiplied", true));
}

}  // namespace

// Enables only three of libvips' dozens of loaders.
void InitVips() {
  static absl::once_flag once;
  absl::call_once(once, [] {
    // Otherwise libvips loads plug-ins for more formats from its build prefix.
    g_setenv("VIPSHOME", "/dev/null", TRUE);
    VIPS_INIT("recon");
    vips_cache_set_max(0);
    // libvips' warnings can include file contents, and would be written to the server's log.
    g_log_set_handler(
        "VIPS", G_LOG_LEVEL_WARNING, [](const char*, GLogLevelFlags, const char*, void*) {},
        nullptr);
    vips_operation_block_set("VipsForeignLoad", TRUE);
    for (const char* codec : {"Png", "Webp", "Tiff"}) {
      vips_operation_block_set(absl::StrCat("VipsForeignLoad", codec, "Buffer").c_str(), FALSE);
    }
  });
}

void SetCodecThreadCount(int count) {
  InitVips();
  vips_concurrency_set(std::min(count, vips_concurrency_get()));
}

VImage ConvertSamples(const VImage& image, VipsBandFormat format) {
  if (image.format() == format) return image;
  const VImage scaled = image * (GetFullScale(format) / GetFullScale(image.format()));
  return format == VIPS_FORMAT_FLOAT ? scaled : scaled.rint().cast(format);
}

VImage Image::Impl::GetColors(VipsBandFormat format, Alpha alpha_mode) const {
  if (alpha_mode != Alpha::kIgnored && !alpha.is_null()) {
    const VImage opacity = ConvertSamples(alpha, VIPS_FORMAT_FLOAT);
    const VImage on_black = GetColors(VIPS_FORMAT_FLOAT) * opacity;
    return ConvertSamples(alpha_mode == Alpha::kOnBlack ? on_black : on_black + (1 - opacity),
                          format);
  }
  VImage base = ConvertSamples(color, format);
  if (patches.empty()) return base;
  // A chain of insertions would be evaluated recursively, so several patches are drawn in memory.
  const bool is_lazy = patches.size() == 1;
  VImage result = is_lazy ? base : base.write(VImage::new_memory());
  for (const auto& [rect, pixels, mask] : patches) {
    VImage patch = ConvertSamples(pixels, format);
    if (!mask.is_null()) patch = mask.ifthenelse(patch, CropImage(result, rect));
    if (is_lazy) return base.insert(patch, static_cast<int>(rect.x), static_cast<int>(rect.y));
    result.draw_image(patch.copy_memory(), static_cast<int>(rect.x), static_cast<int>(rect.y));
  }
  return result;
}

Image::Image(Impl impl) : impl_(std::make_shared<Impl>(std::move(impl))) {}

Image::Image(const Pixels& pixels) : Image(Impl{.color = CopyPixels(pixels)}) {}

Rect Image::bounds() const { return GetBounds(impl_->color); }
int64_t Image::channels() const { return impl_->color.bands(); }
bool Image::has_alpha() const { return !impl_->alpha.is_null(); }
bool Image::is_deep() const { return impl_->depth != VIPS_FORMAT_UCHAR; }
bool Image::is_array() const { return impl_->is_array; }
double Image::jpeg_step() const { return impl_->jpeg_step; }

SampleType Image::sample_type() const {
  if (impl_->color.format() == VIPS_FORMAT_UCHAR) return SampleType::kUint8;
  return impl_->color.format() == VIPS_FORMAT_USHORT ? SampleType::kUint16 : SampleType::kOther;
}

Pixels Image::Read(const Rect& rect, Alpha alpha) const {
  return ReadPixels(CropImage(impl_->GetColors(VIPS_FORMAT_FLOAT, alpha), rect));
}

std::pair<double, double> Image::FindExtremes() const {
  const VImage colors = impl_->GetColors(VIPS_FORMAT_FLOAT, Alpha::kOnBlack);
  return {colors.min(), colors.max()};
}

Pixels Image::ReadSubsampled(int64_t stride) const {
  // libvips drops an incomplete last block.
  const VImage padded = impl_->GetColors(impl_->color.format())
                            .embed(0, 0, static_cast<int>(RoundUp(bounds().width, stride)),
                                   static_cast<int>(RoundUp(bounds().height, stride)));
  return ReadPixels(padded.subsample(static_cast<int>(stride), static_cast<int>(stride)));
}

Image Image::WithoutAlpha() const {
  Impl impl = *impl_;
  impl.alpha = {};
  return Image(std::move(impl));
}

Image Image::ExtractAlpha() const { return Image(Impl{.color = impl_->alpha}); }

Image Image::CropTo(const Rect& rect) const {
  if (rect == bounds()) return *this;
  Impl impl = *impl_;
  impl.color = CropImage(impl.GetColors(impl.color.format()), rect);
  impl.patches.clear();
  if (has_alpha()) impl.alpha = CropImage(impl.alpha, rect);
  impl.metadata.layout_tags.clear();
  return Image(std::move(impl));
}

Image Image::ResizeTo(int64_t height, int64_t width) const {
  if (bounds() == Rect{0, 0, height, width}) return *this;
  const auto resize = [&](const VImage& image) {
    return ResizeImage(image, static_cast<int>(height), static_cast<int>(width));
  };
  Impl impl = *impl_;
  const VipsBandFormat format = impl.color.format();
  if (has_alpha()) {
    const VImage opacity = resize(ConvertSamples(impl.alpha, VIPS_FORMAT_FLOAT));
    // In libvips, division by 0 yields 0.
    impl.color = ConvertSamples(
        resize(impl.GetColors(VIPS_FORMAT_FLOAT, Alpha::kOnBlack)) / opacity, format);
    impl.alpha = opacity.clamp();
  } else {
    impl.color = resize(impl.GetColors(format));
  }
  impl.patches.clear();
  ScaleResolution(impl.metadata, static_cast<double>(width) / impl_->color.width(),
                  static_cast<double>(height) / impl_->color.height());
  return Image(std::move(impl));
}

Image Image::PasteAlpha(int64_t y, int64_t x, const Pixels& alpha) const {
  Impl impl = *impl_;
  impl.alpha = impl.alpha.insert(ConvertSamples(CopyPixels(alpha), impl.alpha.format()),
                                 static_cast<int>(x), static_cast<int>(y));
  return Image(std::move(impl));
}

Image Image::Paste(std::span<const Patch> patches) const {
  Impl impl = *impl_;
  for (const auto& [y, x, pixels, mask] : patches) {
    Impl::PastedPatch& pasted = impl.patches.emplace_back(
        Impl::PastedPatch{{y, x, pixels.height, pixels.width}, CopyPixels(pixels)});
    if (mask.empty()) continue;
    pasted.mask = VImage::new_from_memory_copy(mask.data(), mask.size(), pasted.pixels.width(),
                                               pasted.pixels.height(), 1, VIPS_FORMAT_UCHAR);
  }
  return Image(std::move(impl));
}

}  // namespace recon
