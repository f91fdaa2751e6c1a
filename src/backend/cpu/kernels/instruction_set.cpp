#include "backend/cpu/instruction_set.h"

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/micro_kernels.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {
namespace {

void run_operation(Context& context, const Operation& operation) {
  std::visit([&](const auto& op) { run(context, op); }, operation);
}

}  // namespace

InstructionSet instruction_set() {
  return {.run = run_operation, .micro_kernel = micro_kernel, .spin_arithmetic = spin_arithmetic};
}

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
