recon_library(common SOURCES files.cc termination.cc
  LINKS absl::statusor absl::strings absl::str_format)
recon_library(wire SOURCES access.cc grpc_status.cc
  LINKS recon_common recon_proto absl::time OpenSSL::SSL)
recon_library(image
  SOURCES image/decode.cc image/encode.cc image/image.cc image/kernel_text.cc
          image/mask_extraction.cc
          image/formats/heif.cc image/formats/jpeg.cc image/formats/jpeg_segments.cc
          image/formats/npy.cc image/formats/page.cc image/formats/png.cc
          image/formats/signatures.cc image/formats/tiff.cc image/formats/webp.cc
          image/metadata/color_profile.cc image/metadata/exif.cc image/metadata/iptc.cc
          image/metadata/metadata.cc image/metadata/tiff_directory.cc image/metadata/xmp.cc
  LINKS recon_common absl::time libheif libjpeg liblcms libpugixml libvips libwebpmux libz)

add_library(recon_absent_fftw SHARED image/absent_fftw.cc)
set_target_properties(recon_absent_fftw PROPERTIES OUTPUT_NAME fftw3 SOVERSION 3)
