// The format: a zip archive, with a pickle in NAME/data.pkl and each storage in NAME/data/KEY.
#include "server/model/weights/torch_file.h"

#include <zip.h>

#include <memory>

#include "absl/strings/str_cat.h"
#include "common/status.h"
#include "server/model/weights/pickle.h"
#include "server/model/weights/stored_tensor.h"

namespace recon::model {
namespace {

using Kind = Pickle::Kind;

class Archive {
 public:
  static absl::StatusOr<Archive> Open(const std::filesystem::path& path) {
    Archive archive;
    archive.zip_.reset(zip_open(path.c_str(), ZIP_RDONLY, nullptr));
    const int64_t pickle =
        archive.zip_ ? zip_name_locate(archive.zip_.get(), "data.pkl", ZIP_FL_NODIR) : -1;
    if (pickle < 0) {
      return absl::InvalidArgumentError(
          "not a PyTorch checkpoint, a truncated one, or one from before PyTorch 1.6");
    }
    archive.directory_ =
        std::filesystem::path(zip_get_name(archive.zip_.get(), pickle, 0)).parent_path();
    archive.size_ = std::filesystem::file_size(path);
    return archive;
  }

  // Each entry is read once, however many tensors are views of it.
  absl::StatusOr<at::Tensor> Read(const std::string& name) {
    at::Tensor& bytes = entries_[name];
    if (bytes.defined()) return bytes;
    const std::string path = directory_ / name;
    zip_stat_t stat;
    // PyTorch does not compress, so no entry is larger than the file.
    if (zip_stat(zip_.get(), path.c_str(), 0, &stat) == 0 && stat.size <= size_) {
      const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
          zip_fopen_index(zip_.get(), stat.index, 0), zip_fclose);
      bytes = at::empty({static_cast<int64_t>(stat.size)}, at::kByte);
      if (file && zip_fread(file.get(), bytes.data_ptr(), stat.size) == bytes.numel()) return bytes;
    }
    return absl::InvalidArgumentError(absl::StrCat("entry ", name, " is missing or damaged"));
  }

 private:
  std::unique_ptr<zip_t, decltype(&zip_discard)> zip_{nullptr, zip_discard};
  std::filesystem::path directory_;
  uint64_t size_ = 0;
  std::map<std::string, at::Tensor> entries_;
};

absl::StatusOr<at::Tensor> ReadTensor(Archive& archive, const Pickle& pickle, size_t index) {
  const auto get_item = [&](const Pickle::Value& parent, size_t i) -> const Pickle::Value& {
    return pickle.values[parent.items[i]];
  };
  const auto get_integers = [&](const Pickle::Value& tuple) {
    std::vector<int64_t> values(tuple.items.size());
    for (size_t i = 0; i < values.size(); ++i) values[i] = get_item(tuple, i).integer;
    return values;
  };
  const Pickle::Value* call = &pickle.values[index];
  if (call->text == "torch._utils._rebuild_parameter" && !call->items.empty()) {
    call = &get_item(*call, 0);
  }
  // The arguments are (storage, offset, sizes, strides, ...), and a storage is
  // ("storage", type, key, device, count).
  if (call->text != "torch._utils._rebuild_tensor_v2" || call->items.size() < 4 ||
      get_item(*call, 0).kind != Kind::kPersistent || get_item(*call, 0).items.size() < 3) {
    return absl::InvalidArgumentError(absl::StrCat(
        "not a tensor", call->kind == Kind::kCall ? " but a call of " + call->text : "",
        "; only a plain state dict is accepted"));
  }
  const Pickle::Value& storage = get_item(*call, 0);
  const auto type = StoredType(get_item(storage, 1).text);
  if (!type) return absl::InvalidArgumentError("unsupported type " + get_item(storage, 1).text);
  ASSIGN_OR_RETURN(const at::Tensor bytes, archive.Read("data/" + get_item(storage, 2).text));
  return FromStored(bytes, {.type = *type,
                            .sizes = get_integers(get_item(*call, 2)),
                            .strides = get_integers(get_item(*call, 3)),
                            .offset = get_item(*call, 1).integer});
}

}  // namespace

absl::StatusOr<StateDict> ReadTorchFile(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(Archive archive, Archive::Open(path));
  ASSIGN_OR_RETURN(const at::Tensor bytes, archive.Read("data.pkl"));
  ASSIGN_OR_RETURN(
      const Pickle pickle,
      Pickle::Parse({static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes()}));
  const Pickle::Value& root = pickle.values[pickle.root];
  if (root.kind != Kind::kDict) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it holds ", root.kind == Kind::kCall ? "a call of " + root.text : "something else",
        " where a state dict is expected; save model.state_dict() instead"));
  }
  StateDict tensors;
  for (size_t i = 0; i + 1 < root.items.size(); i += 2) {
    const std::string& name = pickle.values[root.items[i]].text;
    ASSIGN_OR_RETURN(
        tensors[name],
        AddErrorContext("tensor " + name, ReadTensor(archive, pickle, root.items[i + 1])));
  }
  return tensors;
}

}  // namespace recon::model
