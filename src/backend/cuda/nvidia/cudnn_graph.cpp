#include "backend/cuda/host/cudnn_graph.h"

#include "core/error.h"

#ifndef GPTSMITH_HAS_CUDNN

std::unique_ptr<gptsmith::cuda::Cudnn> gptsmith::cuda::open_cudnn(cudaStream_t /*stream*/) {
  throw Error("this gptsmith was built without cuDNN's headers");
}

#else

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "backend/cuda/host/shared_library.h"

namespace gptsmith::cuda {
namespace {

// The front end opens each version of the CUDA runtime that it knows, and gives up unless it finds exactly
// one. This shows it ours alone, wherever SharedLibrary finds that.
void* open_for_front_end(const std::string& name, int flags) {
  if (!name.starts_with("libcudart.")) return dlopen(name.c_str(), flags);
  if (name != fmt::format("libcudart.so.{}", CUDART_VERSION / 1000)) return nullptr;
  return SharedLibrary(name).handle();
}

}  // namespace
}  // namespace gptsmith::cuda

#define dlopen gptsmith::cuda::open_for_front_end  // NOLINT(readability-identifier-naming)
#include <cudnn_frontend.h>
#undef dlopen

// The front end finds cuDNN's functions through this.
void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace gptsmith::cuda {
namespace {

namespace frontend = cudnn_frontend;
using Node = std::shared_ptr<frontend::graph::Tensor_attributes>;

void check(frontend::error_t status) {
  if (status.is_bad()) throw Error("cuDNN: {}", status.get_message());
}

void check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) throw Error("cuDNN: {}", frontend::detail::get_error_string(status));
}

class AttentionGraph final : public CudnnGraph {
 public:
  AttentionGraph(cudnnHandle_t handle, const GraphSpec& spec) : handle_(handle), spec_(spec) {
    graph_.set_io_data_type(frontend::DataType_t::BFLOAT16)
        .set_intermediate_data_type(frontend::DataType_t::FLOAT)
        .set_compute_data_type(frontend::DataType_t::FLOAT);
    spec.is_backward ? add_backward() : add_forward();
    check(graph_.build(handle, {frontend::HeurMode_t::A}));
    check(graph_.get_workspace_size(workspace_bytes_));
  }

  int64_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const std::array<void*, kPorts>& addresses, void* workspace) override {
    std::unordered_map<int64_t, void*> by_id;
    for (size_t port = 0; port < (spec_.is_backward ? kPorts : kForwardPorts); ++port) {
      by_id[id_of(static_cast<Port>(port))] = addresses.at(port);
    }
    check(graph_.execute(handle_, by_id, workspace));
  }

 private:
  static int64_t id_of(Port port) { return static_cast<int64_t>(port) + 1; }

  frontend::graph::Tensor_attributes& describe(frontend::graph::Tensor_attributes& tensor, Port port) const {
    const auto& [sizes, strides] = spec_.layouts.at(static_cast<size_t>(port));
    if (port == Port::statistics) tensor.set_data_type(frontend::DataType_t::FLOAT);
    return tensor.set_uid(id_of(port))
        .set_dim({sizes.begin(), sizes.end()})
        .set_stride({strides.begin(), strides.end()});
  }

  Node input(Port port) {
    frontend::graph::Tensor_attributes tensor;
    return graph_.tensor(describe(tensor, port));
  }

  void output(const Node& node, Port port) const { describe(*node, port).set_output(true); }

  void add_forward() {
    frontend::graph::SDPA_attributes options;
    options.set_generate_stats(true).set_causal_mask(true).set_attn_scale(spec_.scale);
    const auto [out, statistics] =
        graph_.sdpa(input(Port::query), input(Port::key), input(Port::value), options);
    output(out, Port::out);
    output(statistics, Port::statistics);
  }

  void add_backward() {
    frontend::graph::SDPA_backward_attributes options;
    options.set_deterministic_algorithm(true).set_causal_mask(true).set_attn_scale(spec_.scale);
    const auto [d_query, d_key, d_value] =
        graph_.sdpa_backward(input(Port::query), input(Port::key), input(Port::value), input(Port::out),
                             input(Port::d_out), input(Port::statistics), options);
    output(d_query, Port::d_query);
    output(d_key, Port::d_key);
    output(d_value, Port::d_value);
  }

  cudnnHandle_t handle_;
  GraphSpec spec_;
  frontend::graph::Graph graph_;
  int64_t workspace_bytes_ = 0;
};

class LoadedCudnn final : public Cudnn {
 public:
  explicit LoadedCudnn(cudaStream_t stream) {
    frontend::cudnn_dlhandle = SharedLibrary("libcudnn.so." + std::to_string(CUDNN_MAJOR)).handle();
    cudnnHandle_t handle = nullptr;
    check(frontend::detail::create_handle(&handle));
    handle_ = {handle, frontend::detail::destroy_handle};
    check(frontend::detail::set_stream(handle, stream));
  }

  size_t version() const override { return frontend::detail::get_backend_version(); }

  std::unique_ptr<CudnnGraph> build(const GraphSpec& spec) override {
    return std::make_unique<AttentionGraph>(handle_.get(), spec);
  }

 private:
  std::shared_ptr<cudnnContext> handle_;
};

}  // namespace

std::unique_ptr<Cudnn> open_cudnn(cudaStream_t stream) { return std::make_unique<LoadedCudnn>(stream); }

}  // namespace gptsmith::cuda

#endif
