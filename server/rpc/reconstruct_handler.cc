// The thread of each stage:
//   gRPC's threads   Start                     authentication, and receiving the request
//   request pools    ReserveMemory, Prepare    parsing, decoding, planning and admission
//                    PrepareInitialEstimates
//   any thread       MakeJob's callbacks       pass updates to the stream, which a pool encodes
//   request pools    Finish                    the output file
#include "server/rpc/reconstruct_handler.h"

#include <atomic>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/status.h"
#include "server/rpc/call_reactor.h"
#include "server/rpc/checkpoint_codec.h"
#include "server/rpc/job_log.h"
#include "server/rpc/memory_estimate.h"
#include "server/rpc/messages.h"
#include "server/rpc/requests.h"
#include "server/rpc/response_builder.h"
#include "server/solvers/registry.h"
#include "server/tensor/catch_as_status.h"

namespace recon::rpc {
namespace {

using Response = v1::ReconstructResponse;
using Messages = std::deque<Response>;

class ReconstructHandler : public std::enable_shared_from_this<ReconstructHandler> {
 public:
  ReconstructHandler(ServiceContext& service_context, grpc::CallbackServerContext& context)
      : service_context_(service_context), context_(context) {}

  grpc::ServerGenericBidiReactor* Start() {
    service_context_.monitor.OnRequest();
    stream_->ReadRequest(
        scheduling::AdmissionController::Kind::kJob,
        [this, self = shared_from_this()](absl::StatusOr<ReceivedRequest> received) {
          if (!received.ok()) return Reject(received.status());
          received_ = *std::move(received);
          reservation_ = std::move(received_.reservation);
          RunOnPool(pools_.SelectPool(static_cast<int64_t>(received_.bytes.Length())),
                    &ReconstructHandler::ReserveMemory);
        });
    return stream_.get();
  }

 private:
  // Runs `stage` on `pool`, and rejects the call if it returns an error.
  void RunOnPool(serving::ThreadPool& pool, absl::Status (ReconstructHandler::*stage)()) {
    pool.Submit([this, stage, self = shared_from_this()] {
      const absl::Status status = tensor::CatchAsStatus([&] {
        tensor::ThrowIfStopRequested(stream_->stop_token());
        return (this->*stage)();
      });
      if (!status.ok()) Reject(status);
    });
  }

  absl::Status ReserveMemory() {
    RETURN_IF_ERROR(received_.ParseInto(request_));
    labels_.task = GetTaskName(request_.degradation());
    estimated_bytes_ = EstimateMemoryBytes(request_);
    RETURN_IF_ERROR(reservation_->Reserve(estimated_bytes_));
    serving::ThreadPool& pool = pools_.SelectPool(estimated_bytes_);
    stream_->SetThreadPool(pool);
    const v1::Degradation& degradation = request_.degradation();
    // The time of these does not follow from the image's size.
    const bool may_be_long = degradation.has_blur() || degradation.mask().has_detect();
    RunOnPool(may_be_long ? pools_.long_tasks() : pool, &ReconstructHandler::Prepare);
    return absl::OkStatus();
  }

