#include "backend/cuda/host/card.h"

#include <array>

#include "backend/cuda/host/status.h"
#include "backend/cuda/kernels/kernels.h"
#include "backend/cuda/precision.h"
#include "core/error.h"

namespace gptsmith::cuda {
namespace {

struct DataSheet {
  std::string_view name_start;
  double fp32;  // TFLOP/s, without sparsity.
  double tf32;
  double bf16;
};

constexpr std::array kDataSheets = {
    DataSheet{"NVIDIA A100-", 19.5, 156, 312},
    DataSheet{"NVIDIA A100 80GB", 19.5, 156, 312},
    DataSheet{"NVIDIA H100 80GB HBM3", 67, 494.5, 989},
};

constexpr int kOldestCapability = 75;
constexpr int kAmpere = 80;

cudaDeviceProp properties_of(int gpu) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, gpu), "describe itself");
  return properties;
}

int capability_of(const cudaDeviceProp& properties) { return 10 * properties.major + properties.minor; }

int driver_version() {
  int version = 0;
  check(cudaDriverGetVersion(&version), "name its driver");
  return version;
}

// What the driver's answer means. There is no version if libcuda.so cannot be loaded.
std::string explain_no_gpu(cudaError_t status) {
  const int driver = driver_version();
  if (driver == 0) {
    return has_device_file() ? "the driver's library, libcuda.so.1, cannot be loaded. In a container, start "
                               "it with the GPUs passed in"
                             : "no NVIDIA driver is installed here";
  }
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format(
        "the NVIDIA driver supports CUDA {}.{}, and gptsmith was built for CUDA {}. Update the driver, or "
        "build with an older toolkit",
        driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
  }
  const char* remedy = "Check nvidia-smi and CUDA_VISIBLE_DEVICES";
  if (status == cudaErrorSystemDriverMismatch) remedy = "After an update of the driver, restart the machine";
  if (status == cudaErrorSystemNotReady) remedy = "Check that nvidia-fabricmanager is running";
  return fmt::format("the driver says \"{}\" (error {}). {}", cudaGetErrorString(status),
                     static_cast<int>(status), remedy);
}

void require_gpu(int gpu) {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess)
    throw InputError("no GPU can be used: {}; or use [[device=cpu]]", explain_no_gpu(status));
  if (gpu >= count) {
    throw InputError("GPU {} is wanted, but this host shows only {}; start at most one rank for each GPU",
                     gpu, count);
  }
}

}  // namespace

bool is_built() { return true; }

int gpu_count() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

std::optional<std::string> gpu_obstacle() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess || status == cudaErrorNoDevice || (driver_version() == 0 && !has_device_file()))
    return std::nullopt;
  return explain_no_gpu(status);
}

bool has_low_precision_arithmetic(int gpu) {
  return gpu >= gpu_count() || capability_of(properties_of(gpu)) >= kAmpere;
}

std::optional<double> Card::peak_flops(Precision precision) const {
  // A slice of a card carries the card's name.
  if (name.find("MIG") != std::string::npos) return std::nullopt;
  for (const DataSheet& sheet : kDataSheets) {
    if (!name.starts_with(sheet.name_start)) continue;
    if (precision == Precision::bf16) return 1e12 * sheet.bf16;
    return 1e12 * (precision == Precision::tf32 ? sheet.tf32 : sheet.fp32);
  }
  return std::nullopt;
}

Card select_card(int gpu) {
  require_gpu(gpu);
  const cudaDeviceProp properties = properties_of(gpu);
  Card card{.name = properties.name,
            .capability = capability_of(properties),
            .multiprocessors = properties.multiProcessorCount,
            .uuid = {std::begin(properties.uuid.bytes), std::end(properties.uuid.bytes)}};
  if (card.capability < kOldestCapability) {
    throw InputError("{} has compute capability {}.{}, and gptsmith needs 7.5 or more; use [[device=cpu]]",
                     card.name, properties.major, properties.minor);
  }
  check(cudaSetDevice(gpu), "start");
  if (!kernels::are_compiled_for_current_gpu()) {
    throw InputError("this gptsmith has no kernels for {}; build it with -DCMAKE_CUDA_ARCHITECTURES={}",
                     card.name, card.capability);
  }
  return card;
}

}  // namespace gptsmith::cuda
