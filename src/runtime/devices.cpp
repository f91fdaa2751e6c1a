#include "runtime/devices.h"

#include <fmt/format.h>

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda/cuda_backend.h"
#include "comm/world.h"
#include "core/error.h"

namespace gptsmith {
namespace {

// Empty for the device's own choice.
std::string kernels_of(const DeviceSettings& settings) {
  return settings.kernels == "auto" ? "" : settings.kernels.value_or("");
}

cpu::Options cpu_options(const DeviceSettings& settings) {
  return {.threads = settings.thread_count(),
          .precision = settings.precision,
          .kernels = kernels_of(settings),
          .trains = settings.trains};
}

bool would_take_gpu(const DeviceSettings& settings) {
  return settings.device == Device::automatic && !is_integer(settings.precision) &&
         kernels_of(settings).empty();
}

// Never automatic.
Device chosen_device(const DeviceSettings& settings) {
  if (settings.device != Device::automatic) return settings.device;
  return would_take_gpu(settings) && cuda::gpu_count() > 0 ? Device::cuda : Device::cpu;
}

std::unique_ptr<Backend> open_cpu(const DeviceSettings& settings, const cpu::Options& options) {
  if (const auto obstacle = would_take_gpu(settings) ? cuda::gpu_obstacle() : std::nullopt)
    warn("computing on the CPU, because the GPU cannot be used: {}. [[device=cpu]] silences this", *obstacle);
  return cpu::make_backend(options);
}

}  // namespace

Traits device_traits(const DeviceSettings& settings) {
  if (chosen_device(settings) == Device::cuda) return cuda::traits({.precision = settings.precision});
  return cpu::traits(cpu_options(settings));
}

std::unique_ptr<Backend> open_device(const DeviceSettings& settings, int local_rank) {
  if (chosen_device(settings) == Device::cpu) return open_cpu(settings, cpu_options(settings));
  // A scheduler may show each rank its own GPU alone.
  return cuda::make_backend({.gpu = cuda::gpu_count() == 1 ? 0 : local_rank,
                             .precision = settings.precision,
                             .kernels = kernels_of(settings)});
}

std::unique_ptr<Backend> open_decoding_device(const DeviceSettings& settings, WeightType type, DType stored) {
  if (type == WeightType::automatic && chosen_device(settings) == Device::cuda) return open_device(settings);
  if (settings.device == Device::cuda)
    throw InputError("[[weights]] is for the CPU; on a GPU, [[precision]] decides their type");
  const std::array types = {stored, DType::f32, DType::bf16, DType::f16, DType::q8};
  cpu::Options options = cpu_options(settings);
  options.matrices = types.at(static_cast<size_t>(type));
  return open_cpu(settings, options);
}

std::unique_ptr<Transport> device_transport(Backend& backend, Communicator& communicator,
                                            double timeout_seconds) {
  if (backend.traits().host_memory) return nullptr;
  return cuda::make_transport(backend, communicator, timeout_seconds);
}

std::string describe_device(const Backend& backend, int threads) {
  const DeviceDescription device = backend.describe();
  const std::string cores =
      device.device == "cpu" ? fmt::format(", {} thread{}", threads, threads == 1 ? "" : "s") : "";
  return fmt::format("{}{}, {}, {}", device.hardware, cores, device.kernels, name_of(device.precision));
}

CpuLimits measure_cpu_limits(int threads) {
  const cpu::Roofline limits = cpu::measure_roofline(threads);
  return {limits.fma_flops, limits.bytes_per_second};
}

BuildFacts build_facts() {
  return {.cpu_kernels = cpu::available_kernels(),
          .gpus = cuda::is_built() ? std::optional(cuda::gpu_count()) : std::nullopt,
          .has_mpi = is_built_with_mpi()};
}

std::string_view library_version() { return GPTSMITH_VERSION; }

}  // namespace gptsmith
