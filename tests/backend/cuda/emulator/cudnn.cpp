// Stands in for nvidia/cudnn_graph.cpp: attention through the sizes and strides that cuDNN would be given,
// under the rules of its front end's validation.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "backend/cuda/emulator/emulator.h"
#include "backend/cuda/emulator/runtime.h"
#include "backend/cuda/host/cudnn_graph.h"
#include "backend/cuda/host/shared_library.h"
#include "core/dtype.h"
#include "core/error.h"

namespace gptsmith::emulator {
namespace {

using cuda::GraphSpec;
using cuda::Port;
using Addresses = std::array<void*, cuda::kPorts>;

DType dtype_of(Port port) { return port == Port::statistics ? DType::f32 : DType::bf16; }

// One head of one sequence.
class Head {
 public:
  Head(const GraphSpec& spec, const Addresses& addresses, int64_t sequence, int64_t head)
      : spec_(spec),
        addresses_(addresses),
        sequence_(sequence),
        head_(head),
        tokens_(spec.layouts[0].sizes[2]),
        channels_(spec.layouts[0].sizes[3]) {}

  void forward() const {
    const Rows queries = read(Port::query);
    const Rows keys = read(Port::key);
    const Rows values = read(Port::value);
    Rows out = zeros();
    Rows statistics;
    for (int64_t i = 0; i < tokens_; ++i) {
      std::vector<double> scores;
      for (int64_t j = 0; j <= (machine().cudnn_miscomputes ? 0 : i); ++j)
        scores.push_back(spec_.scale * dot(queries[i], keys[j]));
      const double highest = std::ranges::max(scores);
      double total = 0;
      for (const double score : scores) total += std::exp(score - highest);
      statistics.push_back({static_cast<float>(highest + std::log(total))});
      for (size_t j = 0; j < scores.size(); ++j)
        add(out[i], std::exp(scores[j] - highest) / total, values[j]);
    }
    write(Port::out, out);
    write(Port::statistics, statistics);
  }

  void backward() const {
    const Rows queries = read(Port::query);
    const Rows keys = read(Port::key);
    const Rows values = read(Port::value);
    const Rows out = read(Port::out);
    const Rows d_out = read(Port::d_out);
    const Rows statistics = read(Port::statistics);
    Rows d_queries = zeros();
    const bool is_first = head_ % group_of(Port::key) == 0;
    Rows d_keys = is_first ? zeros() : read(Port::d_key);
    Rows d_values = is_first ? zeros() : read(Port::d_value);
    for (int64_t i = 0; i < tokens_; ++i) {
      const double offset = dot(d_out[i], out[i]);
      for (int64_t j = 0; j <= i; ++j) {
        const double weight = std::exp(spec_.scale * dot(queries[i], keys[j]) - statistics[i][0]);
        const double d_score = spec_.scale * weight * (dot(d_out[i], values[j]) - offset);
        add(d_queries[i], d_score, keys[j]);
        add(d_keys[j], d_score, queries[i]);
        add(d_values[j], weight, d_out[i]);
      }
    }
    write(Port::d_query, d_queries);
    write(Port::d_key, d_keys);
    write(Port::d_value, d_values);
  }

 private:
  using Row = std::vector<float>;
  using Rows = std::vector<Row>;

  static double dot(const Row& a, const Row& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  }

  static void add(Row& sum, double weight, const Row& row) {
    for (size_t c = 0; c < sum.size(); ++c) sum[c] += static_cast<float>(weight) * row[c];
  }

  Rows zeros() const { return {static_cast<size_t>(tokens_), Row(channels_)}; }

  // How many query heads share one of this port's.
  int64_t group_of(Port port) const {
    return spec_.layouts[0].sizes[1] / spec_.layouts[static_cast<size_t>(port)].sizes[1];
  }

  std::byte* address(Port port, int64_t token) const {
    const auto& strides = spec_.layouts[static_cast<size_t>(port)].strides;
    const int64_t offset = sequence_ * strides[0] + head_ / group_of(port) * strides[1] + token * strides[2];
    return static_cast<std::byte*>(addresses_[static_cast<size_t>(port)]) + offset * size_of(dtype_of(port));
  }

  Rows read(Port port) const {
    Rows rows(tokens_, Row(port == Port::statistics ? 1 : channels_));
    for (int64_t i = 0; i < tokens_; ++i)
      convert(dtype_of(port), address(port, i), DType::f32, rows[i].data(), std::ssize(rows[i]));
    return rows;
  }

