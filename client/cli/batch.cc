#include "client/cli/batch.h"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <iostream>
#include <thread>
#include <vector>

#include "absl/strings/str_format.h"
#include "client/cli/batch_plan.h"
#include "client/cli/progress_bar.h"
#include "client/cli/restore.h"
#include "common/files.h"
#include "common/reasons.h"
#include "common/status.h"

namespace recon {
namespace {

namespace fs = std::filesystem;
using absl::StrFormat;

// Allows one image to be decoded and one to be encoded while another job runs.
constexpr size_t kMaxConcurrentJobs = 4;

bool ShouldSkipInput(const RestoreOptions& options) {
  std::error_code ignored;  // The job reports an invalid output path.
  if (!options.skip_existing || options.job.output.path == kStandardStream ||
      !fs::exists(options.job.output.path, ignored)) {
    return false;
  }
  std::cerr << StrFormat("recon: skipped %s: %s exists\n", options.job.input,
                         options.job.output.path);
  return true;
}

absl::Status RestoreSingleFile(const Client& client, RestoreOptions options) {
  options.job.input = options.inputs[0];
  if (ShouldSkipInput(options)) return absl::OkStatus();
  if (IsDirectory(options.job.degradation.mask)) {
    ASSIGN_OR_RETURN(options.job.degradation.mask,
                     MaskDirectory(options.job.degradation.mask)
                         .FindMask(fs::path(options.job.input).filename()));
  }
  return RestoreImage(client, options);
}

// Returns OK if no file failed, or else an error with the code and reason of the first failure.
absl::Status SummarizeFailures(std::vector<absl::Status> statuses) {
  const size_t file_count = statuses.size();
  std::erase(statuses, absl::OkStatus());
  if (statuses.empty()) return absl::OkStatus();
  return AddErrorContext(
      StrFormat("%d of %d files failed; first error", statuses.size(), file_count), statuses[0]);
}

}  // namespace

absl::Status RunCommand(const Client& client, const RestoreOptions& options) {
  if (options.task == RestoreTask::kSample) return RestoreImage(client, options);
  if (options.inputs.size() == 1 && !IsDirectory(options.inputs[0]) &&
      !IsDirectory(options.job.output.path) && !options.job.output.path.ends_with('/')) {
    return RestoreSingleFile(client, options);
  }
  ASSIGN_OR_RETURN(std::vector<BatchItem> items, PlanBatch(options));
  std::erase_if(items, [](const BatchItem& item) { return ShouldSkipInput(item.options); });
  if (items.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const v1::GetServerInfoResponse info, client.GetServerInfo());

  BatchProgress progress(items.size());
  std::vector<absl::Status> statuses(items.size());
  const auto run_item = [&](size_t index) {
    const auto& [item_options, item_status] = items[index];
    absl::Status& status = statuses[index] = item_status;
    if (status.ok()) {
      std::error_code ignored;  // The job reports an invalid output path.
      fs::create_directories(fs::path(item_options.job.output.path).parent_path(), ignored);
      status = RestoreImage(client, item_options,
                            [&](double fraction) { progress.Update(index, fraction); });
    }
    if (!status.ok()) {
      WriteLine(std::cerr, StrFormat("recon: %s: %s", item_options.job.input, status.message()));
    }
    progress.Finish(index);
  };
  std::atomic<size_t> next_index = 0;
  std::vector<std::thread> threads(
      std::clamp<size_t>(info.limits().max_queue(), 1, kMaxConcurrentJobs));
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (size_t i = next_index++; i < items.size(); i = next_index++) run_item(i);
    });
  }
  for (std::thread& thread : threads) thread.join();
  // Retry rejected files serially: this batch's own jobs may have kept the server at capacity for
  // longer than the retry timeout.
  for (size_t i = 0; i < items.size() && items.size() > 1; ++i) {
    if (RetryAfter(statuses[i])) run_item(i);
    if (RetryAfter(statuses[i])) break;
  }
  return SummarizeFailures(std::move(statuses));
}

}  // namespace recon
