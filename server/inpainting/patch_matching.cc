#include "server/inpainting/patch_matching.h"

#include "server/inpainting/patch_grid.h"
#include "server/tensor/image_ops.h"
#include "server/tensor/masks.h"

namespace recon::inpainting {
namespace {

// The values are empirical. tests/quality guards their combined effect on PSNR.
struct MatchingConstants {
  // In pixels.
  static constexpr int64_t kPatchSide = 6;
  // In pixels. In a narrower gap, the initial fill is more accurate.
  static constexpr int64_t kMinHoleWidth = 7;
  // The weight of a filled pixel in the patch distance, relative to a known pixel.
  static constexpr double kFilledWeight = 0.3;
  // This fraction of a patch's mean colour is subtracted, so that structure has more weight than
  // colour.
  static constexpr double kSubtractedMeanFraction = 0.5;
  // The number of times that every target patch is matched and replaced.
  static constexpr int kIterationCount = 2;
};

constexpr PatchGrid kPatches(MatchingConstants::kPatchSide);

at::Tensor ComputeMeanColors(const at::Tensor& patches) {
  return patches.mean({2, 3}, /*keepdim=*/true);
}

at::Tensor ComputePatchDescriptors(const at::Tensor& patches) {
  return at::sub(patches, ComputeMeanColors(patches), MatchingConstants::kSubtractedMeanFraction);
}

at::Tensor ConcatenateIntoRows(const at::Tensor& first, const at::Tensor& second) {
  return at::cat({first, second}, 1).flatten(1);
}

at::Tensor ReplaceWithNearestPatches(const at::Tensor& image, const at::Tensor& known_mask,
                                     const at::Tensor& wide_hole_mask) {
  const at::Tensor source_corners = kPatches.FindSourceCorners(known_mask);
  if (source_corners.size(0) == 0) return image;
  const at::Tensor sources = kPatches.ExtractPatches(image, source_corners),
                   descriptors = ComputePatchDescriptors(sources);
  const at::Tensor source_rows =
      ConcatenateIntoRows(descriptors.square().sum(1, /*keepdim=*/true), -2 * descriptors);

  const Rect image_bounds = tensor::GetBounds(image),
             grid = kPatches.ComputePaddedBounds(image_bounds);
  const at::Tensor padded_image = tensor::CropWithReflection(image, grid),
                   known = tensor::CropWithReflection(known_mask, grid);
  const at::Tensor blended = padded_image.new_zeros(padded_image.sizes());
  const at::Tensor targets =
      kPatches.stride() *
      (kPatches.ComputePatchMeans(tensor::CropWithReflection(wide_hole_mask, grid))[0] > 0)
          .nonzero();
  for (const at::Tensor& corners : targets.split(PatchGrid::kBatchSize)) {
    const at::Tensor target = kPatches.ExtractPatches(padded_image, corners);
    const at::Tensor weights =
        kPatches.ExtractPatches(known, corners).clamp_min(MatchingConstants::kFilledWeight);
    // The weighted squared distances, up to a constant per target.
    const at::Tensor distances =
        ConcatenateIntoRows(weights, weights * ComputePatchDescriptors(target)).mm(source_rows.t());
    const at::Tensor best = sources.index_select(0, distances.argmin(1));
    kPatches.Blend(best - ComputeMeanColors(best) + ComputeMeanColors(target), corners, blended);
  }
  return at::where(
      wide_hole_mask > 0,
      tensor::Crop(blended, {-grid.y, -grid.x, image_bounds.height, image_bounds.width}), image);
}

}  // namespace

at::Tensor RefineByPatchMatching(const at::Tensor& image, const at::Tensor& known_mask) {
  const at::Tensor wide_hole_mask =
      tensor::OpenMask(known_mask == 0, MatchingConstants::kMinHoleWidth).to(at::kFloat);
  if (!wide_hole_mask.any().item<bool>()) return image;
  at::Tensor refined = image;
  for (int i = 0; i < MatchingConstants::kIterationCount; ++i) {
    refined = ReplaceWithNearestPatches(refined, known_mask, wide_hole_mask);
  }
  return refined;
}

}  // namespace recon::inpainting
