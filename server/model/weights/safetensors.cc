// File format: a little-endian 64-bit header length, a JSON header of that length, then tensor
// data.
#include "server/model/weights/safetensors.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "common/status.h"
#include "server/model/weights/stored_tensor.h"

namespace recon::model {
namespace {

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

absl::StatusOr<at::Tensor> ReadTensor(std::istream& file, uint64_t data_start, uint64_t data_size,
                                      const nlohmann::json& entry) {
  const std::string type_name = entry.at("dtype");
  const auto type = StoredType(type_name);
  if (!type) return absl::InvalidArgumentError(absl::StrCat("unsupported type ", type_name));
  const auto [begin, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
  if (begin > end || end > data_size) {
    return absl::InvalidArgumentError("it lies past the end of the file, which is truncated");
  }
  const at::Tensor bytes = at::empty({static_cast<int64_t>(end - begin)}, at::kByte);
  file.seekg(static_cast<std::streamoff>(data_start + begin));
  if (!file.read(static_cast<char*>(bytes.data_ptr()), bytes.numel())) {
    return absl::DataLossError("reading it failed");
  }
  return FromStored(bytes, {.type = *type, .sizes = entry.at("shape")});
}

}  // namespace

absl::StatusOr<StateDict> ReadSafetensors(const std::filesystem::path& path,
                                          std::string_view prefix) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return absl::ErrnoToStatus(errno, "cannot open it");
  return ReadSafetensors(file, prefix);
}

absl::StatusOr<StateDict> ReadSafetensors(std::istream& file, std::string_view prefix) {
  const uint64_t size = file.seekg(0, std::ios::end).tellg();
  uint64_t header_size = 0;
  if (!file.seekg(0).read(reinterpret_cast<char*>(&header_size), sizeof(header_size)) ||
      header_size > std::min(kMaxHeaderBytes, size - sizeof(header_size))) {
    return absl::InvalidArgumentError("not a safetensors file, or a truncated one");
  }
  std::string text(header_size, '\0');
  file.read(text.data(), std::ssize(text));
  const uint64_t data_start = sizeof(header_size) + header_size;

  StateDict tensors;
  try {
    const nlohmann::json header = nlohmann::json::parse(text);
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__" || !name.starts_with(prefix)) continue;
      ASSIGN_OR_RETURN(tensors[name],
                       AddErrorContext(absl::StrCat("tensor ", name),
                                       ReadTensor(file, data_start, size - data_start, entry)));
    }
  } catch (const nlohmann::json::exception& error) {
    return absl::InvalidArgumentError(absl::StrCat("bad safetensors header: ", error.what()));
  }
  return tensors;
}

}  // namespace recon::model
