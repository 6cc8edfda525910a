// The values of `task` in the metrics and the log. They are the commands of the client.
#pragma once

#include <array>
#include <string_view>

namespace recon::monitoring {

inline constexpr std::string_view kInpaintTask = "inpaint";
inline constexpr std::string_view kDeblurTask = "deblur";
inline constexpr std::string_view kUpscaleTask = "upscale";
inline constexpr std::string_view kDenoiseTask = "denoise";
inline constexpr std::string_view kSampleTask = "sample";
inline constexpr std::array kTaskNames = {kInpaintTask, kDeblurTask, kUpscaleTask, kDenoiseTask,
                                          kSampleTask};

}  // namespace recon::monitoring
