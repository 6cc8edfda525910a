#pragma once

#include <c10/util/Exception.h>

#include <exception>
#include <new>

#include "common/reasons.h"
#include "server/tensor/iterations.h"

namespace recon::tensor {

// Runs `body` and converts exceptions, mainly LibTorch's, to a Status. `body` returns a Status or a
// StatusOr.
template <class Body>
auto CatchAsStatus(const Body& body) -> decltype(body()) {
  try {
    return body();
  } catch (const OperationCancelled&) {
    return absl::CancelledError("the job was cancelled");
  } catch (const c10::OutOfMemoryError& error) {
    return Error(kOutOfMemory, error.what_without_backtrace());
  } catch (const c10::Error& error) {
    return absl::InternalError(error.what_without_backtrace());
  } catch (const std::bad_alloc&) {
    return Error(kOutOfMemory, "the server is out of memory");
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

}  // namespace recon::tensor
