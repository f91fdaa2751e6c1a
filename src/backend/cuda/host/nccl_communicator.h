// A non-blocking NCCL communicator, which is the kind that NCCL's manual allows to be aborted at any time. No
// call into NCCL waits for another rank, and each holds a lock, so none is in progress at an abort.
#pragma once

#include <nccl.h>

#include <mutex>

#include "backend/cuda/host/shared_library.h"
#include "ops/collectives.h"

namespace gptsmith::cuda {

// A failure or a time-out aborts it and throws Error, as every later call then does.
class NcclCommunicator {
 public:
  // Every rank calls it.
  NcclCommunicator(Communicator& ranks, double timeout_seconds);
  ~NcclCommunicator() { abort("it is closed"); }
  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;

  // One group. It is in the stream on return.
  void exchange(std::span<const Transfer> sends, std::span<const Transfer> receives, cudaStream_t stream,
                double timeout_seconds);
  // The orderly end, once all exchanges are done.
  void close(double timeout_seconds);

  // Any thread may call these.
  bool is_busy(std::string_view action = "exchange");
  void throw_if_aborted() const;
  void abort(const std::string& reason);

 private:
  void check(ncclResult_t status, std::string_view action);
  void await(std::string_view action, double timeout_seconds);

  struct Api {
    SharedLibrary library{"libnccl.so." + std::to_string(NCCL_MAJOR)};
    GPTSMITH_LIBRARY_FUNCTION(library, ncclGetUniqueId);
    GPTSMITH_LIBRARY_FUNCTION(library, ncclCommInitRankConfig);
    GPTSMITH_LIBRARY_FUNCTION(library, ncclCommFinalize);
    GPTSMITH_LIBRARY_FUNCTION(library, ncclCommDestroy);
    GPTSMITH_LIBRARY_FUNCTION(library, ncclCommAbort);
    GPTSMITH_LIBRARY_FUNCTION(library, ncclCommGetAsyncError);
    GPTSMITH_LIBRARY_FUNCTION(library, ncclGetErrorString);
    GPTSMITH_LIBRARY_FUNCTION(library, ncclGroupStart);
    GPTSMITH_LIBRARY_FUNCTION(library, ncclGroupEnd);
    GPTSMITH_LIBRARY_FUNCTION(library, ncclSend);
    GPTSMITH_LIBRARY_FUNCTION(library, ncclRecv);
  };

  Api api_;
  mutable std::recursive_mutex mutex_;
  ncclComm_t handle_ = nullptr;
  std::string failure_;
};

}  // namespace gptsmith::cuda
