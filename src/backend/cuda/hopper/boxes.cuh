// Boxes: 64 x 64 tiles of bf16 that the copy engine writes and the tensor cores read, with no thread in
// between.
#pragma once

#include "backend/cuda/hopper/hopper.h"
#include "backend/cuda/hopper/instructions.cuh"
#include "backend/cuda/kernels/fragment.cuh"

namespace gptsmith::cuda::kernels::hopper {

// Both units swizzle it alike: the 16-byte chunks of row r are permuted by exclusive or with r % 8.
struct alignas(1024) Box {
  static constexpr int kRowBytes = kTile * sizeof(Bf16);
  static constexpr int kSlices = kTile / 16;  // A product covers 16 of the summed dimension.
  unsigned char bytes[kTile * kRowBytes];

  // For summing along rows, as in left right'. Further rows come from the boxes that follow this one.
  __device__ uint64_t columns_of_slice(int slice) const {
    return descriptor() + slice * 16 * sizeof(Bf16) / 16;
  }
  // For summing down columns. Further columns come from the boxes that follow this one.
  __device__ uint64_t rows_of_slice(int slice) const { return descriptor() + slice * 16 * kRowBytes / 16; }

 private:
  // In units of 16 bytes: the address, the distance to the next box and that to the next eight rows.
  __device__ uint64_t descriptor() const {
    constexpr uint64_t kSwizzle128 = uint64_t{1} << 62;
    return shared_address(this) / 16 | uint64_t{sizeof(bytes) / 16} << 16 |
           uint64_t{8 * kRowBytes / 16} << 32 | kSwizzle128;
  }
};

inline bool suits_boxes(const ConstTensor& tensor) {
  return tensor.dtype == DType::bf16 && tensor.columns % kTile == 0 &&
         reinterpret_cast<uintptr_t>(tensor.data) % 16 == 0;
}

// Tells the copy engine about a matrix. Boxes that reach past its end are filled with zeros.
inline CUtensorMap box_map(const ConstTensor& tensor) {
  // The function is the driver's, which the program does not link to.
  static const auto encode = [] {
    void* function = nullptr;
#if CUDART_VERSION >= 12050
    check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault,
                                           nullptr),
          "find its copy engine");
#else
    check(cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault, nullptr),
          "find its copy engine");
#endif
    check(function != nullptr ? cudaSuccess : cudaErrorSymbolNotFound, "find its copy engine");
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
  }();
  const cuuint64_t sizes[] = {static_cast<cuuint64_t>(tensor.columns), static_cast<cuuint64_t>(tensor.rows)};
  const cuuint64_t row_bytes = tensor.stride * sizeof(Bf16);
  const cuuint32_t box[] = {kTile, kTile};
  const cuuint32_t element_strides[] = {1, 1};
  // NOLINTNEXTLINE(*-const-cast): the driver has one kind of map for reading and writing.
  void* const address = const_cast<std::byte*>(tensor.data);
  CUtensorMap map;
  const CUresult status = encode(&map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, address, sizes, &row_bytes, box,
                                 element_strides, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                 CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  check(status == CUDA_SUCCESS ? cudaSuccess : cudaErrorInvalidValue, "describe a matrix to its copy engine");
  return map;
}

__device__ inline void pin(Fragment& sums) {
  sums.for_each([](float& value, int /*half*/, int /*column*/) { pin(value); });
}

__device__ inline void pin(Bf16Fragment& operand) {
  repeat<4 * Box::kSlices>([&](int i) { pin(operand.at[i / 4][i % 4]); });
}

// Waits for every batch of products, after which these results and operands may be touched again.
template <typename... Fragments>
__device__ void finish_products(Fragments&... fragments) {
  wait_for_products<0>();
  (pin(fragments), ...);
}

// Starts sums = left right'.
__device__ inline void start_dots(Fragment& sums, const Box& left, const Box& right) {
  repeat<Box::kSlices>(
      [&](int k) { start_product<false>(sums, left.columns_of_slice(k), right.columns_of_slice(k), k > 0); });
}

// Starts sums += weights right.
__device__ inline void start_weighted(Fragment& sums, const Bf16Fragment& weights, const Box& right) {
  repeat<Box::kSlices>(
      [&](int k) { start_product<true>(sums, weights.at[k], right.rows_of_slice(k), true); });
}

}  // namespace gptsmith::cuda::kernels::hopper
