// Stands in for the CUDA runtime.
#include "backend/cuda/emulator/runtime.h"

#include <sys/mman.h>

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "backend/cuda/emulator/emulator.h"
#include "core/error.h"
#include "core/stopwatch.h"
#include "platform/machine.h"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): NVIDIA's
// names.

struct CUstream_st {
  int gpu = 0;
  std::deque<gptsmith::emulator::Task> waiting;
  int64_t done = 0;

  int64_t queued() const { return done + std::ssize(waiting); }
};

struct CUevent_st {
  bool is_timed = false;
  cudaStream_t stream = nullptr;  // Null until it is recorded.
  int64_t tasks = 0;
};

namespace gptsmith::emulator {
namespace {

constexpr int kHost = -1;

// Device memory is shut to the host except while a stream runs, so host code that touches it crashes.
class Allocation {
 public:
  Allocation(int gpu, int64_t bytes)
      : gpu_(gpu),
        bytes_(bytes),
        mapping_(mmap(nullptr, mapped_bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    require(mapping_ != MAP_FAILED, "the host is out of memory");
    std::memset(mapping_, kPoison, mapped_bytes());
    set_open(false);
  }
  ~Allocation() { munmap(mapping_, mapped_bytes()); }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  int gpu() const { return gpu_; }
  int64_t bytes() const { return bytes_; }
  unsigned char* begin() const { return static_cast<unsigned char*>(mapping_) + kGuard; }

  void set_open(bool is_open) const {
    if (gpu_ != kHost) mprotect(mapping_, mapped_bytes(), is_open ? PROT_READ | PROT_WRITE : PROT_NONE);
  }

  bool has_intact_guards() const {
    const auto is_intact = [](const unsigned char* guard) {
      return guard[0] == kPoison && std::memcmp(guard, guard + 1, kGuard - 1) == 0;
    };
    return is_intact(begin() - kGuard) && is_intact(begin() + bytes_);
  }

 private:
  static constexpr int64_t kGuard = 256;
  static constexpr unsigned char kPoison = 0xFF;

  size_t mapped_bytes() const { return bytes_ + 2 * kGuard; }

  int gpu_;
  int64_t bytes_;
  void* mapping_;
};

struct Runtime {
  std::mutex mutex;
  std::condition_variable_any changed;
  std::map<const void*, std::unique_ptr<Allocation>> allocations;
  int running_streams = 0;
  std::list<CUstream_st> streams;  // Kept for ever, because events point to them.
};

Runtime& runtime() {
  static Runtime one;
  return one;
}

// While one exists, device memory is open.
struct RunningStream {
  RunningStream() {
    if (runtime().running_streams++ == 0) set_open(true);
  }
  ~RunningStream() {
    if (--runtime().running_streams == 0) set_open(false);
  }

