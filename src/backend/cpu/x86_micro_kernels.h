// 16-bit micro-kernels for x86-64, assembled at start-up. Compilers spill registers in these loops, which
// halves their speed, and Highway does not reach the newer instructions.
#pragma once

#include "backend/cpu/tile.h"

namespace gptsmith::cpu {

// The instructions that add the dot product of a pair of words to each lane of a sum.
enum class PairProduct : uint8_t { multiply_then_add, vnni, bf16 };

// These throw std::exception if the system forbids generated code.
MicroKernel assemble_winograd_kernel();  // int16 on AVX2
MicroKernel assemble_256_bit_kernel(PairProduct product);
MicroKernel assemble_512_bit_kernel(PairProduct product);
MicroKernel assemble_amx_kernel();  // bf16

}  // namespace gptsmith::cpu
