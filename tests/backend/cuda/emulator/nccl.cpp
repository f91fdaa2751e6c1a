// Stands in for NCCL's sends and receives, between ranks that are threads of this process. It has only
// non-blocking communicators, and does a call's work when its state is asked for the second time.
#include <nccl.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "backend/cuda/emulator/emulator.h"
#include "backend/cuda/emulator/runtime.h"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): NVIDIA's
// names.

namespace gptsmith::emulator {
namespace {

// One end of a transfer.
struct Endpoint {
  void* address = nullptr;
  size_t bytes = 0;
  cudaStream_t stream = nullptr;
  std::optional<int64_t> tasks_before;  // Known once its group has ended.
};

struct Message {
  std::optional<Endpoint> send;
  std::optional<Endpoint> receive;
  bool is_delivered = false;

  // Both streams must have come as far as the transfer.
  bool deliver() {
    if (is_delivered) return true;
    for (const auto& end : {send, receive}) {
      if (!end || !end->tasks_before || !advance(end->stream, *end->tasks_before)) return false;
    }
    require(send->bytes == receive->bytes, "a send and its receive must have one size");
    std::memcpy(receive->address, send->address, send->bytes);
    is_delivered = true;
    return true;
  }
};

struct Clique {
  std::map<int, int> gpu_of_rank;
  std::map<std::pair<int, int>, std::deque<Message>> messages;  // By sender and receiver, in order.
};

struct Rank {
  Clique& clique;
  int rank;
  int ranks;
  bool is_open = true;
  std::map<std::pair<int, int>, size_t> posted;
  std::function<bool()> call_in_progress;  // True once it is done.
  int polls = 0;
  bool is_finalized = false;
};

// Nothing is freed, so that use after the end can be reported.
struct NcclState {
  std::deque<Clique> cliques;
  std::deque<Rank> ranks;
};

NcclState& nccl_state() {
  static NcclState one;
  return one;
}

struct Group {
  Rank* rank = nullptr;
  std::vector<Message*> messages;
  std::vector<Endpoint*> ends;
  bool has_failed = false;
};

std::optional<Group>& open_group() {
  thread_local std::optional<Group> one;
  return one;
}

ncclResult_t nccl_status(const std::function<void()>& call) {
  return succeeds(call) ? ncclSuccess : ncclInvalidUsage;
}

Rank& rank_of(ncclComm_t communicator) {
  Rank& rank = *reinterpret_cast<Rank*>(communicator);
  require(rank.is_open, "a communicator must not be used after it is destroyed or aborted");
  return rank;
}

Rank& idle_rank_of(ncclComm_t communicator) {
  Rank& rank = rank_of(communicator);
  require(!rank.call_in_progress, "a communicator must not be used while a call is in progress");
  return rank;
}

ncclResult_t in_progress(ncclResult_t status) { return status == ncclSuccess ? ncclInProgress : status; }

ncclResult_t post(bool is_send, const Endpoint& end, ncclDataType_t type, int peer, ncclComm_t communicator) {
  const ncclResult_t status = nccl_status([&] {
    Rank& own = idle_rank_of(communicator);
    require(open_group().has_value(), "sends and receives that must progress together belong in a group");
    require(type == ncclUint8, "the stand-in does not know this type");
    require(peer >= 0 && peer < own.ranks && peer != own.rank, "a peer must be another rank");
    require(own.clique.gpu_of_rank[own.rank] == current_gpu(), "a communicator belongs to one GPU");
    require_on_device(end.address, static_cast<int64_t>(end.bytes));
    const std::pair route = is_send ? std::pair(own.rank, peer) : std::pair(peer, own.rank);
    std::deque<Message>& messages = own.clique.messages[route];
    if (own.posted[route] == messages.size()) messages.emplace_back();
    Message& message = messages[own.posted[route]++];
    open_group()->rank = &own;
    open_group()->messages.push_back(&message);
    open_group()->ends.push_back(&(is_send ? message.send : message.receive).emplace(end));
  });
  if (status != ncclSuccess && open_group()) open_group()->has_failed = true;
  return status;
}

}  // namespace

extern "C" {

const char* ncclGetErrorString(ncclResult_t /*status*/) { return last_fault(); }

// The id is full of zero bytes, as real ones are, so it does not survive as a C string.
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return nccl_status([&] {
    *id = {};
    nccl_state().cliques.emplace_back();
    const size_t number = nccl_state().cliques.size();
    std::memcpy(&id->internal[64], &number, sizeof number);
  });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return in_progress(nccl_status([&] {
    require(config->blocking == 0, "only a non-blocking communicator may be aborted at any time");
    size_t number = 0;
    std::memcpy(&number, &id.internal[64], sizeof number);
    require(number >= 1 && number <= nccl_state().cliques.size(), "the id must come from ncclGetUniqueId");
    Clique& clique = nccl_state().cliques[number - 1];
    require(rank >= 0 && rank < ranks && clique.gpu_of_rank.emplace(rank, current_gpu()).second,
            "each rank must join once");
    for (const auto& [other, gpu] : clique.gpu_of_rank)
      require(other == rank || gpu != current_gpu(), "two ranks must not share a GPU");
    Rank& own = nccl_state().ranks.emplace_back(Rank{clique, rank, ranks});
    own.call_in_progress = [&own] {
      return std::ssize(own.clique.gpu_of_rank) == own.ranks && !machine().nccl_never_joins;
    };
    *communicator = reinterpret_cast<ncclComm_t>(&own);
  }));
}

ncclResult_t ncclCommFinalize(ncclComm_t communicator) {
  return in_progress(nccl_status([&] {
    Rank& own = idle_rank_of(communicator);
    own.call_in_progress = [&own] { return own.is_finalized = true; };
  }));
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  return nccl_status([&] {
    require(idle_rank_of(communicator).is_finalized, "destroying would block unless it has been finalized");
    rank_of(communicator).is_open = false;
  });
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  return nccl_status([&] {
    rank_of(communicator).is_open = false;
    ++machine().nccl_aborts;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* status) {
  return nccl_status([&] {
    Rank& own = rank_of(communicator);
    if (own.call_in_progress && ++own.polls % 2 == 0 && own.call_in_progress())
      own.call_in_progress = nullptr;
    *status = own.call_in_progress ? ncclInProgress : ncclSuccess;
  });
}

ncclResult_t ncclGroupStart() {
  open_group().emplace();
  return ncclSuccess;
}

ncclResult_t ncclSend(const void* address, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return post(true, {const_cast<void*>(address), count, stream}, type, peer, communicator);
}

ncclResult_t ncclRecv(void* address, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
  return post(false, {address, count, stream}, type, peer, communicator);
}

ncclResult_t ncclGroupEnd() {
  if (open_group() && open_group()->has_failed) return ncclInvalidUsage;
  return in_progress(nccl_status([&] {
    require(open_group().has_value(), "a group must be started before it is ended");
    const Group group = *std::exchange(open_group(), std::nullopt);
    if (group.ends.empty()) return;
    group.rank->call_in_progress = [group] {
      const int64_t tasks_before = enqueue(group.ends[0]->stream, [group] {
        const auto delivered = std::ranges::count_if(group.messages, &Message::deliver);
        return delivered == std::ssize(group.messages) || !group.rank->is_open;
      });
      for (Endpoint* end : group.ends) end->tasks_before = tasks_before;
      return true;
    };
  }));
}

}  // extern "C"
}  // namespace gptsmith::emulator

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
