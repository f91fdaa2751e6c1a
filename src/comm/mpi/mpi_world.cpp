// The World, on MPI. Every call that waits for another rank is non-blocking and polled, so that it can time
// out.

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <mpi.h>
#include <unistd.h>

#include <array>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <set>
#include <thread>

#include "comm/mpi/binding.h"
#include "comm/world.h"
#include "core/error.h"
#include "core/stopwatch.h"
#include "core/units.h"
#include "platform/machine.h"
#include "platform/processes.h"

namespace gptsmith {
namespace {

constexpr auto kPollInterval = std::chrono::microseconds(200);
constexpr int kEveryRank = -1;

void check_mpi(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error("MPI failed: {}", text.data());
}

int mpi_count(int64_t count) {
  if (count > std::numeric_limits<int>::max())
    throw Error("{} values are too many for one MPI message", count);
  return static_cast<int>(count);
}

// Requests in flight, and whom each one waits for.
struct Pending {
  std::vector<MPI_Request> requests;
  std::vector<int> peers;

  MPI_Request* add(int peer) {
    peers.push_back(peer);
    return &requests.emplace_back(MPI_REQUEST_NULL);
  }

  // Lets MPI make progress. A finished request becomes MPI_REQUEST_NULL.
  std::set<int> awaited_peers() {
    std::set<int> awaited;
    for (size_t i = 0; i < requests.size(); ++i) {
      int done = 0;
      check_mpi(MPI_Test(&requests[i], &done, MPI_STATUS_IGNORE));
      if (done == 0) awaited.insert(peers[i]);
    }
    return awaited;
  }
};

class MpiWorld final : public World {
 public:
  explicit MpiWorld(double timeout_seconds) : timeout_seconds_(timeout_seconds) {
    int threading = 0;
    check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading));
    check_mpi(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    check_mpi(MPI_Comm_rank(MPI_COMM_WORLD, &rank_));
    check_mpi(MPI_Comm_size(MPI_COMM_WORLD, &ranks_));
    if (ranks_ == 1) {
      throw InputError(
          "several processes were started, but MPI cannot connect them. With srun, add --mpi=pmix, or for "
          "MPICH --mpi=pmi2. An mpirun must be of the MPI that gptsmith was built with");
    }
    int is_binding_wanted = sees_binding_request() ? 1 : 0;
    check_mpi(MPI_Allreduce(MPI_IN_PLACE, &is_binding_wanted, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD));
    if (is_binding_wanted == 0) undo_default_binding();
    survey_host();
    if (threading >= MPI_THREAD_SERIALIZED) {
      courier_ = std::jthread([this](const std::stop_token& stop) { keep_moving(stop); });
    }
  }

  ~MpiWorld() override {
    courier_ = {};
    MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int ranks() const override { return ranks_; }
  int host_rank() const override { return host_rank_; }
  int ranks_on_host() const override { return ranks_on_host_; }
  int core_sharers() const override { return core_sharers_; }

  void set_timeout(double seconds) override { timeout_seconds_ = seconds; }

  void sum(std::span<double> values) override {
    const std::scoped_lock lock(mutex_);
    Pending pending;
    check_mpi(MPI_Iallreduce(MPI_IN_PLACE, values.data(), mpi_count(std::ssize(values)), MPI_DOUBLE, MPI_SUM,
                             MPI_COMM_WORLD, pending.add(kEveryRank)));
    complete(pending);
  }

  std::vector<std::string> gather(const std::string& text) override {
    const std::scoped_lock lock(mutex_);
    Pending pending;
    const int length = mpi_count(std::ssize(text));
    std::vector<int> lengths(ranks_);
    check_mpi(MPI_Iallgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, MPI_COMM_WORLD,
                             pending.add(kEveryRank)));
    complete(pending);
    std::vector<int> offsets(ranks_);
    std::exclusive_scan(lengths.begin(), lengths.end(), offsets.begin(), 0);
    std::string joined(offsets.back() + lengths.back(), '\0');
    check_mpi(MPI_Iallgatherv(text.data(), length, MPI_CHAR, joined.data(), lengths.data(), offsets.data(),
                              MPI_CHAR, MPI_COMM_WORLD, pending.add(kEveryRank)));
    complete(pending);
    std::vector<std::string> texts(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) texts[rank] = joined.substr(offsets[rank], lengths[rank]);
    return texts;
  }

