// The readers and writers of the supported formats, each in the file of its name. A reader parses
// only headers. All may throw vips::VError.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/image/formats/page.h"

namespace recon {

struct FileFormat {
  std::string_view name;
  PageHeaders (*read)(std::string_view file) = nullptr;  // Null if it is not supported.
};

// Detects the format from the signature of `file`. Returns nullopt for an unknown signature.
std::optional<FileFormat> DetectFormat(std::string_view file);

PageHeaders ReadPng(std::string_view file);
PageHeaders ReadJpeg(std::string_view file);
PageHeaders ReadWebp(std::string_view file);
PageHeaders ReadTiff(std::string_view file);
PageHeaders ReadHeif(std::string_view file);  // HEIC and AVIF.
PageHeaders ReadNpy(std::string_view file);

// Each takes upright grey or RGB pixels in a sample type that the format can hold.
std::string WritePng(Page page);
std::string WriteJpeg(Page page, int quality);
std::string WriteWebp(Page page);
std::string WriteTiff(std::span<Page> pages);
// float32, as (H, W) for one channel and otherwise as (H, W, C).
std::string WriteNpy(const VImage& pixels);

}  // namespace recon
