#include "server/pipeline/processing_region.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "server/inpainting/holes.h"
#include "server/tensor/image_ops.h"
#include "server/tensor/masks.h"
#include "server/tensor/pixels.h"

namespace recon::pipeline {
namespace {

// The margin that is restored around a region and then discarded, in addition to the kernel radius.
constexpr int64_t kMargin = 16;
// A region fades in over this many input pixels, or over a quarter of its side if that is less.
constexpr int64_t kFadeWidth = 8;
// In pixels of the result. A resumed job repeats at most one region of this size.
constexpr int64_t kMaxPartArea = 2'100'000;

// Returns the blend weights along one axis. There is no fade at the image border.
at::Tensor ComputeFadeWeights(int64_t begin, int64_t size, int64_t image_size, int64_t width) {
  const at::Tensor ramp = (at::arange(size) + 1.0) / (std::min(width, size / 4) + 1);
  at::Tensor fade = at::ones({size});
  if (begin > 0) fade = fade.minimum(ramp);
  return begin + size < image_size ? fade.minimum(ramp.flip(0)) : fade;
}

}  // namespace

absl::StatusOr<ProcessingRegion> ProcessingRegion::Choose(const Rect& image_bounds,
                                                          const DegradationModel& model,
                                                          Options options) {
  const int64_t factor = model.factor;
  ProcessingRegion region;
  Rect target = options.region.value_or(image_bounds);
  int64_t margin = CeilDiv(kMargin, factor) + 2;
  if (model.kernel.defined()) margin += std::ranges::max(model.kernel.sizes()) / 2;
  if (model.missing.defined()) {
    const Rect holes =
        tensor::FindBounds(tensor::Crop(model.missing, target)).TranslateBy(target.y, target.x);
    if (holes.area() == 0 && !options.may_lack_holes) {
      return absl::InvalidArgumentError(
          absl::StrFormat("region: the %dx%d region at (%d, %d) contains no missing pixel",
                          target.width, target.height, target.x, target.y));
    }
    if (options.only_holes) target = holes;
    margin = inpainting::ComputeMaxSourceMargin(holes);
  }
  if (target.area() == 0) return region;
  region.rect_ = options.crops ? target.ExpandBy(margin).IntersectWith(image_bounds) : image_bounds;
  if (model.missing.defined() && tensor::Crop(model.missing, region.rect_).all().item<bool>()) {
    return absl::InvalidArgumentError(
        absl::StrFormat("region: the %dx%d region at (%d, %d) and its %d-pixel margin contain no "
                        "known pixel; enlarge the region",
                        target.width, target.height, target.x, target.y, margin));
  }

  const Rect output_target = region.target_ = target.ScaleBy(factor);
  region.source_ = target.TranslateBy(-region.rect_.y, -region.rect_.x).ScaleBy(factor);
  if (target != image_bounds && !options.only_holes) {
    region.weight_ =
        at::outer(ComputeFadeWeights(output_target.y, output_target.height,
                                     factor * image_bounds.height, factor * kFadeWidth),
                  ComputeFadeWeights(output_target.x, output_target.width,
                                     factor * image_bounds.width, factor * kFadeWidth))
            .unsqueeze(0);
  }
  if (options.only_holes) {
    region.mask_ = tensor::Crop(model.missing, target);
  } else if (model.missing.defined() && region.weight_.defined()) {
    region.weight_.masked_fill_(tensor::Crop(model.missing, target), 1);
  }
  return region;
}

std::vector<ProcessingRegion> ProcessingRegion::SplitByHoles(const at::Tensor& missing) const {
  std::vector<ProcessingRegion> regions;
  for (const inpainting::HoleGroup& local_group :
       inpainting::PartitionHoles(tensor::Crop(missing, rect_))) {
    const inpainting::HoleGroup group = local_group.TranslateBy(rect_.y, rect_.x);
    ProcessingRegion region;
    region.rect_ = group.crop;
    region.target_ = group.pixels.bounds.IntersectWith(target_);
    if (region.target_.area() == 0) continue;
    region.source_ = region.target_.TranslateBy(-group.crop.y, -group.crop.x);
    region.mask_ = group.pixels.MakeMask(region.target_);
    region.holes_ = group.TranslateBy(-group.crop.y, -group.crop.x);
    regions.push_back(std::move(region));
  }
  return regions;
}

std::vector<ProcessingRegion> ProcessingRegion::SplitBySize(const DegradationModel& model) const {
  const int64_t factor = model.factor;
  const Rect target{target_.y / factor, target_.x / factor, target_.height / factor,
                    target_.width / factor};
  // The parts are not blended, so the effect of a border must vanish within the margin.
  const int64_t margin = CeilDiv(2 * kMargin, factor) +
                         (model.kernel.defined() ? std::ranges::max(model.kernel.sizes()) : 0);
  int64_t row_count = 1, column_count = 1;
  while (target_.area() > kMaxPartArea * row_count * column_count) {
    ++(target.height * column_count > target.width * row_count ? row_count : column_count);
  }
  if (row_count * column_count == 1) return {*this};

  std::vector<ProcessingRegion> regions;
  const int64_t height = CeilDiv(target.height, row_count),
                width = CeilDiv(target.width, column_count);
  for (int64_t i = 0; i < row_count * column_count; ++i) {
    const Rect part = Rect{target.y + i / column_count * height,
                           target.x + i % column_count * width, height, width}
                          .IntersectWith(target);
    ProcessingRegion region;
    region.rect_ = part.ExpandBy(margin).IntersectWith(rect_);
    region.target_ = part.ScaleBy(factor);
    region.source_ = part.TranslateBy(-region.rect_.y, -region.rect_.x).ScaleBy(factor);
    const Rect local = region.target_.TranslateBy(-target_.y, -target_.x);
    if (weight_.defined()) region.weight_ = tensor::Crop(weight_, local);
    if (mask_.defined()) region.mask_ = tensor::Crop(mask_, local);
    if (!mask_.defined() || region.mask_.any().item<bool>()) regions.push_back(std::move(region));
  }
  return regions;
}

Patch ProcessingRegion::MakePatch(const Image& background, const at::Tensor& restored) const {
  at::Tensor values = tensor::Crop(restored, source_);
  if (weight_.defined())
    values = at::lerp(tensor::ToTensor(background.Read(target_)), values, weight_);
  Patch patch{target_.y, target_.x, tensor::ToPixels(values)};
  if (mask_.defined()) {
    patch.mask.resize(mask_.numel());
    at::from_blob(patch.mask.data(), mask_.sizes(), at::kBool).copy_(mask_);
  }
  return patch;
}

}  // namespace recon::pipeline