  void start(std::span<const Transfer> sends, std::span<const Transfer> receives) override {
    const std::scoped_lock lock(mutex_);
    for (const auto& [peer, data] : receives) {
      check_mpi(MPI_Irecv(data.data, mpi_count(data.bytes() / 2), MPI_UINT16_T, peer, 0, MPI_COMM_WORLD,
                          exchange_.add(peer)));
    }
    for (const auto& [peer, data] : sends) {
      check_mpi(MPI_Isend(data.data, mpi_count(data.bytes() / 2), MPI_UINT16_T, peer, 0, MPI_COMM_WORLD,
                          exchange_.add(peer)));
    }
    is_moving_ = true;
    wake_courier_.notify_one();
  }

  void wait() override {
    const std::scoped_lock lock(mutex_);
    is_moving_ = false;
    if (courier_failure_) std::rethrow_exception(courier_failure_);
    complete(exchange_);
  }

  void abort(int status) override {
    const std::scoped_lock lock(mutex_);
    alarm(10);  // With the network down, MPI_Abort may wait for a launcher that it cannot reach.
    MPI_Abort(MPI_COMM_WORLD, status);
    std::_Exit(status);
  }

 private:
  void survey_host() {
    MPI_Comm host = MPI_COMM_NULL;
    check_mpi(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &host));
    check_mpi(MPI_Comm_rank(host, &host_rank_));
    check_mpi(MPI_Comm_size(host, &ranks_on_host_));
    const ProcessorSet mine = allowed_processors();
    std::vector<ProcessorSet> all(ranks_on_host_);
    check_mpi(MPI_Allgather(&mine, sizeof mine, MPI_BYTE, all.data(), sizeof mine, MPI_BYTE, host));
    check_mpi(MPI_Comm_free(&host));
    for (const ProcessorSet& theirs : all) core_sharers_ += (theirs & mine).any() ? 1 : 0;
  }

  // A long wait sleeps between polls, to leave the cores to the ranks that are still working.
  void complete(Pending& pending) const {
    constexpr double kEagerSeconds = 0.002;
    const Stopwatch clock;
    for (auto awaited = pending.awaited_peers(); !awaited.empty(); awaited = pending.awaited_peers()) {
      if (clock.seconds() > timeout_seconds_) give_up(awaited);
      if (clock.seconds() > kEagerSeconds) {
        std::this_thread::sleep_for(kPollInterval / 4);
      } else {
        std::this_thread::yield();
      }
    }
    pending = {};
  }

  [[noreturn]] void give_up(const std::set<int>& awaited) const {
    const std::string whom =
        awaited.contains(kEveryRank) ? "the other ranks" : fmt::format("rank {}", fmt::join(awaited, ", "));
    throw Error(
        "timed out after {} of waiting for {}. Check the hosts and the network, then continue with "
        "[[resume]]; if steps are simply that slow, raise [[collective-timeout]]",
        format_seconds(timeout_seconds_), whom);
  }

  // MPI moves a large message only while it is being called, so overlap with computing needs a thread that
  // calls.
  void keep_moving(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (wake_courier_.wait(lock, stop, [this] { return is_moving_; }) && !stop.stop_requested()) {
      try {
        is_moving_ = !exchange_.awaited_peers().empty();
      } catch (const Error&) {
        courier_failure_ = std::current_exception();
        return;
      }
      lock.unlock();
      std::this_thread::sleep_for(kPollInterval);
      lock.lock();
    }
  }

  double timeout_seconds_;
  int rank_ = 0;
  int ranks_ = 1;
  int host_rank_ = 0;
  int ranks_on_host_ = 1;
  int core_sharers_ = 0;

  std::mutex mutex_;  // Held around every MPI call, and for the members below.
  Pending exchange_;
  bool is_moving_ = false;
  std::exception_ptr courier_failure_;
  std::condition_variable_any wake_courier_;
  std::jthread courier_;
};

}  // namespace

std::string mpi_launcher() {
  Dl_info library{};
  if (dladdr(dlsym(RTLD_DEFAULT, "PMPI_Init"), &library) == 0) return "mpirun";
  const std::filesystem::path beside =
      std::filesystem::path(library.dli_fname).parent_path() / "../bin/mpirun";
  return access(beside.c_str(), X_OK) == 0 ? beside.lexically_normal().string() : "mpirun";
}

std::unique_ptr<World> join_world(double timeout_seconds) {
  return std::make_unique<MpiWorld>(timeout_seconds);
}

}  // namespace gptsmith
