#pragma once

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/host/card.h"
#include "backend/cuda/host/cublas.h"
#include "backend/cuda/host/cudnn_attention.h"
#include "backend/cuda/host/timeline.h"
#include "backend/cuda/host/transfers.h"

namespace gptsmith::cuda {

// Queues every operation on one stream. Only download() and finish() wait for the GPU.
class GpuBackend final : public Backend {
 public:
  explicit GpuBackend(const Options& options);
  ~GpuBackend() override;

  const Traits& traits() const override { return traits_; }
  DeviceDescription describe() const override;
  int64_t free_memory() const override;
  DeviceMemory allocate(int64_t bytes) override;
  void set_workspace(std::span<std::byte> workspace) override { workspace_ = workspace; }
  void upload(const void* source, const Tensor& target) override;
  void download(const ConstTensor& source, void* target) override;
  void finish() override;

  cudaStream_t stream() const { return stream_.get(); }
  // The GPU is a setting of each thread, and any thread may use the back end.
  const Card& card() const { return card_; }
  void make_current() const;
  // `check` runs after each wait for the GPU, and throws if the results cannot be trusted. It may be empty.
  void check_after_waits(std::function<void()> check) { after_wait_ = std::move(check); }

 private:
  void execute(const Operation& operation) override;
  void open_fast_paths(std::string_view kernels);

  // operations.cpp: each operation as a series of kernels.
  void dispatch(const Operation& operation);
  template <typename Op>
  void enqueue(const Op& op);
  void enqueue(const Linear& op);
  void enqueue(const LinearBackward& op);
  void enqueue(const Logits& op);
  void enqueue(const HeadLoss& op);
  void enqueue(const Multiply& op);
  void enqueue(const LowRankProduct& op);
  void enqueue(const Zero& op);
  void enqueue(const PackWeight& /*op*/) {}  // Validation has refused it.
  template <typename Op>
  void launch(const Op& op);

  template <typename Op>
  bool try_on_hopper(const Op& op);
  template <typename Op, typename Work>
  void timed(const Op& op, const Work& work);

  int gpu_;
  Card card_;
  Precision precision_;
  Traits traits_;
  Stream stream_;
  Transfers transfers_;
  std::optional<Cublas> cublas_;  // A fast path is absent if it does not apply, or if it failed its check.
  std::optional<CudnnAttention> cudnn_;
  bool uses_hopper_ = false;
  std::optional<Timeline> timeline_;
  std::function<void()> after_wait_;
  std::span<std::byte> workspace_;
  Queue queue_;  // With just the current operation's scratch, so that a larger workspace changes no choice.
};

}  // namespace gptsmith::cuda
