find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)

recon_import(libheif libheif/heif.h heif)
# Its package file would enable TLS, compression and asynchronous DNS, which loopback does not need.
recon_import(libhttplib httplib.h)
recon_import(libjpeg jpeglib.h jpeg)
recon_import(liblcms lcms2.h lcms2)
recon_import(libpugixml pugixml.hpp pugixml)
recon_import(libwebpmux webp/mux.h webpmux webp)
recon_import(libz zlib.h z)
recon_import(libvips vips/vips8 vips-cpp vips gobject-2.0 glib-2.0)
get_filename_component(glib_directory ${glib-2.0_LIBRARY} DIRECTORY)
target_include_directories(libvips INTERFACE
  ${libvips_INCLUDE}/glib-2.0 ${glib_directory}/glib-2.0/include)
