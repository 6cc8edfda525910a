#include "client/cli/ui/forwarding.h"

#include <google/protobuf/util/json_util.h>

#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/json.h"
#include "common/status.h"

namespace recon {
namespace {

absl::Status WriteBytes(httplib::DataSink& sink, std::string_view bytes) {
  if (sink.is_writable() && sink.write(bytes.data(), bytes.size())) return absl::OkStatus();
  return absl::CancelledError("the page closed the connection");
}

absl::Status WriteMessage(httplib::DataSink& sink, const google::protobuf::Message& message) {
  ASSIGN_OR_RETURN(const std::string line, FormatJson(message));
  return WriteBytes(sink, line + "\n");
}

// `Message` is the response type whose `result` has the type of `output.result`.
template <class Message>
absl::Status WriteOutput(httplib::DataSink& sink, const auto& output) {
  Message message;
  *message.mutable_result() = output.result;
  RETURN_IF_ERROR(WriteMessage(sink, message));
  return WriteBytes(sink, output.image);
}

// Runs `call` after the headers are sent, and writes any error as the last line.
void StreamResponse(httplib::Response& response,
                    std::function<absl::Status(httplib::DataSink&)> call) {
  response.set_chunked_content_provider(
      "application/octet-stream",
      [call = std::move(call)](size_t /*offset*/, httplib::DataSink& sink) {
        const absl::Status status = call(sink);
        const bool is_complete =
            status.ok() ||
            WriteBytes(sink, absl::StrCat(R"({"error":)", QuoteJson(status.message()), "}\n")).ok();
        if (is_complete) sink.done();
        return is_complete;
      });
}

absl::StatusOr<v1::ReconstructRequest> ParseJob(const httplib::MultipartFormData& form) {
  v1::ReconstructRequest job;
  RETURN_IF_ERROR(AddErrorContext(
      "request", google::protobuf::util::JsonStringToMessage(form.get_field("request"), &job)));
  job.mutable_image()->set_file(form.get_file("image").content);
  if (form.has_file("mask")) {
    job.mutable_degradation()->mutable_mask()->mutable_image()->set_file(
        form.get_file("mask").content);
  }
  return job;
}

}  // namespace

void ForwardConversion(const Client& client, const httplib::Request& request,
                       httplib::Response& response) {
  v1::DegradeRequest conversion;
  conversion.mutable_image()->set_file(request.form.get_file("image").content);
  conversion.mutable_degradation()->mutable_noise_only();
  conversion.set_strip_metadata(true);
  StreamResponse(response, [&client, conversion = std::move(conversion)](httplib::DataSink& sink) {
    ASSIGN_OR_RETURN(const Client::Degraded converted, client.Degrade(conversion));
    return WriteOutput<v1::DegradeResponse>(sink, converted);
  });
}

void ForwardReconstruction(const Client& client, const httplib::Request& request,
                           httplib::Response& response) {
  StreamResponse(response, [&client, job = ParseJob(request.form)](httplib::DataSink& sink) {
    RETURN_IF_ERROR(job.status());
    const auto observe = [&](const v1::ReconstructResponse& update) {
      return WriteMessage(sink, update);
    };
    ASSIGN_OR_RETURN(const Client::Restored restored, client.Reconstruct(*job, observe));
    return WriteOutput<v1::ReconstructResponse>(sink, restored);
  });
}

}  // namespace recon
