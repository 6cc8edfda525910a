#include "client/cli/file_names.h"

#include <algorithm>
#include <array>
#include <iostream>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace recon {
namespace {

namespace fs = std::filesystem;

std::string GetExtension(const fs::path& path) {
  return absl::AsciiStrToLower(path.extension().string());
}

// Returns why `entry` is neither restored nor searched, or an empty string.
std::string FindSkipReason(const fs::directory_entry& entry, const ListOptions& options) {
  if (entry.path().filename().string().starts_with('.')) return "it is hidden";
  std::error_code ignored;
  if (entry.is_directory(ignored)) {
    const auto is_entry = [&](const fs::path& path) {
      return fs::equivalent(path, entry, ignored);
    };
    if (std::ranges::any_of(options.excluded_directories, is_entry)) {
      return "it contains this command's outputs or masks";
    }
    if (!options.recursive) return "it is a directory (see --recursive)";
    return entry.is_symlink(ignored) ? "it is a symbolic link to a directory" : "";
  }
  if (entry.is_other(ignored)) return "it is not a regular file";
  if (HasInputExtension(entry.path())) return "";
  if (!entry.path().has_extension()) return "it has no extension";
  return absl::StrCat("the format ", GetExtension(entry.path()), " is not supported");
}

// Throws fs::filesystem_error.
void AppendImageFiles(const fs::path& directory, const ListOptions& options,
                      std::vector<fs::path>& paths) {
  std::vector<fs::directory_entry> entries(fs::directory_iterator(directory), {});
  std::ranges::sort(entries);
  for (const fs::directory_entry& entry : entries) {
    if (const std::string reason = FindSkipReason(entry, options); !reason.empty()) {
      std::cerr << absl::StrFormat("recon: skipped %s: %s\n", entry.path().string(), reason);
    } else if (std::error_code ignored; entry.is_directory(ignored)) {
      AppendImageFiles(entry.path(), options, paths);
    } else {
      paths.push_back(entry.path());
    }
  }
}

}  // namespace

std::optional<ImageFormat> GetOutputFormat(const fs::path& path) {
  using enum ImageFormat;
  static const std::map<std::string, ImageFormat> formats = {
      {".png", kPng},   {".apng", kPng},  {".jpg", kJpeg}, {".jpeg", kJpeg},  {".jpe", kJpeg},
      {".jfif", kJpeg}, {".jif", kJpeg},  {".jfi", kJpeg}, {".pjpeg", kJpeg}, {".pjp", kJpeg},
      {".webp", kWebp}, {".tiff", kTiff}, {".tif", kTiff}, {".npy", kNpy}};
  const auto format = formats.find(GetExtension(path));
  return format == formats.end() ? std::nullopt : std::optional(format->second);
}

bool HasInputExtension(const fs::path& path) {
  constexpr auto kReadOnlyExtensions =
      std::to_array<std::string_view>({".heic", ".heif", ".hif", ".avif", ".btf", ".tf8"});
  return GetOutputFormat(path) || std::ranges::contains(kReadOnlyExtensions, GetExtension(path));
}

absl::StatusOr<std::vector<fs::path>> ListImageFiles(const fs::path& directory,
                                                     const ListOptions& options) {
  std::vector<fs::path> paths;
  try {
    AppendImageFiles(directory, options, paths);
  } catch (const fs::filesystem_error& error) {
    return absl::InvalidArgumentError(
        absl::StrCat(error.path1().string(), ": ", error.code().message()));
  }
  if (!paths.empty()) return paths;
  return absl::InvalidArgumentError(directory.string() +
                                    ": has no PNG, JPEG, WebP, TIFF, HEIC, AVIF or .npy file");
}

}  // namespace recon
