#include "backend/cpu/code_paths.h"

#include <algorithm>

#include "backend/cpu/self_check.h"
#include "backend/cpu/x86_micro_kernels.h"
#include "core/events.h"
#include "platform/machine.h"

#if defined(__x86_64__)
#include <xbyak/xbyak_util.h>
#endif

namespace gptsmith::cpu {
namespace {

// Adds a path that is the last one but for some micro-kernels.
[[maybe_unused]] CodePath& extend(std::vector<CodePath>& paths, std::string_view name,
                                  std::initializer_list<MicroKernel> kernels) {
  CodePath path = paths.back();
  path.name = name;
  for (const MicroKernel& kernel : kernels) path.adopt(kernel);
  return paths.emplace_back(path);
}

#if defined(__x86_64__)

void add_simd_paths(std::vector<CodePath>& paths) {
  using Cpu = Xbyak::util::Cpu;
  const Cpu cpu;
  const auto add_instruction_set = [&](std::string_view name, const InstructionSet& instructions,
                                       std::initializer_list<MicroKernel> kernels) {
    CodePath& path = paths.emplace_back(name, instructions);
    for (const MicroKernel& kernel : kernels) path.adopt(kernel);
    path.for_training = Precision::int8;
    path.for_scoring = Precision::int16;
  };
  const auto has_all = [&](std::initializer_list<Cpu::Type> features) {
    return std::ranges::all_of(features, [&](const Cpu::Type& feature) { return cpu.has(feature); });
  };

  if (!has_all({Cpu::tAVX2, Cpu::tFMA, Cpu::tF16C, Cpu::tBMI1, Cpu::tBMI2})) return;
  using enum WordProduct;
  add_instruction_set("avx2", N_AVX2::instruction_set(),
                      {assemble_winograd_kernel(), assemble_256_bit_kernel(int8)});
  if (cpu.has(Cpu::tAVX_VNNI))
    extend(paths, "avx2-vnni", {assemble_256_bit_kernel(int16_vnni), assemble_256_bit_kernel(int8_vnni)});

  if (!has_all({Cpu::tAVX512F, Cpu::tAVX512VL, Cpu::tAVX512DQ, Cpu::tAVX512BW})) return;
  add_instruction_set(
      "avx512", N_AVX3::instruction_set(),
      {assemble_512_bit_kernel(fp32), assemble_512_bit_kernel(int16), assemble_512_bit_kernel(int8)});
  if (!cpu.has(Cpu::tAVX512_VNNI)) return;
  extend(paths, "avx512-vnni", {assemble_512_bit_kernel(int16_vnni), assemble_512_bit_kernel(int8_vnni)})
      .has_wide_vnni = true;
  if (!cpu.has(Cpu::tAVX512_BF16)) return;
  extend(paths, "avx512-bf16", {assemble_512_bit_kernel(bf16)});
  if (!has_all({Cpu::tAMX_TILE, Cpu::tAMX_BF16, Cpu::tAMX_INT8}) || !may_use(Extension::amx)) return;
  extend(paths, "amx", {assemble_amx_kernel(Encoding::bf16), assemble_amx_kernel(Encoding::int8)});
}

#elif defined(__aarch64__)

// Each path keeps the kernels of those before it, so the last has all that the processor can run. Scoring
// stays in fp32: NEON multiplies int16 no faster, and the speed of BFDOT differs widely between cores.
void add_simd_paths(std::vector<CodePath>& paths) {
  paths.emplace_back("neon", N_NEON::instruction_set());
  if (may_use(Extension::arm_dot))
    extend(paths, "neon-dot", {N_NEON::sdot_micro_kernel()}).for_training = Precision::int8;
  if (may_use(Extension::arm_bf16)) extend(paths, "neon-bf16", {N_NEON::bfdot_micro_kernel()});
  if (may_use(Extension::arm_i8mm))
    extend(paths, "neon-i8mm", {N_NEON::smmla_micro_kernel()}).for_training = Precision::int8;
}

#else

void add_simd_paths(std::vector<CodePath>& /*paths*/) {}

#endif

std::vector<CodePath> find_code_paths() {
  std::vector<CodePath> paths = {{"portable", N_EMU128::instruction_set()}};
  try {
    add_simd_paths(paths);
  } catch (const std::exception& error) {
    warn("the fastest kernels are off, because this system does not let them be assembled: {}", error.what());
  }
  std::ranges::reverse(paths);
  return keep_sound_paths(paths);
}

}  // namespace

CodePath::CodePath(std::string_view path_name, const InstructionSet& instruction_set)
    : name(path_name),
      instructions(instruction_set),
      fp32(instructions.micro_kernel(Encoding::fp32)),
      int16(instructions.micro_kernel(Encoding::int16)),
      bf16(instructions.micro_kernel(Encoding::bf16)),
      int8(instructions.micro_kernel(Encoding::int8)) {}

void CodePath::adopt(const MicroKernel& kernel) {
  if (is_int8(kernel.encoding)) int8 = kernel;
  if (kernel.encoding == Encoding::int16) int16 = kernel;
  if (kernel.encoding == Encoding::bf16) bf16 = kernel;
  if (kernel.encoding == Encoding::fp32) fp32 = kernel;
}

Configuration CodePath::configuration(Precision precision, int threads) const {
  const auto kernel_of = [&](Precision wanted) -> const MicroKernel& {
    if (wanted == Precision::int8) return int8;
    if (wanted == Precision::int16) return int16;
    return wanted == Precision::bf16 ? bf16 : fp32;
  };
  return {.threads = threads,
          .fine_kernel = kernel_of(precision == Precision::int8 ? for_scoring : precision),
          .coarse_kernel = kernel_of(precision),
          .int16_attention = precision != Precision::fp32 && has_wide_vnni};
}

const std::vector<CodePath>& code_paths() {
  static const std::vector<CodePath> paths = find_code_paths();
  return paths;
}

}  // namespace gptsmith::cpu
