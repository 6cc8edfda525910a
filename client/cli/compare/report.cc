#include "client/cli/compare/report.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "client/cli/requests.h"

namespace recon {
namespace {

using absl::StrAppend;
using absl::StrAppendFormat;
using absl::StrFormat;

constexpr const char* kHtmlHead = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>recon compare</title>
<style>
body { font: 15px/1.4 system-ui, sans-serif; color: #222; max-width: 70em; margin: 2em auto; padding: 0 1em }
h2 { border-bottom: 1px solid #ccc; margin-top: 2em }
table { width: 100%; table-layout: fixed; border-spacing: 6px; font-size: 13px }
th, td { text-align: left; vertical-align: top; overflow-wrap: anywhere }
img { display: block; width: 100%; image-rendering: pixelated }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(16em, 1fr)); gap: 1.5em }
.charts div div { height: 1.3em; background: #0b6bcb }
</style>
<h1>recon compare</h1>
)";

// Quotes `text` as a CSV field, so that a spreadsheet cannot evaluate a file name as a formula.
std::string QuoteCsvField(std::string_view text) {
  const bool is_formula = text.find_first_of("=+-@\t\r\n ") == 0;
  return absl::StrCat(is_formula ? "\"'" : "\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

std::string FormatCsvScore(const v1::ScoreResponse& score) {
  return StrFormat("%.3f,%s,%s", score.psnr(),
                   score.has_ssim() ? StrFormat("%.4f", score.ssim()) : "",
                   score.has_lpips() ? StrFormat("%.4f", score.lpips()) : "");
}

std::string EscapeHtml(std::string_view text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

std::string RenderImageCell(std::string_view file, const char* type, std::string_view caption) {
  return StrFormat("<td><img alt=\"\" src=\"data:image/%s;base64,%s\">%s", type,
                   absl::Base64Escape(file), caption);
}

std::string FormatCaption(const v1::ScoreResponse& score) {
  return StrFormat("%.1f dB%s", score.psnr(),
                   score.has_lpips() ? StrFormat(", LPIPS %.3f", score.lpips()) : "");
}

struct Metric {
  const char* title;
  int decimals;
  double (*get_value)(const Run& run);  // NaN if it was not measured.
};

constexpr std::array kMetrics = {
    Metric{"PSNR in dB; higher is better", 2, [](const Run& run) { return run.score.psnr(); }},
    Metric{"LPIPS; lower is better", 3,
           [](const Run& run) { return run.score.has_lpips() ? run.score.lpips() : NAN; }},
    Metric{"Seconds", 2, [](const Run& run) { return run.restored.result.run_seconds(); }}};

// Renders a bar chart of each method's mean of `metric`. The axis starts at zero. A method that
// failed on any image has no mean, since it could not be compared with the others.
std::string RenderChart(const StudyPlan& plan, std::span<const ImageResults> images, size_t task,
                        const Metric& metric) {
  std::vector<double> means(plan.methods.size());
  for (const ImageResults& image : images) {
    for (const auto [mean, run] : std::views::zip(means, image.tasks[task].runs)) {
      mean += run.status.ok() ? metric.get_value(run) / static_cast<double>(images.size()) : NAN;
    }
  }
  const double max_mean =
      std::ranges::fold_left(means, NAN, [](double a, double b) { return std::fmax(a, b); });
  if (std::isnan(max_mean)) return "";
  std::string html =
      StrFormat("<div><b>%s</b><table><col style=\"width:40%%\"><col><col style=\"width:4em\">",
                metric.title);
  for (const auto [method, mean] : std::views::zip(plan.methods, means)) {
    StrAppend(&html, "<tr><td>", EscapeHtml(method.name));
    html += std::isnan(mean)
                ? "<td>failed<td>"
                : StrFormat("<td><div style=\"width:%.1f%%\"></div><td>%.*f",
                            std::isinf(mean) ? 100 : 100 * mean / max_mean, metric.decimals, mean);
  }
  return html + "</table></div>\n";
}

std::string RenderImageGrid(const StudyPlan& plan, std::span<const ImageResults> images,
                            size_t task) {
  std::string html = "<table><tr><th>Original<th>Degraded";
  for (const StudyMethod& method : plan.methods) StrAppend(&html, "<th>", EscapeHtml(method.name));
  for (const ImageResults& image : images) {
    const TaskResults& results = image.tasks[task];
    StrAppend(&html, "\n<tr>", RenderImageCell(image.clean_image, "png", EscapeHtml(image.name)),
              results.degraded_image.empty()
                  ? "<td>"
                  : RenderImageCell(results.degraded_image, "png", FormatCaption(results.score)));
    for (const Run& run : results.runs) {
      html += run.status.ok() ? RenderImageCell(run.restored.image, "png", FormatCaption(run.score))
                              : "<td>Failed: " + EscapeHtml(run.status.message());
    }
  }
  return html + "</table>\n";
}

std::string RenderTrajectories(const StudyPlan& plan, const ImageResults& image, size_t task) {
  std::string html =
      StrFormat("<h3>The estimate x&#770;<sub>0</sub> at intermediate steps, for %s</h3><table>",
                EscapeHtml(image.name));
  for (const auto [method, run] : std::views::zip(plan.methods, image.tasks[task].runs)) {
    if (run.trajectory.empty()) continue;
    StrAppend(&html, "\n<tr><th style=\"width:8em\">", EscapeHtml(method.name));
    for (const v1::Progress& progress : run.trajectory) {
      html += RenderImageCell(progress.preview_jpeg(), "jpeg",
                              StrFormat("step %d of %d", progress.step(), progress.total_steps()));
    }
  }
  return html + "</table>\n";
}

// Returns the columns from `solver` on.
std::string FormatCsvRun(const Run& run) {
  if (!run.status.ok()) return ",,,,,," + QuoteCsvField(run.status.message());
  const v1::Result& result = run.restored.result;
  return StrFormat("%s,%d,%.3f,%s,", GetSolverFlagName(result.solver()), result.total_steps(),
                   result.run_seconds(), FormatCsvScore(run.score));
}

}  // namespace

std::string RenderCsvReport(const StudyPlan& plan, std::span<const ImageResults> images) {
  std::string csv = "image,task,method,solver,steps,seconds,psnr,ssim,lpips,error\n";
  for (const ImageResults& image : images) {
    for (const auto [task, results] : std::views::zip(plan.tasks, image.tasks)) {
      const std::string key = absl::StrCat(QuoteCsvField(image.name), ",", task.name);
      if (!results.degraded_image.empty()) {
        StrAppend(&csv, key, ",input,,,,", FormatCsvScore(results.score), ",\n");
      }
      for (const auto [method, run] : std::views::zip(plan.methods, results.runs)) {
        StrAppend(&csv, key, ",",
                  method.name.contains(':') ? QuoteCsvField(method.name) : method.name, ",",
                  FormatCsvRun(run), "\n");
      }
    }
  }
  return csv;
}

std::string RenderHtmlReport(const StudyPlan& plan, std::span<const ImageResults> images,
                             const v1::GetServerInfoResponse& server) {
  std::string html = kHtmlHead;
  StrAppendFormat(&html,
                  "<p>Model %s, on %s in %s, with seed %d. Every method receives the same "
                  "measurements. The charts "
                  "are means over the images (%d).\n",
                  EscapeHtml(server.model().name()), EscapeHtml(server.kernels()),
                  EscapeHtml(server.precision()), plan.seed, images.size());
  for (size_t task = 0; task < plan.tasks.size(); ++task) {
    StrAppend(&html, "<h2>", plan.tasks[task].title, "</h2>\n<section class=\"charts\">");
    for (const Metric& metric : kMetrics) html += RenderChart(plan, images, task, metric);
    StrAppend(&html, "</section>\n", RenderImageGrid(plan, images, task),
              RenderTrajectories(plan, images.front(), task));
  }
  return html;
}

}  // namespace recon
