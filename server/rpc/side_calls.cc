#include "server/rpc/side_calls.h"

#include "absl/strings/str_format.h"
#include "common/status.h"
#include "server/image_metrics/psnr_ssim.h"
#include "server/rpc/images.h"
#include "server/rpc/messages.h"
#include "server/rpc/requests.h"

namespace recon::rpc {
namespace {

absl::StatusOr<Image> ReadScoredImage(const v1::Image& source) {
  // Noise moves values slightly outside 0..1. A much larger magnitude indicates another scale, such
  // as 0..255.
  constexpr double kMaxMagnitude = 8;
  ASSIGN_OR_RETURN(Image image, ReadImage(source));
  if (image.sample_type() != SampleType::kOther) return image;
  const auto [low, high] = image.FindExtremes();
  if (std::max(-low, high) <= kMaxMagnitude) return image;
  return absl::InvalidArgumentError(
      absl::StrFormat("has values from %g to %g; scores need the scale 0..1", low, high));
}

}  // namespace

absl::StatusOr<std::deque<v1::DegradeResponse>> DegradeImage(const v1::DegradeRequest& request,
                                                             const std::stop_token& stop_token) {
  ASSIGN_OR_RETURN(Encoding encoding, ReadEncoding(request.format(), request.jpeg_quality(),
                                                   request.strip_metadata()));
  encoding.options.stop_token = stop_token;
  const uint64_t seed = GetOrDrawSeed(request);
  ASSIGN_OR_RETURN(const pipeline::DegradeRequest parsed,
                   ParseRequest(request, seed, encoding.options.format));
  ASSIGN_OR_RETURN(const pipeline::DegradeResult degraded, pipeline::Degrade(parsed));

  std::deque<v1::DegradeResponse> messages;
  ASSIGN_OR_RETURN(const std::string file, WritePages(degraded.pages, encoding));
  AppendParts(file, &v1::DegradeResponse::mutable_image_part, messages);
  if (degraded.mask) {
    ASSIGN_OR_RETURN(const std::string mask, degraded.mask->Encode(ImageFormat::kPng));
    AppendParts(mask, &v1::DegradeResponse::mutable_mask_part, messages);
  }
  v1::DegradeResult& result = *messages.emplace_back().mutable_result();
  *result.mutable_shape() = GetShape(degraded.pages.back());
  result.set_seed(seed);
  return messages;
}

absl::StatusOr<v1::ScoreResponse> ScoreImage(const v1::ScoreRequest& request,
                                             const std::optional<image_metrics::Lpips>& lpips) {
  ASSIGN_OR_RETURN(const Image image, AddErrorContext("image", ReadScoredImage(request.image())));
  ASSIGN_OR_RETURN(const Image reference,
                   AddErrorContext("reference", ReadScoredImage(request.reference())));
  const Rect image_bounds = image.bounds(), expected = reference.bounds();
  if (image_bounds != expected) {
    return absl::InvalidArgumentError(
        absl::StrFormat("image: is %dx%d; it must have the reference's size, %dx%d",
                        image_bounds.width, image_bounds.height, expected.width, expected.height));
  }
  const auto pair = at::broadcast_tensors(
      {tensor::ToTensor(image.Read(image_bounds)), tensor::ToTensor(reference.Read(image_bounds))});
  v1::ScoreResponse response;
  response.set_psnr(image_metrics::ComputePsnr(pair[0], pair[1]));
  if (const auto ssim = image_metrics::ComputeSsim(pair[0], pair[1])) response.set_ssim(*ssim);
  if (const auto distance = lpips ? (*lpips)(pair[0], pair[1]) : std::nullopt) {
    response.set_lpips(*distance);
  }
  return response;
}

}  // namespace recon::rpc
