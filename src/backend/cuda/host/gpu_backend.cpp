#include "backend/cuda/host/gpu_backend.h"

#include "backend/cuda/host/self_check.h"
#include "backend/cuda/host/status.h"
#include "backend/cuda/precision.h"
#include "backend/cuda/scratch.h"
#include "core/error.h"
#include "core/events.h"
#include "ops/cost.h"
#include "platform/machine.h"

namespace gptsmith::cuda {
namespace {

// Runs `check`, and says so loudly if the path must be given up.
bool passes(std::string_view path, std::string_view consequence, const std::function<void()>& check) {
  try {
    check();
    return true;
  } catch (const std::exception& failure) {
    warn("{} failed its check at start-up, so {}: {}", path, consequence, failure.what());
    return false;
  }
}

}  // namespace

GpuBackend::GpuBackend(const Options& options)
    : gpu_(options.gpu),
      card_(select_card(gpu_)),
      precision_(resolve_precision(options)),
      traits_(cuda::traits(options)),
      transfers_(stream_.get()),
      queue_{.stream = stream(), .multiprocessors = card_.multiprocessors} {
  if (options.precision == Precision::automatic && precision_ != Precision::bf16) {
    notice("{} has no bf16 arithmetic, so it computes in {}", card_.name, name_of(precision_));
  }
  open_fast_paths(options.kernels.empty() ? "cudnn" : options.kernels);
  stream_.finish();
  if (!environment("GPTSMITH_GPU_TIMELINE").empty()) timeline_.emplace(stream());
}

GpuBackend::~GpuBackend() {
  // Queued copies still read the pinned memory. A destructor has no one to report a failure to.
  cudaStreamSynchronize(stream());
  if (timeline_) notice("{}", timeline_->table());
}

void GpuBackend::open_fast_paths(std::string_view kernels) {
  if (kernels != "hopper" && kernels != "cudnn" && kernels != "tiled") {
    throw InputError("[[kernels={}]] is not for a GPU; use hopper, cudnn or tiled", kernels);
  }
  SelfCheck check(queue_, transfers_, precision_);
  const auto path_of = [](auto& library) {
    return [&library](const auto& op, const Queue& queue) { return library->try_run(op, queue); };
  };

  cublas_.emplace(precision_ == Precision::tf32);
  const auto check_cublas = [&] { check.products(path_of(cublas_)); };
  if (!passes("cuBLASLt", "matrix products will be many times slower", check_cublas)) cublas_.reset();
  if (precision_ != Precision::bf16 || kernels == "tiled") return;

  const auto check_cudnn = [&] {
    cudnn_.emplace(stream());
    check.attention(path_of(cudnn_), path_of(cudnn_));
  };
  if (!passes("cuDNN", "attention may be slower", check_cudnn)) cudnn_.reset();
  if (card_.capability != kernels::hopper::kCapability || kernels != "hopper") return;

  const auto hopper = [](const auto& op, const Queue& queue) {
    if (!kernels::hopper::suits(op)) return false;
    kernels::hopper::run(op, queue);
    return true;
  };
  uses_hopper_ = passes("The code for Hopper", "training will be slower", [&] {
    check.attention(hopper, hopper);
    check.gelu_products(hopper, hopper);
  });
}

DeviceDescription GpuBackend::describe() const {
  std::string kernels = fmt::format("sm_{}", card_.capability);
  if (uses_hopper_) kernels += " hopper";
  if (cublas_) kernels += fmt::format(" cublas-{}", cublas_->version());
  if (cudnn_) kernels += fmt::format(" cudnn-{}", cudnn_->version());
  return {.device = "cuda",
          .hardware = card_.name,
          .kernels = kernels,
          .precision = precision_,
          .peak_flops = card_.peak_flops(precision_)};
}

void GpuBackend::make_current() const { check(cudaSetDevice(gpu_), "take up work"); }

int64_t GpuBackend::free_memory() const {
  make_current();
  return free_device_memory();
}

DeviceMemory GpuBackend::allocate(int64_t bytes) {
  make_current();
  return allocate_on_device(bytes);
}

void GpuBackend::execute(const Operation& operation) {
  const int64_t needed = scratch_bytes(operation);
  if (needed > std::ssize(workspace_)) {
    throw Error("{} needs {} bytes of workspace, and has {}", name_of(operation), needed, workspace_.size());
  }
  make_current();
  queue_.scratch = workspace_.first(needed);
  dispatch(operation);
}

void GpuBackend::upload(const void* source, const Tensor& target) {
  make_current();
  transfers_.upload(static_cast<const std::byte*>(source), target.data, std::ssize(target.as_bytes()));
}

void GpuBackend::download(const ConstTensor& source, void* target) {
  make_current();
  transfers_.download(source.data, static_cast<std::byte*>(target), std::ssize(source.as_bytes()));
  finish();
}

void GpuBackend::finish() {
  stream_.finish();
  if (after_wait_) after_wait_();
  if (timeline_) timeline_->collect();
}

std::unique_ptr<Backend> make_backend(const Options& options) {
  return std::make_unique<GpuBackend>(options);
}

}  // namespace gptsmith::cuda
