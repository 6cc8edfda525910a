// Early returns and context for functions that return absl::Status or absl::StatusOr.
#pragma once

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace recon {

// Prefixes the message of an error with `context` and ": ". Preserves its code and payloads.
inline absl::Status AddErrorContext(std::string_view context, const absl::Status& status) {
  if (status.ok()) return status;
  absl::Status result(status.code(), absl::StrCat(context, ": ", status.message()));
  status.ForEachPayload(
      [&](std::string_view type, const absl::Cord& value) { result.SetPayload(type, value); });
  return result;
}

template <class T>
absl::StatusOr<T> AddErrorContext(std::string_view context, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return AddErrorContext(context, result.status());
}

}  // namespace recon

#define RETURN_IF_ERROR(expression)                                         \
  do {                                                                      \
    if (absl::Status failure = (expression); !failure.ok()) return failure; \
  } while (false)

// ASSIGN_OR_RETURN(const int n, Parse(text));
#define ASSIGN_OR_RETURN(target, expression) \
  RECON_ASSIGN_OR_RETURN(RECON_JOIN(status_or_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarations.
#define RECON_ASSIGN_OR_RETURN(holder, target, expression) \
  auto holder = (expression);                              \
  if (!holder.ok()) return std::move(holder).status();     \
  target = *std::move(holder)
// NOLINTEND(bugprone-macro-parentheses)
#define RECON_JOIN(a, b) RECON_JOIN_EXPANDED(a, b)
#define RECON_JOIN_EXPANDED(a, b) a##b
