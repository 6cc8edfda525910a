#include "server/rpc/checkpoint_codec.h"

#include <openssl/sha.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/limits.h"
#include "common/reasons.h"
#include "common/status.h"
#include "recon/wire/v1/checkpoint.pb.h"

namespace recon::rpc {
namespace {

constexpr int kMaxTensors = 8;

std::string ComputeSha256(std::string_view bytes) {
  std::string hash(SHA256_DIGEST_LENGTH, 0);
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
         reinterpret_cast<unsigned char*>(hash.data()));
  return hash;
}

std::string ComputeSha256(const google::protobuf::Message& message) {
  return ComputeSha256(message.SerializeAsString());
}

// Bytes that do not complete a column are ignored.
at::Tensor CopyToTensor(std::string_view bytes, int64_t row_count, at::ScalarType type) {
  const auto element_count = static_cast<int64_t>(bytes.size() / at::elementSize(type));
  at::Tensor values = at::empty({row_count, element_count / row_count}, type);
  bytes.copy(static_cast<char*>(values.data_ptr()), values.nbytes());
  return values;
}

}  // namespace

CheckpointCodec::CheckpointCodec(const v1::ReconstructRequest& request, std::string_view model)
    : job_hash_(ComputeSha256(
          absl::StrCat(ComputeSha256(request.image()), ComputeSha256(request.degradation()),
                       ComputeSha256(request.solver()), ComputeSha256(request.region()),
                       request.quality(), " " RECON_VERSION " ", model))),
      seed_(request.has_seed() ? std::optional(request.seed()) : std::nullopt) {}

std::string CheckpointCodec::PrependChecksum(std::string_view body) const {
  return absl::StrCat(ComputeSha256(job_hash_ + ComputeSha256(body)), body);
}

std::string CheckpointCodec::Write(const Contents& contents) const {
  wire::v1::Checkpoint message;
  message.set_seed(contents.seed);
  message.set_step(contents.snapshot.step);
  for (const tensor::DeferredHostCopy& tensor : contents.snapshot.tensors) {
    const at::Tensor values = tensor.Get();
    message.add_tensors(values.const_data_ptr(), values.nbytes());
  }
  return PrependChecksum(message.SerializeAsString());
}

std::string CheckpointCodec::WritePart(uint64_t seed,
                                       const pipeline::OutputFragment& fragment) const {
  wire::v1::Checkpoint message;
  message.set_seed(seed);
  const at::Tensor values = fragment.values.Get();
  message.mutable_fragment()->set_offset(fragment.offset);
  message.mutable_fragment()->set_values(values.const_data_ptr(), values.nbytes());
  return PrependChecksum(message.SerializeAsString());
}

absl::StatusOr<CheckpointCodec::Contents> CheckpointCodec::ReadParts(
    const google::protobuf::RepeatedPtrField<std::string>& parts) const {
  Contents joined;
  for (const std::string& part : parts) {
    ASSIGN_OR_RETURN(const Contents contents, Read(part));
    if (contents.snapshot.fragments.empty() ||
        (!joined.snapshot.fragments.empty() && contents.seed != joined.seed)) {
      return Error(kBadCheckpoint, "has a part that is not a checkpoint_part of the same job");
    }
    joined.seed = contents.seed;
    joined.snapshot.fragments.append_range(contents.snapshot.fragments);
  }
  return joined;
}

absl::StatusOr<CheckpointCodec::Contents> CheckpointCodec::Read(std::string_view checkpoint) const {
  const std::string_view body =
      checkpoint.substr(std::min<size_t>(SHA256_DIGEST_LENGTH, checkpoint.size()));
  wire::v1::Checkpoint message;
  if (body.size() > 2 * kMaxCheckpointBytes || PrependChecksum(body) != checkpoint ||
      !message.ParseFromString(body) || message.tensors_size() > kMaxTensors ||
      message.seed() != seed_.value_or(message.seed())) {
    return Error(kBadCheckpoint, "is damaged, or is of another request, model or release");
  }
  Contents contents{message.seed(), {.step = message.step()}};
  for (const std::string& bytes : message.tensors()) {
    contents.snapshot.tensors.emplace_back(CopyToTensor(bytes, 1, at::kFloat)[0]);
  }
  if (message.has_fragment()) {
    contents.snapshot.fragments.push_back(
        {static_cast<int64_t>(message.fragment().offset()),
         tensor::DeferredHostCopy(CopyToTensor(message.fragment().values(), 3, at::kShort))});
  }
  return contents;
}

}  // namespace recon::rpc
