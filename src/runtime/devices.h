// The only place that knows the concrete back ends.
#pragma once

#include <memory>

#include "ops/collectives.h"
#include "runtime/device_settings.h"

namespace gptsmith {

// Needs no hardware and allocates nothing.
Traits device_traits(const DeviceSettings& settings);

// `local_rank` picks the GPU when a host runs several processes.
std::unique_ptr<Backend> open_device(const DeviceSettings& settings, int local_rank = 0);

// With `automatic`, a CPU holds matrices in the type that they are `stored` in.
std::unique_ptr<Backend> open_decoding_device(const DeviceSettings& settings, WeightType type, DType stored);

// How ranks exchange this back end's tensors. Null if they lie in host memory, where MPI can reach them.
std::unique_ptr<Transport> device_transport(Backend& backend, Communicator& communicator,
                                            double timeout_seconds);

struct CpuLimits {
  double fma_flops = 0;  // In fp32.
  double bytes_per_second = 0;
};

// Takes about half a second and 256 MiB.
CpuLimits measure_cpu_limits(int threads);

// One line for the user, such as "AMD EPYC, 2 threads, avx2, int16".
std::string describe_device(const Backend& backend, int threads);

// What this build can use on this machine.
struct BuildFacts {
  std::vector<std::string> cpu_kernels;
  std::optional<int> gpus;  // None without CUDA.
  bool has_mpi = false;
};

BuildFacts build_facts();
std::string_view library_version();

}  // namespace gptsmith