  absl::Status Prepare() {
    ASSIGN_OR_RETURN(const std::optional<pipeline::Snapshot> snapshot, ReadCheckpoint());
    const auto reserve = [&](int64_t pixel_count) {
      pixel_count_ += pixel_count;
      return reservation_->Reserve(estimated_bytes_ + EstimateSolverBytes(pixel_count_));
    };
    ASSIGN_OR_RETURN(Encoding encoding, ReadEncoding(request_.format(), request_.jpeg_quality(),
                                                     request_.strip_metadata()));
    encoding.options.stop_token = stream_->stop_token();
    ASSIGN_OR_RETURN(const pipeline::RestoreRequest request,
                     ParseRequest(request_, seed_, encoding.options.format));
    ASSIGN_OR_RETURN(auto prepared, pipeline::Restoration::Prepare(request, service_context_.prior,
                                                                   reserve, stream_->stop_token()));
    const Rect output_bounds = prepared.second.output_bounds();
    const bool is_unchanged = prepared.first.passes.empty();
    response_builder_ = std::make_unique<ResponseBuilder>(
        std::move(prepared.second), encoding, seed_,
        is_unchanged ? CopyJpeg(request_.image().file(), encoding.options) : std::nullopt,
        request_.return_mask());
    execution_ =
        std::make_shared<pipeline::Execution>(service_context_.prior, std::move(prepared.first));
    if (snapshot) RETURN_IF_ERROR(AddErrorContext("checkpoint", execution_->Resume(*snapshot)));
    const pipeline::Plan& plan = execution_->plan();
    if (plan.solver.method) labels_.solver = solvers::GetSolverName(*plan.solver.method);
    const monitoring::LogFields log_fields = {{"width", output_bounds.width},
                                              {"height", output_bounds.height},
                                              {"steps", plan.steps()},
                                              {"from_step", execution_->steps_done()}};

    // Once the job is admitted, the call may end at any time, which invalidates `context_`.
    const std::shared_ptr<pipeline::Execution> execution = execution_;
    scheduling::Scheduler& scheduler = service_context_.scheduler;
    const absl::Duration timeout = absl::FromChrono(context_.deadline()) - absl::Now();
    ASSIGN_OR_RETURN(const scheduling::JobId job,
                     scheduler.Admit(serving::MakeTask(MakeJob()), timeout));
    const absl::Status status = tensor::CatchAsStatus([&] {
      log_.LogAdmission(labels_, log_fields);
      if (snapshot) service_context_.monitor.OnResume();
      stream_->SetCancelCallback(
          [&scheduler, job] { scheduler.End(job, absl::CancelledError("the job was cancelled")); });
      const size_t task_count = pools_.job_parallelism();
      busy_task_count_ = task_count;
      for (size_t i = 0; i < task_count; ++i) PrepareInitialEstimates(job, execution);
      return absl::OkStatus();
    });
    // Only the end of the job may close the call now.
    if (!status.ok()) scheduler.End(job, status);
    return absl::OkStatus();
  }

  // Prepares estimates until none remains. The last task to finish releases the job.
  void PrepareInitialEstimates(scheduling::JobId job,
                               const std::shared_ptr<pipeline::Execution>& execution) {
    pools_.long_tasks().Submit([this, job, execution, self = shared_from_this()] {
      const absl::Status status = tensor::CatchAsStatus([&] {
        execution->PrepareInitialEstimates(job_stop_source_.get_token());
        return absl::OkStatus();
      });
      if (!status.ok()) return service_context_.scheduler.End(job, status);
      if (--busy_task_count_ == 0) service_context_.scheduler.Release(job);
    });
  }

  // Returns the snapshot in the request's checkpoint, if any. Also sets `seed_`.
  absl::StatusOr<std::optional<pipeline::Snapshot>> ReadCheckpoint() {
    seed_ = GetOrDrawSeed(request_);
    if (const double interval = request_.checkpoint_every_seconds(); !(interval >= 0)) {
      return absl::InvalidArgumentError(
          absl::StrFormat("checkpoint_every_seconds: is %g; 0 or more is accepted", interval));
    }
    const bool has_parts = !request_.checkpoint_parts().empty();
    const bool resumes = has_parts || !request_.checkpoint().empty();
    if (request_.has_checkpoint_every_seconds() || resumes) {
      checkpoint_codec_ =
          std::make_unique<CheckpointCodec>(request_, service_context_.options.weights_id);
    }
    if (!resumes) return std::nullopt;
    ASSIGN_OR_RETURN(
        auto contents,
        AddErrorContext("checkpoint",
                        has_parts ? checkpoint_codec_->ReadParts(request_.checkpoint_parts())
                                  : checkpoint_codec_->Read(request_.checkpoint())));
    seed_ = contents.seed;
    return std::move(contents.snapshot);
  }

  serving::Job MakeJob() {
    const std::shared_ptr<ReconstructHandler> self = shared_from_this();
    serving::Job job{
        .execution = execution_, .labels = labels_, .preview_every = request_.preview_every()};
    if (request_.has_checkpoint_every_seconds()) {
      job.snapshot_every = absl::Seconds(request_.checkpoint_every_seconds());
    }
    job.on_queued = [self](const scheduling::Queued& queued) {
      self->EnqueueUpdate([queued] { return ResponseBuilder::BuildQueued(queued); });
    };
    job.on_progress = [self](const serving::JobProgress& progress) {
      const UpdateKind kind =
          progress.preview.defined() ? UpdateKind::kPreview : UpdateKind::kPlain;
      const bool replaced = self->EnqueueUpdate(
          [self, progress] { return self->BuildProgressResponse(progress); }, kind);
      if (replaced && kind == UpdateKind::kPreview)
        self->service_context_.monitor.OnPreviewDropped();
    };
    job.on_snapshot = [self](const pipeline::Snapshot& snapshot) {
      for (const pipeline::OutputFragment& fragment : snapshot.fragments) {
        self->EnqueueUpdate([self, fragment] { return self->BuildCheckpointResponse(fragment); },
                            UpdateKind::kCheckpointPart);
      }
      if (!snapshot.fragments.empty()) return;
      self->EnqueueUpdate([self, snapshot] { return self->BuildCheckpointResponse(snapshot); },
                          UpdateKind::kCheckpoint);
    };
    job.on_done = [self](const absl::StatusOr<serving::Outcome>& outcome) {
      self->job_stop_source_.request_stop();
      self->pools_.SelectPool(self->estimated_bytes_).Submit([self, outcome] {
        self->Finish(outcome);
      });
    };
    return job;
  }

