// Long computations that their caller can pause or cancel between iterations.
#pragma once

#include <exception>
#include <generator>
#include <stop_token>
#include <variant>

namespace recon::tensor {

// A coroutine that yields once for each iteration, and stores its result through a reference
// parameter. It does nothing until it is iterated. It takes its other parameters by value, since it
// outlives the call.
using Iterations = std::generator<std::monostate>;

// CatchAsStatus converts it to CANCELLED.
class OperationCancelled : public std::exception {};

inline void ThrowIfStopRequested(const std::stop_token& stop_token) {
  if (stop_token.stop_requested()) throw OperationCancelled();
}

inline void RunToCompletion(Iterations iterations, const std::stop_token& stop_token = {}) {
  for ([[maybe_unused]] const std::monostate pause : iterations) ThrowIfStopRequested(stop_token);
}

}  // namespace recon::tensor
