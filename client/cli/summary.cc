#include "client/cli/summary.h"

#include <algorithm>
#include <ranges>

#include "client/cli/running_statistics.h"
#include "common/files.h"
#include "common/status.h"

namespace recon {
namespace {

absl::StatusOr<float> WriteSummary(const SummaryFiles& files) {
  std::vector<RunningStatistics> page_statistics;  // One for each page.
  std::vector<Image> pages;
  for (const std::filesystem::path& path : files.samples) {
    ASSIGN_OR_RETURN(const std::string file, ReadFile(path, INT64_MAX));
    ASSIGN_OR_RETURN(pages, Image::DecodePages(file));
    page_statistics.resize(pages.size());
    for (auto [statistics, page] : std::views::zip(page_statistics, pages))
      statistics.Add(page.Read(page.bounds()));
  }
  Pixels map{.channels = 1};
  for (const Image& page : pages) map.width = std::max(map.width, page.bounds().width);
  for (auto [statistics, page] : std::views::zip(page_statistics, pages)) {
    page = page.Paste(std::array{Patch{.pixels = statistics.mean()}});
    const Pixels deviation = statistics.ComputeStandardDeviation();
    for (const auto row : deviation.values | std::views::chunk(deviation.width)) {
      map.values.append_range(row);
      map.values.resize(++map.height * map.width);
    }
  }
  ASSIGN_OR_RETURN(const std::string mean, Image::EncodePages(pages, files.encode_options));
  RETURN_IF_ERROR(WriteFile(files.mean, mean));
  const float max_deviation = std::ranges::max(map.values);
  for (float& value : map.values) value /= kWhiteDeviation;
  ASSIGN_OR_RETURN(const std::string map_file, Image(map).Encode(ImageFormat::kPng));
  RETURN_IF_ERROR(WriteFile(files.map, map_file));
  return max_deviation;
}

}  // namespace

const WriteSummaryFunction kReconWriteSummary = WriteSummary;

}  // namespace recon
