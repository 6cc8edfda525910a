#include "common/image/metadata/color_profile.h"

#include <lcms2.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <memory>

#include "common/image/bytes.h"

namespace recon {
namespace {

// x and y of white, red, green and blue, in the order of cHRM.
using Chromaticities = std::array<double, 8>;
// Maps a sample on 0..1 to linear light on 0..1.
using TransferFunction = std::function<double(double)>;

constexpr Chromaticities kBt709 = {0.3127, 0.3290, 0.640, 0.330, 0.300, 0.600, 0.150, 0.060};

// The code points are those of ITU-T H.273, table 2.
Chromaticities GetChromaticities(uint64_t code_point) {
  switch (code_point) {
    case 5:
      return {0.3127, 0.3290, 0.640, 0.330, 0.290, 0.600, 0.150, 0.060};
    case 6:
    case 7:
      return {0.3127, 0.3290, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070};
    case 9:
      return {0.3127, 0.3290, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046};
    case 11:
      return {0.3140, 0.3510, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060};
    case 12:
      return {0.3127, 0.3290, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060};
    default:
      return kBt709;
  }
}

double DecodeSrgb(double value) {
  return value <= 0.04045 ? value / 12.92 : std::pow((value + 0.055) / 1.055, 2.4);
}

// An ICC curve ends at the display's white, so HDR's reference white (ITU-R BT.2408) maps to it.
// Viewers that support HDR read the profile's cicp tag instead.
double DecodePq(double value) {
  constexpr double kPeakOverReferenceWhite = 10'000.0 / 203;
  const double power = std::pow(value, 32.0 / 2523);
  const double ratio = std::max(power - 107.0 / 128, 0.0) / (2413.0 / 128 - 2392.0 / 128 * power);
  return kPeakOverReferenceWhite * std::pow(ratio, 8192.0 / 1305);
}

double DecodeHlg(double value) {
  constexpr double kReferenceWhite = 0.26496;  // The scene light of the signal 0.75.
  const double light = value <= 0.5
                           ? value * value / 3
                           : (std::exp((value - 0.55991073) / 0.17883277) + 0.28466892) / 12;
  return light / kReferenceWhite;
}

TransferFunction MakePowerFunction(double exponent) {
  return [exponent](double value) { return std::pow(value, exponent); };
}

// ITU-T H.273, table 3. Viewers show stills with the camera curves 1, 6, 14 and 15 as sRGB.
TransferFunction GetTransferFunction(uint64_t code_point) {
  switch (code_point) {
    case 4:
      return MakePowerFunction(2.2);
    case 5:
      return MakePowerFunction(2.8);
    case 8:
      return MakePowerFunction(1);
    case 16:
      return DecodePq;
    case 17:
      return MakePowerFunction(2.6);
    case 18:
      return DecodeHlg;
    default:
      return DecodeSrgb;
  }
}

// `cicp` is the data of a cICP chunk, or empty.
std::string BuildProfile(const Chromaticities& xy, const TransferFunction& transfer,
                         std::string_view cicp, bool is_grey) {
  std::array<cmsUInt16Number, 1024> table{};
  for (size_t i = 0; i < table.size(); ++i) {
    const double light = transfer(static_cast<double>(i) / (table.size() - 1));
    table[i] = std::lround(UINT16_MAX * std::min(light, 1.0));
  }
  const std::unique_ptr<cmsToneCurve, decltype(&cmsFreeToneCurve)> curve(
      cmsBuildTabulatedToneCurve16(nullptr, table.size(), table.data()), cmsFreeToneCurve);
  const std::array curves = {curve.get(), curve.get(), curve.get()};
  const cmsCIExyY white{xy[0], xy[1], 1};
  const cmsCIExyYTRIPLE primaries{{xy[2], xy[3], 1}, {xy[4], xy[5], 1}, {xy[6], xy[7], 1}};
  const std::unique_ptr<void, decltype(&cmsCloseProfile)> profile(
      is_grey ? cmsCreateGrayProfile(cmsD50_xyY(), curve.get())
              : cmsCreateRGBProfile(&white, &primaries, curves.data()),
      cmsCloseProfile);
  if (profile == nullptr) return "";  // The chromaticities are degenerate.
  if (!cicp.empty() && !is_grey) {
    const cmsVideoSignalType signal{static_cast<uint8_t>(cicp[0]), static_cast<uint8_t>(cicp[1]), 0,
                                    static_cast<uint8_t>(cicp[3])};
    cmsWriteTag(profile.get(), cmsSigcicpTag, &signal);
  }
  cmsUInt32Number size = 0;
  cmsSaveProfileToMem(profile.get(), nullptr, &size);
  std::string bytes(size, '\0');
  if (cmsSaveProfileToMem(profile.get(), bytes.data(), &size) == 0) return "";
  // Replace the header's creation time with a constant, so that the output is deterministic.
  constexpr size_t kDatePosition = 24;
  return bytes.replace(kDatePosition, 12, std::string_view("\x07\xD0\0\1\0\1\0\0\0\0\0\0", 12));
}

}  // namespace

std::string GetIccProfile(const ColorSpace& color_space, bool is_grey) {
  const auto& chunks = color_space.png_chunks;
  if (!color_space.icc_profile.empty()) return color_space.icc_profile;
  if (chunks.contains("cICP")) {
    const std::string& cicp = chunks.at("cICP");
    return BuildProfile(GetChromaticities(ReadBigEndian(cicp, 0, 1)),
                        GetTransferFunction(ReadBigEndian(cicp, 1, 1)), cicp, is_grey);
  }
  if (chunks.contains("sRGB")) return "";

  const auto read_number = [&](const char* type, size_t index) {
    return static_cast<double>(ReadBigEndian(chunks.at(type), 4 * index, 4)) / 100'000;
  };
  Chromaticities xy = kBt709;
  for (size_t i = 0; i < xy.size() && chunks.contains("cHRM"); ++i) xy[i] = read_number("cHRM", i);
  // Encoders write a gamma of 1 / 2.2 as the approximation of sRGB's curve.
  const double gamma = chunks.contains("gAMA") ? read_number("gAMA", 0) : 0;
  const bool has_srgb_curve = gamma == 0 || std::abs(gamma - 1 / 2.2) < 1e-3;
  if (has_srgb_curve && xy == kBt709) return "";
  return BuildProfile(xy, gamma == 0 ? DecodeSrgb : MakePowerFunction(1 / gamma), "", is_grey);
}

}  // namespace recon
