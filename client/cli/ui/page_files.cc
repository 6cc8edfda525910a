#include "client/cli/ui/page_files.h"

#include <span>

namespace recon {
namespace {

// NOLINTBEGIN(modernize-avoid-c-arrays,clang-diagnostic-c23-extensions): #embed sets the sizes.
constexpr unsigned char kIndex[] = {
#embed "page/index.html"
};
constexpr unsigned char kStyle[] = {
#embed "page/style.css"
};
constexpr unsigned char kApi[] = {
#embed "page/api.js"
};
constexpr unsigned char kApp[] = {
#embed "page/app.js"
};
constexpr unsigned char kMaskEditor[] = {
#embed "page/mask_editor.js"
};
constexpr unsigned char kResultPanel[] = {
#embed "page/result_panel.js"
};
constexpr unsigned char kViewer[] = {
#embed "page/viewer.js"
};
// NOLINTEND(modernize-avoid-c-arrays,clang-diagnostic-c23-extensions)

PageFile MakePageFile(const char* path, const char* media_type,
                      std::span<const unsigned char> bytes) {
  return {path, media_type, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}};
}

}  // namespace

std::vector<PageFile> ListPageFiles() {
  constexpr const char* kScript = "text/javascript";
  return {MakePageFile("/", "text/html", kIndex),
          MakePageFile("/style.css", "text/css", kStyle),
          MakePageFile("/api.js", kScript, kApi),
          MakePageFile("/app.js", kScript, kApp),
          MakePageFile("/mask_editor.js", kScript, kMaskEditor),
          MakePageFile("/result_panel.js", kScript, kResultPanel),
          MakePageFile("/viewer.js", kScript, kViewer)};
}

}  // namespace recon