  // As Stream::EnqueueUpdate, and adds the job's identifier to the message.
  bool EnqueueUpdate(Stream<Response>::Update update, UpdateKind kind = UpdateKind::kPlain) {
    return stream_->EnqueueUpdate(
        [update = std::move(update), job_id = log_.job_id()] {
          Response response = update();
          response.set_job_id(job_id);
          return response;
        },
        kind);
  }

  Response BuildProgressResponse(const serving::JobProgress& progress) {
    Response response = response_builder_->BuildProgress(progress);
    if (progress.preview.defined() && !std::exchange(has_built_preview_, true)) {
      service_context_.monitor.OnFirstPreview(absl::Now() - arrival_time_);
    }
    return response;
  }

  Response BuildCheckpointResponse(const pipeline::Snapshot& snapshot) const {
    Response response;
    response.set_checkpoint(checkpoint_codec_->Write({seed_, snapshot}));
    return response;
  }

  Response BuildCheckpointResponse(const pipeline::OutputFragment& fragment) const {
    Response response;
    response.set_checkpoint_part(checkpoint_codec_->WritePart(seed_, fragment));
    return response;
  }

  void Finish(const absl::StatusOr<serving::Outcome>& outcome) {
    execution_.reset();
    absl::StatusOr<Messages> final_messages =
        tensor::CatchAsStatus([&]() -> absl::StatusOr<Messages> {
          RETURN_IF_ERROR(outcome.status());
          auto messages = response_builder_->BuildResult(*outcome);
          tensor::ThrowIfStopRequested(stream_->stop_token());
          return messages;
        });
    if (!final_messages.ok()) return Close("job_ended", final_messages.status());
    for (Response& response : *final_messages) response.set_job_id(log_.job_id());
    final_messages->back().mutable_result()->set_job_id(log_.job_id());
    Close("job_ended", absl::OkStatus(), *std::move(final_messages));
  }

  void Reject(const absl::Status& status) {
    service_context_.monitor.OnRefusal(labels_, status);
    Close("job_refused", status);
  }

  void Close(std::string_view event, const absl::Status& status, Messages final_messages = {}) {
    log_.LogOutcome(event, labels_, status, absl::Now() - arrival_time_);
    if (reservation_ != nullptr)
      reservation_->ReleaseSlot(estimated_bytes_ + EstimatePreviewBytes(pixel_count_));
    stream_->Close(service_context_.MakeFinalStatus(context_, status, log_.job_id()),
                   std::move(final_messages), std::move(reservation_));
  }

  ServiceContext& service_context_;
  grpc::CallbackServerContext& context_;  // Valid until the stream is closed.
  const absl::Time arrival_time_ = absl::Now();
  const JobLog log_{context_};
  serving::RequestThreadPools& pools_ = service_context_.thread_pools;
  const std::shared_ptr<Stream<Response>> stream_ =
      Stream<Response>::Open(pools_.short_tasks(), service_context_, context_);

  // Set before admission.
  ReceivedRequest received_;
  v1::ReconstructRequest request_;
  std::shared_ptr<scheduling::AdmissionController::Reservation> reservation_;
  int64_t estimated_bytes_ = 0;
  int64_t pixel_count_ = 0;  // That the solvers hold.
  uint64_t seed_ = 0;
  scheduling::JobLabels labels_;
  std::unique_ptr<const CheckpointCodec> checkpoint_codec_;
  std::unique_ptr<const ResponseBuilder> response_builder_;
  // Held here so that a writer thread frees it, and not the worker thread.
  std::shared_ptr<pipeline::Execution> execution_;

  std::atomic<size_t> busy_task_count_ = 0;
  std::stop_source job_stop_source_;
  bool has_built_preview_ = false;  // Accessed only by the stream's update functions.
};

}  // namespace

grpc::ServerGenericBidiReactor* StartReconstructCall(ServiceContext& service_context,
                                                     grpc::CallbackServerContext& context) {
  return std::make_shared<ReconstructHandler>(service_context, context)->Start();
}

}  // namespace recon::rpc
