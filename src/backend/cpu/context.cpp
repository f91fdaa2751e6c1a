#include "backend/cpu/context.h"

#include <algorithm>

#include "core/error.h"

namespace gptsmith::cpu {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;  // MXCSR's FTZ and DAZ
uint64_t read_float_control() { return __builtin_ia32_stmxcsr(); }
void write_float_control(uint64_t bits) { __builtin_ia32_ldmxcsr(static_cast<uint32_t>(bits)); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = 1U << 24;  // FPCR's FZ
uint64_t read_float_control() {
  uint64_t bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
void write_float_control(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }
#else
constexpr uint64_t kFlushBits = 0;
uint64_t read_float_control() { return 0; }
void write_float_control(uint64_t /*bits*/) {}
#endif

}  // namespace

FlushDenormals::FlushDenormals() : saved_(read_float_control()) { write_float_control(saved_ | kFlushBits); }

FlushDenormals::~FlushDenormals() { write_float_control(saved_); }

Tensor Context::take(int64_t rows, int64_t columns) {
  Tensor taken{.dtype = DType::f32, .rows = rows, .columns = columns};
  const int64_t begin = used_;
  used_ += round_up(taken.bytes(), kDeviceAlignment);
  peak_ = std::max(peak_, used_);
  if (pool_ == nullptr) return taken;
  if (used_ > std::ssize(workspace_)) {
    throw Error("an operation needs {} bytes of workspace or more, and has {}", used_, workspace_.size());
  }
  taken.data = workspace_.data() + begin;
  return taken;
}

}  // namespace gptsmith::cpu
