// Attention's factors in int16. They are short and each is used only a few times, so this is a leaner
// relative of packing.h: a line is one block, and its length alone decides its scale.
#pragma once

#include "backend/cpu/kernels/micro_kernels.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {

// Room for one factor. Without memory it encodes nothing, and hands the fp32 values on as they lie.
//
// `values` has whole granules of depth and whole vectors of lines. What lies past `depth` may be zeroed.
class OperandSpace {
 public:
  static constexpr int64_t floats_for(int64_t lines, int64_t depth) { return lines * (depth / 2 + 1); }

  OperandSpace() = default;
  explicit OperandSpace(float* memory) : memory_(memory) {}

  const Operand& take_rows(float* values, int64_t stride, int64_t lines, int64_t depth) {
    return held_ =
               memory_ == nullptr ? Operand{values, stride, 1} : encode_rows(values, stride, lines, depth);
  }
  const Operand& take_columns(float* values, int64_t stride, int64_t lines, int64_t depth) {
    return held_ =
               memory_ == nullptr ? Operand{values, 1, stride} : encode_columns(values, stride, lines, depth);
  }
  const Operand& held() const { return held_; }

 private:
  Operand encode_rows(float* values, int64_t stride, int64_t lines, int64_t depth) const;
  Operand encode_columns(float* values, int64_t stride, int64_t lines, int64_t depth) const;

  float* memory_ = nullptr;  // The scales, then the words.
  Operand held_;
};

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
