// The narrow door to cuDNN. Its front-end headers are very slow to compile, so one small file includes them.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>
#include <memory>

namespace gptsmith::cuda {

// The tensors of causal attention, as [sequence, head, token, channel]. All are bf16, but for the statistics:
// the log-sum-exp of each query's scores, in f32, with one channel.
enum class Port : uint8_t { query, key, value, out, statistics, d_out, d_query, d_key, d_value };
constexpr size_t kPorts = 9;
constexpr size_t kForwardPorts = 5;

struct PortLayout {
  std::array<int64_t, 4> sizes;
  std::array<int64_t, 4> strides;  // In elements.
};

struct GraphSpec {
  bool is_backward = false;  // Always deterministic.
  float scale = 1;
  std::array<PortLayout, kPorts> layouts{};
};

class CudnnGraph {
 public:
  virtual ~CudnnGraph() = default;
  virtual int64_t workspace_bytes() const = 0;
  // Addresses are aligned to 16 bytes.
  virtual void run(const std::array<void*, kPorts>& addresses, void* workspace) = 0;
};

class Cudnn {
 public:
  virtual ~Cudnn() = default;
  virtual size_t version() const = 0;
  // Compiles a kernel, which takes up to a second. Throws Error with cuDNN's reason if it refuses.
  virtual std::unique_ptr<CudnnGraph> build(const GraphSpec& spec) = 0;
};

// All graphs run on `stream`. Throws Error if cuDNN is missing from the build or from the machine.
std::unique_ptr<Cudnn> open_cudnn(cudaStream_t stream);

}  // namespace gptsmith::cuda
