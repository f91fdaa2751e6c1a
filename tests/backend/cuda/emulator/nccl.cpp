// Stands in for NCCL's sends and receives, between ranks that are threads of this process.
#include <nccl.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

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

ncclResult_t post(bool is_send, const Endpoint& end, ncclDataType_t type, int peer, ncclComm_t communicator) {
  return nccl_status([&] {
    Rank& own = rank_of(communicator);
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

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank) {
  return nccl_status([&] {
    size_t number = 0;
    std::memcpy(&number, &id.internal[64], sizeof number);
    require(number >= 1 && number <= nccl_state().cliques.size(), "the id must come from ncclGetUniqueId");
    Clique& clique = nccl_state().cliques[number - 1];
    require(rank >= 0 && rank < ranks && clique.gpu_of_rank.emplace(rank, current_gpu()).second,
            "each rank must join once");
    block_until([&] { return std::ssize(clique.gpu_of_rank) == ranks; });
    for (const auto& [other, gpu] : clique.gpu_of_rank)
      require(other == rank || gpu != current_gpu(), "two ranks must not share a GPU");
    *communicator = reinterpret_cast<ncclComm_t>(&nccl_state().ranks.emplace_back(Rank{clique, rank, ranks}));
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  return nccl_status([&] { rank_of(communicator).is_open = false; });
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) { return ncclCommDestroy(communicator); }

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* status) {
  *status = ncclSuccess;
  return nccl_status([&] { rank_of(communicator); });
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
  return nccl_status([&] {
    require(open_group().has_value(), "a group must be started before it is ended");
    const Group group = *std::exchange(open_group(), std::nullopt);
    if (group.ends.empty()) return;
    const int64_t tasks_before = enqueue(group.ends[0]->stream, [group] {
      const auto delivered = std::ranges::count_if(group.messages, &Message::deliver);
      return delivered == std::ssize(group.messages) || !group.rank->is_open;
    });
    for (Endpoint* end : group.ends) end->tasks_before = tasks_before;
  });
}

}  // extern "C"
}  // namespace gptsmith::emulator

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
