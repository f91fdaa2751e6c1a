#include "backend/cuda/host/nccl_communicator.h"

#include <thread>
#include <utility>

#include "core/error.h"
#include "core/stopwatch.h"

namespace gptsmith::cuda {

NcclCommunicator::NcclCommunicator(Communicator& ranks, double timeout_seconds) {
  ncclUniqueId id{};
  if (ranks.rank() == 0) check(api_.ncclGetUniqueId(&id), "start");
  const std::string first = ranks.gather({std::begin(id.internal), std::end(id.internal)}).front();
  first.copy(id.internal, sizeof id.internal);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  check(api_.ncclCommInitRankConfig(&handle_, ranks.ranks(), id, ranks.rank(), &config), "join the ranks");
  await("join the ranks", timeout_seconds);
}

void NcclCommunicator::exchange(std::span<const Transfer> sends, std::span<const Transfer> receives,
                                cudaStream_t stream, double timeout_seconds) {
  {
    const std::scoped_lock lock(mutex_);
    throw_if_aborted();
    check(api_.ncclGroupStart(), "start an exchange");
    // The group must be ended before any abort. That call returns the error of any call within it.
    for (const auto& [peer, data] : sends)
      api_.ncclSend(data.data, data.bytes(), ncclUint8, peer, handle_, stream);
    for (const auto& [peer, data] : receives)
      api_.ncclRecv(data.data, data.bytes(), ncclUint8, peer, handle_, stream);
    check(api_.ncclGroupEnd(), "start an exchange");
  }
  await("start an exchange", timeout_seconds);
}

void NcclCommunicator::close(double timeout_seconds) {
  const std::scoped_lock lock(mutex_);
  throw_if_aborted();
  check(api_.ncclCommFinalize(handle_), "finish");
  await("finish", timeout_seconds);
  check(api_.ncclCommDestroy(std::exchange(handle_, nullptr)), "finish");
}

bool NcclCommunicator::is_busy(std::string_view action) {
  const std::scoped_lock lock(mutex_);
  throw_if_aborted();
  ncclResult_t status = ncclSuccess;
  check(api_.ncclCommGetAsyncError(handle_, &status), "report its state");
  check(status, action);
  return status == ncclInProgress;
}

void NcclCommunicator::throw_if_aborted() const {
  const std::scoped_lock lock(mutex_);
  if (!failure_.empty()) throw Error("{}", failure_);
}

void NcclCommunicator::abort(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (failure_.empty()) failure_ = reason;
  if (handle_ != nullptr) api_.ncclCommAbort(std::exchange(handle_, nullptr));
}

void NcclCommunicator::check(ncclResult_t status, std::string_view action) {
  if (status == ncclSuccess || status == ncclInProgress) return;
  abort(fmt::format("NCCL failed to {}: {}; NCCL_DEBUG=WARN shows more", action,
                    api_.ncclGetErrorString(status)));
  throw_if_aborted();
}

void NcclCommunicator::await(std::string_view action, double timeout_seconds) {
  constexpr double kEagerSeconds = 0.01;
  for (const Stopwatch waited; is_busy(action);) {
    if (waited.seconds() > timeout_seconds)
      abort(fmt::format(
          "NCCL did not {} within {:g} s. Check the network between the hosts; NCCL_DEBUG=INFO shows more",
          action, timeout_seconds));
    waited.seconds() < kEagerSeconds ? std::this_thread::yield()
                                     : std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace gptsmith::cuda