  void write(Port port, const Rows& rows) const {
    for (int64_t i = 0; i < tokens_; ++i)
      convert(DType::f32, rows[i].data(), dtype_of(port), address(port, i), std::ssize(rows[i]));
  }

  const GraphSpec& spec_;
  const Addresses& addresses_;
  int64_t sequence_;
  int64_t head_;
  int64_t tokens_;
  int64_t channels_;
};

class EmulatedGraph final : public cuda::CudnnGraph {
 public:
  EmulatedGraph(cudaStream_t stream, const GraphSpec& spec) : stream_(stream), spec_(spec) {
    const auto [sequences, heads, tokens, channels] = spec.layouts[0].sizes;
    require(machine().capability >= 80, "attention needs Ampere");
    require(channels % 8 == 0 && channels <= 128, "a head has at most 128 channels, a multiple of 8");
    require(!spec.is_backward || tokens > 1, "backward needs more than one token");
    require(tokens <= machine().cudnn_longest_sequence, "no engine takes this graph");
    for (size_t port = 0; port < ports(); ++port) {
      const int64_t own_channels = static_cast<Port>(port) == Port::statistics ? 1 : channels;
      const bool is_shared =
          std::ranges::count(std::array{Port::key, Port::value, Port::d_key, Port::d_value},
                             static_cast<Port>(port)) > 0;
      const int64_t own_heads = is_shared ? spec.layouts[1].sizes[1] : heads;
      require(heads % own_heads == 0, "the query heads must share the others evenly");
      require(spec.layouts[port].sizes == std::array{sequences, own_heads, tokens, own_channels},
              "the shapes must agree");
      require(spec.layouts[port].strides[3] == 1, "channels must be consecutive");
    }
  }

  int64_t workspace_bytes() const override {
    const auto [sequences, heads, tokens, channels] = spec_.layouts[0].sizes;
    return 256 + (spec_.is_backward ? sequences * heads * tokens * (2 * tokens + 4) : 0);
  }

  void run(const Addresses& addresses, void* workspace) override {
    if (!succeeds([&] { enqueue_run(addresses, workspace); })) throw Error("cuDNN: {}", last_fault());
  }

 private:
  size_t ports() const { return spec_.is_backward ? cuda::kPorts : cuda::kForwardPorts; }

  void enqueue_run(const Addresses& addresses, void* workspace) const {
    for (size_t port = 0; port < ports(); ++port) {
      const auto& [sizes, strides] = spec_.layouts[port];
      int64_t extent = 1;
      for (size_t axis = 0; axis < sizes.size(); ++axis) extent += (sizes[axis] - 1) * strides[axis];
      require_on_device(addresses[port], extent * size_of(dtype_of(static_cast<Port>(port))));
      require(reinterpret_cast<uintptr_t>(addresses[port]) % 16 == 0,
              "addresses must be aligned to 16 bytes");
    }
    require_on_device(workspace, workspace_bytes());
    ++machine().cudnn_runs;
    enqueue(stream_, [spec = spec_, addresses, workspace, bytes = workspace_bytes()] {
      std::memset(workspace, 0xFF, bytes);
      const auto& sizes = spec.layouts[0].sizes;
      for (int64_t i = 0; i < sizes[0] * sizes[1]; ++i) {
        const Head head(spec, addresses, i / sizes[1], i % sizes[1]);
        spec.is_backward ? head.backward() : head.forward();
      }
      return true;
    });
  }

  cudaStream_t stream_;
  GraphSpec spec_;
};

class EmulatedCudnn final : public cuda::Cudnn {
 public:
  explicit EmulatedCudnn(cudaStream_t stream) : stream_(stream) {}

  size_t version() const override { return 0; }
  std::unique_ptr<cuda::CudnnGraph> build(const GraphSpec& spec) override {
    return std::make_unique<EmulatedGraph>(stream_, spec);
  }

 private:
  cudaStream_t stream_;
};

}  // namespace
}  // namespace gptsmith::emulator

std::unique_ptr<gptsmith::cuda::Cudnn> gptsmith::cuda::open_cudnn(cudaStream_t stream) {
  const SharedLibrary must_load("libcudnn.so.9");
  return std::make_unique<emulator::EmulatedCudnn>(stream);
}
