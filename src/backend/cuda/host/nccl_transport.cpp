// Exchanges between GPUs: each is one NCCL group of sends and receives, on a stream of its own.
#include <nccl.h>

#include <condition_variable>
#include <cstring>
#include <deque>
#include <mutex>
#include <thread>

#include "backend/cuda/host/gpu_backend.h"
#include "backend/cuda/host/shared_library.h"
#include "core/error.h"
#include "core/stopwatch.h"

namespace gptsmith::cuda {
namespace {

struct NcclApi {
  SharedLibrary library{fmt::format("libnccl.so.{}", NCCL_MAJOR)};
  GPTSMITH_LIBRARY_FUNCTION(library, ncclGetUniqueId);
  GPTSMITH_LIBRARY_FUNCTION(library, ncclCommInitRank);
  GPTSMITH_LIBRARY_FUNCTION(library, ncclCommDestroy);
  GPTSMITH_LIBRARY_FUNCTION(library, ncclCommAbort);
  GPTSMITH_LIBRARY_FUNCTION(library, ncclCommGetAsyncError);
  GPTSMITH_LIBRARY_FUNCTION(library, ncclGetErrorString);
  GPTSMITH_LIBRARY_FUNCTION(library, ncclGroupStart);
  GPTSMITH_LIBRARY_FUNCTION(library, ncclGroupEnd);
  GPTSMITH_LIBRARY_FUNCTION(library, ncclSend);
  GPTSMITH_LIBRARY_FUNCTION(library, ncclRecv);

  void check(ncclResult_t status, std::string_view action) const {
    if (status != ncclSuccess) {
      throw Error("NCCL failed to {}: {}; NCCL_DEBUG=WARN shows more", action, ncclGetErrorString(status));
    }
  }

  ncclComm_t join(Communicator& ranks) const {
    ncclUniqueId id{};
    if (ranks.rank() == 0) check(ncclGetUniqueId(&id), "start");
    const std::string first = ranks.gather({std::begin(id.internal), std::end(id.internal)}).front();
    first.copy(id.internal, sizeof id.internal);
    ncclComm_t communicator = nullptr;
    check(ncclCommInitRank(&communicator, ranks.ranks(), id, ranks.rank()), "join the ranks");
    return communicator;
  }
};

class NcclTransport final : public Transport {
 public:
  NcclTransport(GpuBackend& backend, Communicator& ranks, double timeout_seconds)
      : backend_(backend), timeout_seconds_(timeout_seconds), communicator_(api_.join(ranks)) {
    backend_.check_after_waits([this] {
      const std::lock_guard lock(state_mutex_);
      throw_if_failed();
    });
    watchdog_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
  }

  ~NcclTransport() override {
    // While an exception unwinds, the peers may never answer, so nothing is waited for.
    const bool is_orderly =
        std::uncaught_exceptions() == 0 && cudaStreamSynchronize(stream_.get()) == cudaSuccess;
    watchdog_ = {};
    backend_.check_after_waits({});
    if (failure_.empty()) (is_orderly ? api_.ncclCommDestroy : api_.ncclCommAbort)(communicator_);
  }

  void start(std::span<const Transfer> sends, std::span<const Transfer> receives) override {
    backend_.make_current();
    latest_ = std::make_shared<Exchange>();
    latest_->ready.record(backend_.stream());
    latest_->ready.hold(stream_.get());
    issue(sends, receives);
    latest_->done.record(stream_.get());
    const std::lock_guard lock(state_mutex_);
    unfinished_.push_back(latest_);
  }

  void wait() override {
    if (latest_) latest_->done.hold(backend_.stream());
  }

 private:
  struct Exchange {
    Event ready;  // This rank's part could begin.
    Event done;
    std::optional<Stopwatch> since_ready;
  };

  void throw_if_failed() const {
    if (!failure_.empty()) throw Error("{}", failure_);
  }

  void issue(std::span<const Transfer> sends, std::span<const Transfer> receives) {
    const std::lock_guard call(call_mutex_);
    {
      const std::lock_guard lock(state_mutex_);
      throw_if_failed();
    }
    api_.check(api_.ncclGroupStart(), "start an exchange");
    for (const auto& [peer, data] : sends) {
      api_.check(api_.ncclSend(data.data, data.bytes(), ncclUint8, peer, communicator_, stream_.get()),
                 "send");
    }
    for (const auto& [peer, data] : receives) {
      api_.check(api_.ncclRecv(data.data, data.bytes(), ncclUint8, peer, communicator_, stream_.get()),
                 "receive");
    }
    api_.check(api_.ncclGroupEnd(), "start an exchange");
  }

  // NCCL's kernels wait for a dead peer for ever, and the host with them. Only an abort ends that.
  void watch(const std::stop_token& stop) {
    std::unique_lock lock(state_mutex_);
    try {
      backend_.make_current();
      std::condition_variable_any sleep;
      while (!sleep.wait_for(lock, stop, std::chrono::milliseconds(100),
                             [&] { return stop.stop_requested(); })) {
        check_progress();
      }
    } catch (const Error& error) {
      failure_ = error.what();
      lock.unlock();
      // The abort frees the communicator, so let a call in progress end first, unless it is stuck as well.
      const std::unique_lock call(call_mutex_, std::chrono::seconds(5));
      api_.ncclCommAbort(communicator_);
    }
  }

  void check_progress() {
    ncclResult_t status = ncclSuccess;
    api_.check(api_.ncclCommGetAsyncError(communicator_, &status), "report its state");
    api_.check(status, "exchange");
    while (!unfinished_.empty() && unfinished_.front()->done.is_passed()) unfinished_.pop_front();
    if (unfinished_.empty()) return;
    Exchange& oldest = *unfinished_.front();
    if (!oldest.since_ready && oldest.ready.is_passed()) oldest.since_ready.emplace();
    if (oldest.since_ready && oldest.since_ready->seconds() > timeout_seconds_) {
      throw Error("another rank's GPU has not answered for {:g} s", timeout_seconds_);
    }
  }

  GpuBackend& backend_;
  double timeout_seconds_;
  NcclApi api_;
  Stream stream_{Urgency::high};
  ncclComm_t communicator_;
  std::shared_ptr<Exchange> latest_;

  std::timed_mutex call_mutex_;
  std::mutex state_mutex_;  // Guards the next two.
  std::deque<std::shared_ptr<Exchange>> unfinished_;
  std::string failure_;  // Once it is set, the communicator is the watchdog's to abort.
  std::jthread watchdog_;
};

}  // namespace

std::unique_ptr<Transport> make_transport(Backend& backend, Communicator& communicator,
                                          double timeout_seconds) {
  auto& gpu = dynamic_cast<GpuBackend&>(backend);
  gpu.make_current();
  return std::make_unique<NcclTransport>(gpu, communicator, timeout_seconds);
}

}  // namespace gptsmith::cuda
