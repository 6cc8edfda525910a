#pragma once

#include <string_view>

namespace recon {

// From now on SIGINT, SIGTERM and SIGHUP remove every unfinished AtomicFile, write `message` to
// standard error and exit with 128 plus the signal's number. SIGHUP stays ignored under nohup. A
// write past the file size limit fails instead of raising SIGXFSZ. Call it once. `message` must
// have static storage duration.
void ExitOnTerminationSignal(std::string_view message);

}  // namespace recon
