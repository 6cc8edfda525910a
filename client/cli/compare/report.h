#pragma once

#include <span>
#include <string>

#include "client/cli/compare/study.h"

namespace recon {

// Returns one row per image, task and method, and one per degraded input.
std::string RenderCsvReport(const StudyPlan& plan, std::span<const ImageResults> images);

// Returns a self-contained HTML page without scripts.
std::string RenderHtmlReport(const StudyPlan& plan, std::span<const ImageResults> images,
                             const v1::GetServerInfoResponse& server);

}  // namespace recon