  static void set_open(bool is_open) {
    for (const auto& [address, allocation] : runtime().allocations) allocation->set_open(is_open);
  }
};

struct ThreadState {
  int gpu = 0;
  std::string fault;
};

ThreadState& thread_state() {
  thread_local ThreadState one;
  return one;
}

cudaError_t status_of(const std::function<void()>& call) {
  return succeeds(call) ? cudaSuccess : cudaErrorUnknown;
}

bool lies_in(int gpu, const void* address, int64_t bytes) {
  auto found = runtime().allocations.upper_bound(address);
  if (found == runtime().allocations.begin()) return false;
  const Allocation& allocation = *(--found)->second;
  return allocation.gpu() == gpu &&
         static_cast<const unsigned char*>(address) + bytes <= allocation.begin() + allocation.bytes();
}

void* allocate(int gpu, size_t bytes) {
  auto allocation = std::make_unique<Allocation>(gpu, static_cast<int64_t>(bytes));
  void* address = allocation->begin();
  runtime().allocations.emplace(address, std::move(allocation));
  return address;
}

int64_t free_bytes() {
  int64_t bytes = machine().memory_bytes;
  for (const auto& [address, allocation] : runtime().allocations)
    bytes -= allocation->gpu() == current_gpu() ? allocation->bytes() : 0;
  return bytes;
}

// The least that a card of this generation gives a block.
size_t shared_memory_limit() {
  if (machine().capability == 90) return 227 * kKiB;
  return (machine().capability < 80 ? 64 : 99) * kKiB;
}

void finish(cudaStream_t stream, int64_t tasks) {
  if (stream != nullptr) block_until([&] { return advance(stream, tasks); });
}

// Freeing waits for the GPU, as it does on hardware.
cudaError_t release(void* address) {
  const cudaError_t status = status_of([&] {
    for (CUstream_st& stream : runtime().streams) {
      if (stream.gpu == current_gpu()) finish(&stream, stream.queued());
    }
  });
  succeeds([&] { runtime().allocations.erase(address); });
  return status;
}

}  // namespace

Machine& machine() {
  static Machine one;
  return one;
}

bool succeeds(const std::function<void()>& call) {
  const std::lock_guard lock(runtime().mutex);
  runtime().changed.notify_all();
  try {
    call();
    return true;
  } catch (const Error& error) {
    thread_state().fault = error.what();
    return false;
  }
}

const char* last_fault() { return thread_state().fault.c_str(); }

void require(bool holds, const char* rule) {
  if (!holds) throw Error("{}", rule);
}

void require_on_device(const void* address, int64_t bytes) {
  require(lies_in(current_gpu(), address, bytes),
          "an operand must lie within one allocation on the current GPU");
}

int current_gpu() { return thread_state().gpu; }

int64_t enqueue(cudaStream_t stream, Task task) {
  require(stream != nullptr && stream->gpu == current_gpu(), "work must go to a stream of the current GPU");
  stream->waiting.push_back(std::move(task));
  return stream->queued() - 1;
}

bool advance(cudaStream_t stream, int64_t tasks) {
  if (stream->done >= tasks) return true;
  const RunningStream running;
  try {
    for (; stream->done < tasks; ++stream->done) {
      if (!stream->waiting.front()()) return false;
      stream->waiting.pop_front();
    }
    return true;
  } catch (const Error&) {
    stream->done = stream->queued();
    stream->waiting.clear();
    throw;
  }
}

void block_until(const std::function<bool()>& is_done) {
  const Stopwatch waited;
  while (!is_done()) {
    require(waited.seconds() < 120, "deadlock: a wait that nothing will end");
    runtime().changed.wait_for(runtime().mutex, std::chrono::milliseconds(20));
  }
}

cudaError_t enqueue_kernel(cudaStream_t stream, Launch launch) {
  return status_of([&] {
    require(launch.blocks > 0 && launch.blocks <= INT32_MAX, "a grid has from 1 to 2^31 - 1 blocks");
    require(launch.threads > 0 && launch.threads <= 1024 && launch.threads % 32 == 0,
            "a block has from 1 to 32 whole warps");
    require(launch.shared_bytes <= shared_memory_limit(), "too much shared memory for some cards");
    enqueue(stream, [launch = std::move(launch)] {
      run_kernel(launch);
      for (auto& [address, allocation] : runtime().allocations) {
        require(allocation->has_intact_guards(), "a write out of the bounds of an allocation");
      }
      return true;
    });
  });
}

// Functions with C linkage are the same ones in any namespace.
extern "C" {

const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorNoDevice ? "no CUDA-capable device is detected" : last_fault();
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = machine().driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (machine().driver_version / 1000 < CUDART_VERSION / 1000) return cudaErrorInsufficientDriver;
  if (const std::string error = environment("EMULATED_DRIVER_ERROR"); !error.empty())
    return static_cast<cudaError_t>(std::stoi(error));
  *count = machine().gpus;
  return *count == 0 ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int gpu) {
  *properties = {};
  machine().card.copy(properties->name, sizeof properties->name - 1);
  properties->major = machine().capability / 10;
  properties->minor = machine().capability % 10;
  properties->multiProcessorCount = 2;
  properties->uuid.bytes[8] = static_cast<char>(gpu);
  return status_of([&] { require(gpu >= 0 && gpu < machine().gpus, "invalid device ordinal"); });
}

cudaError_t cudaSetDevice(int gpu) {
  return status_of([&] {
    require(gpu >= 0 && gpu < machine().gpus, "invalid device ordinal");
    thread_state().gpu = gpu;
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = machine().memory_bytes;
  return status_of([&] { *free = free_bytes(); });
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  const bool fits = succeeds([&] {
    require(static_cast<int64_t>(bytes) <= free_bytes(), "out of memory");
    *address = allocate(current_gpu(), bytes);
    ++machine().allocations;
  });
  return fits ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return status_of([&] { *address = allocate(kHost, bytes); });
}

cudaError_t cudaFree(void* address) { return release(address); }

cudaError_t cudaFreeHost(void* address) { return release(address); }

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return status_of([&] {
    const auto length = static_cast<int64_t>(bytes);
    require(lies_in(kind == cudaMemcpyHostToDevice ? kHost : current_gpu(), source, length) &&
                lies_in(kind == cudaMemcpyDeviceToHost ? kHost : current_gpu(), target, length),
            "a copy must stay within device memory and pinned memory");
    enqueue(stream, [=] { return std::memcpy(target, source, bytes) != nullptr; });
  });
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t stream) {
  return status_of([&] {
    require_on_device(target, static_cast<int64_t>(bytes));
    enqueue(stream, [=] { return std::memset(target, value, bytes) != nullptr; });
  });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/, int /*priority*/) {
  return status_of([&] { *stream = &runtime().streams.emplace_back(CUstream_st{.gpu = current_gpu()}); });
}

cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) { return cudaSuccess; }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return status_of([&] {
    ++machine().stream_waits;
    finish(stream, stream->queued());
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return status_of([&] {
    enqueue(stream, [mark = *event] { return mark.stream == nullptr || advance(mark.stream, mark.tasks); });
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st{.is_timed = (flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return status_of([&] { *event = {event->is_timed, stream, stream->queued()}; });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return status_of([&] { finish(event->stream, event->tasks); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  bool is_passed = true;
  const cudaError_t status =
      status_of([&] { is_passed = event->stream == nullptr || advance(event->stream, event->tasks); });
  return is_passed ? status : cudaErrorNotReady;
}

// Each task takes one millisecond.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return status_of([&] {
    for (cudaEvent_t event : {start, end}) {
      require(event->is_timed && event->stream != nullptr && event->stream->done >= event->tasks,
              "both events must be timed, recorded and passed");
    }
    *milliseconds = static_cast<float>(end->tasks - start->tasks);
  });
}

}  // extern "C"
}  // namespace gptsmith::emulator

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
