// Exchanges between GPUs: each is one NCCL group of sends and receives, on a stream of its own.
#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "backend/cuda/host/gpu_backend.h"
#include "backend/cuda/host/nccl_communicator.h"
#include "core/error.h"
#include "core/stopwatch.h"

namespace gptsmith::cuda {
namespace {

class NcclTransport final : public Transport {
 public:
  NcclTransport(GpuBackend& backend, Communicator& ranks, double timeout_seconds)
      : backend_(backend), timeout_seconds_(timeout_seconds), communicator_(ranks, timeout_seconds) {
    backend_.check_after_waits([this] { communicator_.throw_if_aborted(); });
    watchdog_ = std::jthread(with_current_sink([this](const std::stop_token& stop) { watch(stop); }));
  }

  ~NcclTransport() override {
    // While an exception unwinds, the peers may never answer, so nothing is waited for.
    const bool is_orderly =
        std::uncaught_exceptions() == 0 && cudaStreamSynchronize(stream_.get()) == cudaSuccess;
    watchdog_ = {};
    backend_.check_after_waits({});
    try {
      constexpr double kMostClosingSeconds = 30;
      if (is_orderly) communicator_.close(std::min(timeout_seconds_.load(), kMostClosingSeconds));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the work is done, and it has been aborted.
    }
  }

  void start(std::span<const Transfer> sends, std::span<const Transfer> receives) override {
    backend_.make_current();
    latest_ = std::make_shared<Exchange>();
    latest_->ready.record(backend_.stream());
    latest_->ready.hold(stream_.get());
    communicator_.exchange(sends, receives, stream_.get(), timeout_seconds_);
    latest_->done.record(stream_.get());
    const std::scoped_lock lock(mutex_);
    unfinished_.push_back(latest_);
  }

  void set_timeout(double seconds) { timeout_seconds_ = seconds; }

  void wait() override {
    if (latest_) latest_->done.hold(backend_.stream());
  }

 private:
  struct Exchange {
    Event ready;  // This rank's part could begin.
    Event done;
    std::optional<Stopwatch> since_ready;
  };

  // NCCL's kernels wait for a dead peer for ever, and the host with them. Only an abort ends that.
  void watch(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    try {
      backend_.make_current();
      std::condition_variable_any sleep;
      while (!sleep.wait_for(lock, stop, std::chrono::milliseconds(100),
                             [&] { return stop.stop_requested(); })) {
        check_progress();
      }
    } catch (const Error& error) {
      communicator_.abort(error.what());
    }
  }

  void check_progress() {
    communicator_.is_busy();  // It throws if the network has failed.
    while (!unfinished_.empty() && unfinished_.front()->done.is_passed()) unfinished_.pop_front();
    if (unfinished_.empty()) return;
    Exchange& oldest = *unfinished_.front();
    if (!oldest.since_ready && oldest.ready.is_passed()) oldest.since_ready.emplace();
    if (oldest.since_ready && oldest.since_ready->seconds() > timeout_seconds_) {
      throw Error("another rank's GPU has not answered for {:g} s", timeout_seconds_.load());
    }
  }

  GpuBackend& backend_;
  std::atomic<double> timeout_seconds_;
  Stream stream_{Urgency::high};
  NcclCommunicator communicator_;
  std::shared_ptr<Exchange> latest_;

  std::mutex mutex_;  // Guards unfinished_.
  std::deque<std::shared_ptr<Exchange>> unfinished_;
  std::jthread watchdog_;
};

void require_own_gpu(const Card& card, Communicator& ranks) {
  if (std::ranges::count(ranks.gather(card.uuid), card.uuid) > 1)
    throw InputError("several ranks have the same {}; start at most one rank for each GPU", card.name);
}

// NCCL takes its buffers for a peer, gigabytes in all on a host of eight, at the first exchange with it. That
// must come before the planner asks how much memory is free.
void greet_peers(GpuBackend& gpu, Transport& transport, Communicator& ranks) {
  constexpr int64_t kValues = kMiB;
  const DeviceMemory memory = gpu.allocate(ranks.ranks() * kValues * size_of(DType::f32));
  const Tensor rows{memory.get(), DType::f32, ranks.ranks(), kValues};
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  for (int peer = 0; peer < ranks.ranks(); ++peer) {
    if (peer == ranks.rank()) continue;
    sends.push_back({peer, rows.slice_rows(ranks.rank(), 1)});
    receives.push_back({peer, rows.slice_rows(peer, 1)});
  }
  transport.start(sends, receives);
  transport.wait();
  gpu.finish();
}

}  // namespace

std::unique_ptr<Transport> make_transport(Backend& backend, Communicator& communicator,
                                          double timeout_seconds) {
  auto& gpu = dynamic_cast<GpuBackend&>(backend);
  gpu.make_current();
  require_own_gpu(gpu.card(), communicator);
  // Connecting many hosts is slower than any step's exchange, so a short time-out is stretched for that.
  const double to_connect = std::max(timeout_seconds, std::min(100 * timeout_seconds, 120.0));
  auto transport = std::make_unique<NcclTransport>(gpu, communicator, to_connect);
  if (communicator.ranks() > 1) greet_peers(gpu, *transport, communicator);
  transport->set_timeout(timeout_seconds);
  return transport;
}

}  // namespace gptsmith::cuda
