#include "backend/cpu/cpu_backend.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "backend/cpu/code_paths.h"
#include "backend/cpu/host_memory.h"
#include "core/error.h"
#include "platform/machine.h"

namespace gptsmith::cpu {
namespace {

const CodePath& find_path(const std::string& name) {
  for (const CodePath& path : code_paths()) {
    if (name.empty() || name == path.name) return path;
  }
  throw InputError("[[kernels={}]]: this processor can run {}", name, fmt::join(available_kernels(), ", "));
}

Precision precision_of(const Options& options, const CodePath& path) {
  if (options.precision == Precision::tf32) {
    throw InputError("[[precision=tf32]] exists on GPUs only; on a CPU its counterpart is int16");
  }
  if (options.precision != Precision::automatic) return options.precision;
  return options.trains ? path.for_training : path.for_scoring;
}

Configuration configure(const Options& options, const CodePath& path) {
  Configuration configuration = path.configuration(precision_of(options, path), std::max(options.threads, 1));
  configuration.coarse_inference = !options.trains;
  return configuration;
}

// The backward product's factor comes first, and then the forward one's.
int64_t packed_floats(const Configuration& configuration, const PackWeight& op) {
  const int64_t in = op.vocab > 0 ? op.weight.columns : inputs_of(op.weight, op.layout);
  const int64_t out = op.vocab > 0 ? op.vocab : outputs_of(op.weight, op.layout);
  const Context context(configuration);
  return factor_floats(context.micro_kernel(Rounding::coarse).encoding, in, out) +
         factor_floats(context.micro_kernel(context.forward_rounding(op.allows_int8)).encoding, out, in);
}

Traits traits_of(const Options& options, const CodePath& path) {
  const Configuration configuration = configure(options, path);
  const Precision precision = precision_of(options, path);
  // The micro-batch affects last bits, so its sizes follow the host, and neither the threads nor the ranks.
  Traits traits{.activations = precision == Precision::bf16 ? DType::bf16 : DType::f32,
                .matrices = options.matrices,
                .int8 = precision == Precision::int8,
                .useful_tokens = std::max<int64_t>(4096, int64_t{256} * installed_processors()),
                .useful_head_rows = 1024,
                .flops_per_byte = 10,
                .usual_flops = precision != Precision::fp32 && path.has_wide_vnni ? 1e11 : 5e10,
                .workspace_bytes = [configuration, run = path.instructions.run](const Operation& operation) {
                  Context rehearsal(configuration);
                  run(rehearsal, operation);
                  return rehearsal.peak_bytes();
                }};
  if (traits.int8) {
    traits.packed_floats = [configuration](const PackWeight& op) { return packed_floats(configuration, op); };
    traits.micro_batch_tokens = std::max<int64_t>(1024, int64_t{128} * installed_processors());
  }
  return traits;
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Options& options, const CodePath& path)
      : path_(path),
        precision_(precision_of(options, path)),
        configuration_(configure(options, path)),
        traits_(traits_of(options, path)),
        pool_(configuration_.threads) {}

  const Traits& traits() const override { return traits_; }

  DeviceDescription describe() const override {
    return {.device = "cpu",
            .hardware = processor_name(),
            .kernels = std::string(path_.name),
            .precision = precision_};
  }

  int64_t free_memory() const override { return available_memory(); }
  DeviceMemory allocate(int64_t bytes) override { return allocate_pages(bytes); }
  void set_workspace(std::span<std::byte> workspace) override { workspace_ = workspace; }

  void upload(const void* source, const Tensor& target) override {
    if (target.bytes() > 0) std::memcpy(target.data, source, target.as_bytes().size());
  }
  void download(const ConstTensor& source, void* target) override {
    if (source.bytes() > 0) std::memcpy(target, source.data, source.as_bytes().size());
  }
  void finish() override {}

 private:
  void execute(const Operation& operation) override {
    Context context(configuration_, pool_, workspace_);
    path_.instructions.run(context, operation);
  }

  const CodePath& path_;
  Precision precision_;
  Configuration configuration_;
  Traits traits_;
  std::span<std::byte> workspace_;
  ThreadPool pool_;
};

}  // namespace

std::vector<std::string> available_kernels() {
  std::vector<std::string> names;
  for (const CodePath& path : code_paths()) names.emplace_back(path.name);
  return names;
}

Traits traits(const Options& options) { return traits_of(options, find_path(options.kernels)); }

std::unique_ptr<Backend> make_backend(const Options& options) {
  return std::make_unique<CpuBackend>(options, find_path(options.kernels));
}

}  // namespace gptsmith::cpu
