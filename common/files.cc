#include "common/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <mutex>
#include <random>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status.h"

namespace recon {
namespace {

namespace fs = std::filesystem;

absl::Status MakeWriteError(const fs::path& path, int error = errno) {
  absl::Status status = absl::ErrnoToStatus(error, "cannot write " + path.string());
  if (!absl::IsResourceExhausted(status) && !absl::IsUnavailable(status)) return status;
  return absl::AbortedError(status.message());
}

struct TemporaryNames {
  std::mutex mutex;
  std::set<fs::path> paths;
};

// It is never destroyed, since a signal may arrive while the process exits.
TemporaryNames& GetTemporaryNames() {
  static auto& names = *new TemporaryNames;
  return names;
}

// linkat needs this path to give a name to an O_TMPFILE file.
std::string GetDescriptorPath(int descriptor) { return absl::StrCat("/proc/self/fd/", descriptor); }

}  // namespace

absl::StatusOr<std::string> ReadFile(const fs::path& path, int64_t max_bytes) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  std::array<char, 1 << 16> buffer{};
  while (file) {
    file.read(buffer.data(), buffer.size());
    bytes.append(buffer.data(), file.gcount());
    if (std::ssize(bytes) > max_bytes) {
      return absl::InvalidArgumentError(
          absl::StrCat(path.string(), " is larger than the limit of ", max_bytes >> 20, " MiB"));
    }
  }
  if (!file.eof()) return absl::ErrnoToStatus(errno, "cannot read " + path.string());
  return bytes;
}

absl::StatusOr<AtomicFile> AtomicFile::Create(const fs::path& path) {
  std::error_code error;
  // Resolve symbolic links, so that the target is replaced and the link is preserved.
  const fs::path target = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error) return MakeWriteError(path, error.value());
  const fs::file_status target_status = fs::status(target, error);
  if (fs::exists(target_status) && !fs::is_regular_file(target_status)) {
    return absl::InvalidArgumentError(absl::StrCat("cannot write ", path.string(), ": not a file"));
  }
  if (fs::exists(target_status) && access(target.c_str(), W_OK) != 0) return MakeWriteError(path);
  const mode_t mode =
      fs::exists(target_status) ? static_cast<mode_t>(target_status.permissions()) : 0666;
  const fs::path directory = target.parent_path();
  const int descriptor = open(directory.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
  if (descriptor < 0 && errno != EOPNOTSUPP && errno != EISDIR) return MakeWriteError(path);
  AtomicFile file(target, descriptor);
  if (access(GetDescriptorPath(file.descriptor_).c_str(), F_OK) == 0) return file;
  // NFS and FAT have no O_TMPFILE.
  if (file.descriptor_ >= 0) close(std::exchange(file.descriptor_, -1));
  RETURN_IF_ERROR(file.CreateTemporaryName([&](const char* name) {
    file.descriptor_ = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return file.descriptor_ >= 0;
  }));
  return file;
}

AtomicFile::AtomicFile(fs::path path, int descriptor)
    : path_(std::move(path)), descriptor_(descriptor) {}

AtomicFile::AtomicFile(AtomicFile&& other) noexcept
    : path_(std::move(other.path_)),
      temporary_(std::exchange(other.temporary_, {})),
      descriptor_(std::exchange(other.descriptor_, -1)) {}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (temporary_.empty()) return;
  unlink(temporary_.c_str());  // After Commit, this path no longer exists.
  TemporaryNames& names = GetTemporaryNames();
  const std::lock_guard lock(names.mutex);
  names.paths.erase(temporary_);
}

absl::Status AtomicFile::CreateTemporaryName(absl::FunctionRef<bool(const char*)> create) {
  const fs::path name =
      path_.parent_path() / absl::StrCat(".recon-", absl::Hex(std::random_device()()), ".part");
  TemporaryNames& names = GetTemporaryNames();
  const std::lock_guard lock(names.mutex);
  if (!create(name.c_str())) return MakeWriteError(path_);
  names.paths.insert(temporary_ = name);
  return absl::OkStatus();
}

void AtomicFile::AbortAll() {
  TemporaryNames& names = GetTemporaryNames();
  names.mutex.lock();
  for (const fs::path& path : names.paths) unlink(path.c_str());
}

absl::Status AtomicFile::Append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0) return MakeWriteError(path_);
    bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

absl::Status AtomicFile::Commit() && {
  if (fsync(descriptor_) != 0) return MakeWriteError(path_);
  if (temporary_.empty()) {
    // linkat cannot replace a file, but rename can.
    const std::string source = GetDescriptorPath(descriptor_);
    RETURN_IF_ERROR(CreateTemporaryName([&](const char* name) {
      return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    }));
  }
  return rename(temporary_.c_str(), path_.c_str()) == 0 ? absl::OkStatus() : MakeWriteError(path_);
}

bool IsDirectory(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

absl::Status WriteFile(const fs::path& path, std::string_view bytes) {
  ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  RETURN_IF_ERROR(file.Append(bytes));
  return std::move(file).Commit();
}

}  // namespace recon
