#include "backend/cuda/emulator/hopper.h"

#include <cstring>
#include <string_view>

#include "backend/cuda/emulator/runtime.h"
#include "core/dtype.h"

namespace gptsmith::emulator {
namespace {

constexpr int kBoxSide = 64;
constexpr uint32_t kBoxRowBytes = 128;

struct MappedMatrix {
  const uint16_t* values;
  int64_t columns;
  int64_t rows;
  int64_t stride;
};

// The 128-byte swizzle acts on addresses: bits 7 to 9 flip bits 4 to 6.
uint32_t swizzled(uint32_t offset) { return offset ^ (offset >> 3 & 0x70U); }

// cuTensorMapEncodeTiled, with the rules of cuda.h.
CUresult encode_map(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                    const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                    const cuuint32_t* element_strides, CUtensorMapInterleave interleave,
                    CUtensorMapSwizzle swizzle, CUtensorMapL2promotion /*promotion*/,
                    CUtensorMapFloatOOBfill fill) {
  const bool is_valid = succeeds([&] {
    require(type == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 && rank == 2 && box[0] == kBoxSide &&
                box[1] == kBoxSide && element_strides[0] == 1 && element_strides[1] == 1 &&
                interleave == CU_TENSOR_MAP_INTERLEAVE_NONE && swizzle == CU_TENSOR_MAP_SWIZZLE_128B &&
                fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            "the stand-in does not know this kind of map");
    require(reinterpret_cast<uintptr_t>(map) % 64 == 0 && reinterpret_cast<uintptr_t>(address) % 16 == 0 &&
                strides[0] % 16 == 0,
            "a map, its matrix and its rows must be aligned");
    const MappedMatrix matrix{static_cast<uint16_t*>(address), static_cast<int64_t>(sizes[0]),
                              static_cast<int64_t>(sizes[1]), static_cast<int64_t>(strides[0] / 2)};
    require_on_device(address, 2 * ((matrix.rows - 1) * matrix.stride + matrix.columns));
    std::memcpy(map->opaque, &matrix, sizeof matrix);
  });
  return is_valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

uint32_t offset_in_shared(const void* address) {
  require_shared(address, 1);
  return static_cast<const std::byte*>(address) - shared_memory(0);
}

int copy_box(void* target, const CUtensorMap& map, int row, int column) {
  MappedMatrix matrix{};
  std::memcpy(&matrix, map.opaque, sizeof matrix);
  require_shared(target, 1024);
  const uint32_t start = offset_in_shared(target);
  std::byte* shared = shared_memory(start + kBoxSide * kBoxRowBytes);
  for (int i = 0; i < kBoxSide; ++i) {
    for (int j = 0; j < kBoxSide; ++j) {
      const bool is_inside = row + i < matrix.rows && column + j < matrix.columns;
      const uint16_t value = is_inside ? matrix.values[(row + i) * matrix.stride + column + j] : 0;
      std::memcpy(shared + swizzled(start + i * kBoxRowBytes + 2 * j), &value, sizeof value);
    }
  }
  return kBoxSide * kBoxRowBytes;
}

Strip read_strip(uint64_t descriptor, int index, bool by_rows) {
  if (descriptor >> 62 != 1) fault("a descriptor with another swizzle than the copy's");
  const auto field = [&](int shift) { return 16 * static_cast<uint32_t>(descriptor >> shift & 0x3FFF); };
  const uint32_t leading = field(16);
  const uint32_t stride = field(32);
  const auto row_at = [&](int row) { return field(0) + row / 8 * stride + row % 8 * kBoxRowBytes; };
  const std::byte* shared = shared_memory(field(0));
  Strip strip{};
  for (int k = 0; k < 16; ++k) {
    const uint32_t offset =
        by_rows ? row_at(k) + index / kBoxSide * leading + 2 * (index % kBoxSide) : row_at(index) + 2 * k;
    uint16_t bits = 0;
    std::memcpy(&bits, shared + swizzled(offset), sizeof bits);
    strip[k] = from_bf16(bits);
  }
  return strip;
}

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
extern "C" cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** funcPtr,
                                                        unsigned /*version*/, unsigned long long /*flags*/,
                                                        cudaDriverEntryPointQueryResult* /*result*/) {
  const decltype(&cuTensorMapEncodeTiled) encode = encode_map;
  *funcPtr = std::string_view(symbol) == "cuTensorMapEncodeTiled" ? reinterpret_cast<void*>(encode) : nullptr;
  return cudaSuccess;
}

#if CUDART_VERSION < 12050
extern "C" cudaError_t cudaGetDriverEntryPoint(const char* symbol, void** funcPtr, unsigned long long flags,
                                               cudaDriverEntryPointQueryResult* result) {
  return cudaGetDriverEntryPointByVersion(symbol, funcPtr, 0, flags, result);
}
#endif
// NOLINTEND(readability-identifier-naming)

}  // namespace gptsmith::emulator
