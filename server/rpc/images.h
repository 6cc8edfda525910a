// Converts images from and to the messages of the API.
#pragma once

#include <ATen/ATen.h>

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/image/image.h"
#include "recon/v1/reconstructor.pb.h"
#include "server/tensor/pixels.h"

namespace recon::rpc {

// Decodes the pages of a file, or a tensor as one page. Rejects values that are not finite.
absl::StatusOr<std::vector<Image>> ReadPages(const v1::Image& image);
// Like ReadPages, but requires exactly one page.
absl::StatusOr<Image> ReadImage(const v1::Image& image);

struct Encoding {
  EncodeOptions options;
  bool is_raw = false;  // FORMAT_FLOAT32: the values of a .npy file, without header or alpha.
};

// `jpeg_quality` is the request's field, where 0 means unset.
absl::StatusOr<Encoding> ReadEncoding(v1::Format format, uint32_t jpeg_quality,
                                      bool strip_metadata);
absl::StatusOr<std::string> WritePages(std::span<const Image> pages, const Encoding& encoding);

v1::Shape GetShape(const Image& image);

}  // namespace recon::rpc
