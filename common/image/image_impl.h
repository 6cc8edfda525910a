// The libvips representation of Image, internal to this directory.
#pragma once

#include <vips/vips8>
// Old names that libvips keeps as macros.
#undef Rect
#undef error_exit

#include "common/image/image.h"
#include "common/image/metadata/metadata.h"

namespace recon {

using vips::VImage;

// Each VImage is on the scale that SampleType states for its format.
struct Image::Impl {
  VImage color;
  VImage alpha;  // May be null.
  Metadata metadata;
  bool is_array = false;
  VipsBandFormat depth = VIPS_FORMAT_UCHAR;  // The output sample type, if the format supports it.
  double jpeg_step = 0;
  struct PastedPatch {
    Rect rect;
    VImage pixels;
    VImage mask;  // May be null.
  };
  std::vector<PastedPatch> patches;

  // Returns `color` with `patches` inserted, converted to `format`.
  VImage GetColors(VipsBandFormat format, Alpha alpha_mode = Alpha::kIgnored) const;
};

inline Rect GetBounds(const VImage& image) { return {0, 0, image.height(), image.width()}; }

VImage ConvertSamples(const VImage& image, VipsBandFormat format);

// Writes the samples of `image` to `values`, in the layout of Pixels.
template <class T>
void WriteTo(std::vector<T>& values, const VImage& image) {
  values.resize(size_t{1} * image.width() * image.height() * image.bands());
  image.write(VImage::new_from_memory(values.data(), values.size() * sizeof(T), image.width(),
                                      image.height(), image.bands(), image.format()));
}

}  // namespace recon
