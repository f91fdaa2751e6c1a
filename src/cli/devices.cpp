#include "cli/devices.h"

#include <fmt/core.h>

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda/cuda_backend.h"
#include "core/error.h"

namespace gptsmith {
namespace {

cpu::Options cpu_options(const DeviceSettings& settings) {
  return {.threads = settings.thread_count(),
          .precision = settings.precision,
          .kernels = settings.kernels.value_or("")};
}

}  // namespace

Device chosen_device(const DeviceSettings& settings) {
  if (settings.device != Device::automatic) return settings.device;
  const bool asks_for_cpu = settings.precision == Precision::int16 || settings.kernels;
  return !asks_for_cpu && cuda::gpu_count() > 0 ? Device::cuda : Device::cpu;
}

Traits device_traits(const DeviceSettings& settings) {
  if (chosen_device(settings) == Device::cuda) return cuda::traits({.precision = settings.precision});
  return cpu::traits(cpu_options(settings));
}

std::unique_ptr<Backend> open_device(const DeviceSettings& settings, int local_rank) {
  if (chosen_device(settings) == Device::cpu) return cpu::make_backend(cpu_options(settings));
  // A scheduler may show each rank its own GPU alone.
  return cuda::make_backend(
      {.gpu = cuda::gpu_count() == 1 ? 0 : local_rank, .precision = settings.precision});
}

std::unique_ptr<Transport> device_transport(Backend& backend, Communicator& communicator,
                                            double timeout_seconds) {
  if (backend.traits().host_memory) return nullptr;
  return cuda::make_transport(backend, communicator, timeout_seconds);
}

std::string describe_device(const Backend& backend, const DeviceSettings& settings) {
  const DeviceDescription device = backend.describe();
  const int threads = settings.thread_count();
  const std::string cores =
      device.device == "cpu" ? fmt::format(", {} thread{}", threads, threads == 1 ? "" : "s") : "";
  return fmt::format("{}{}, {}, {}", device.hardware, cores, device.kernels, name_of(device.precision));
}

}  // namespace gptsmith
