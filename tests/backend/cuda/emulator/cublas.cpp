// Stands in for cuBLASLt, as far as the back end uses it. Its rules are those of cublasLt.h.
#include <cublasLt.h>

#include <cstring>
#include <map>
#include <vector>

#include "backend/cuda/emulator/emulator.h"
#include "backend/cuda/emulator/runtime.h"
#include "core/dtype.h"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): NVIDIA's
// names.

namespace gptsmith::emulator {
namespace {

// Column-major.
struct Layout {
  DType dtype;
  int64_t rows;
  int64_t columns;
  int64_t leading;

  int64_t bytes() const { return ((columns - 1) * leading + rows) * size_of(dtype); }
  bool operator==(const Layout&) const = default;
};

// A description or a preference: each attribute's size and value.
struct Attributes {
  std::map<int, std::pair<size_t, uint64_t>> known;

  uint64_t operator[](int attribute) const { return known.at(attribute).second; }

  void set(int attribute, const void* value, size_t size) {
    require(known.contains(attribute), "the stand-in does not know this attribute");
    require(size == known[attribute].first, "an attribute must have its documented size");
    known[attribute].second = 0;
    std::memcpy(&known[attribute].second, value, size);
  }
};

template <typename Object, typename Handle>
Object& object_of(Handle handle) {
  return *reinterpret_cast<Object*>(handle);
}

template <typename Object, typename Handle>
cublasStatus_t create(Handle* handle, Object object) {
  *handle = reinterpret_cast<Handle>(new Object(std::move(object)));
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Object, typename Handle>
cublasStatus_t destroy(Handle handle) {
  delete &object_of<Object>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublas_status(const std::function<void()>& call) {
  return succeeds(call) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

struct Matmul {
  Attributes description;
  Layout a;
  Layout b;
  Layout c;
  Layout d;

  Matmul(cublasLtMatmulDesc_t handle, const std::array<cublasLtMatrixLayout_t, 4>& layouts)
      : description(object_of<Attributes>(handle)),
        a(object_of<Layout>(layouts[0])),
        b(object_of<Layout>(layouts[1])),
        c(object_of<Layout>(layouts[2])),
        d(object_of<Layout>(layouts[3])) {
    for (const Layout& layout : {a, b, c, d})
      require(layout.leading >= layout.rows, "a leading dimension must be at least the rows");
    require(d.rows == (transposes_a() ? a.columns : a.rows) &&
                d.columns == (transposes_b() ? b.rows : b.columns) &&
                depth() == (transposes_b() ? b.columns : b.rows) && c.rows == d.rows &&
                c.columns == d.columns,
            "the shapes must agree");
    require(a.dtype == b.dtype && c.dtype == d.dtype && (d.dtype == a.dtype || d.dtype == DType::f32),
            "the types are not supported");
    require(!is_tf32() || a.dtype == DType::f32, "TF32 is for f32 operands");
    require(machine().capability >= 80 || (a.dtype == DType::f32 && !is_tf32()), "bf16 and TF32 need Ampere");
  }

  bool transposes_a() const { return description[CUBLASLT_MATMUL_DESC_TRANSA] == CUBLAS_OP_T; }
  bool transposes_b() const { return description[CUBLASLT_MATMUL_DESC_TRANSB] == CUBLAS_OP_T; }
  bool is_tf32() const {
    return description[CUBLASLT_MATMUL_DESC_COMPUTE_TYPE] == CUBLAS_COMPUTE_32F_FAST_TF32;
  }
  bool has_bias() const { return description[CUBLASLT_MATMUL_DESC_EPILOGUE] == CUBLASLT_EPILOGUE_BIAS; }
  const void* bias() const {
    return std::bit_cast<const void*>(description[CUBLASLT_MATMUL_DESC_BIAS_POINTER]);
  }
  int64_t depth() const { return transposes_a() ? a.rows : a.columns; }

  // Column after column, or with `by_rows` row after row.
  static std::vector<float> read(const void* address, const Layout& layout, bool by_rows) {
    std::vector<float> values(layout.rows * layout.columns);
    std::vector<float> column(layout.rows);
    for (int64_t j = 0; j < layout.columns; ++j) {
      convert(layout.dtype,
              static_cast<const std::byte*>(address) + j * layout.leading * size_of(layout.dtype), DType::f32,
              column.data(), layout.rows);
      for (int64_t i = 0; i < layout.rows; ++i)
        values[by_rows ? i * layout.columns + j : j * layout.rows + i] = column[i];
    }
    return values;
  }

  std::vector<float> operand(const void* address, const Layout& layout, bool by_rows) const {
    std::vector<float> values = read(address, layout, by_rows);
    if (!is_tf32()) return values;
    for (float& value : values) {
      if (value == value)
        value = std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000U) &
                                     ~0x1FFFU);  // NOLINT(misc-redundant-expression): NaN stays.
    }
    return values;
  }

  void compute(float alpha, const void* at_a, const void* at_b, float beta, const void* at_c,
               void* at_d) const {
    const std::vector<float> left = operand(at_a, a, !transposes_a());
    const std::vector<float> right = operand(at_b, b, transposes_b());
    const std::vector<float> offsets =
        has_bias() ? read(bias(), {d.dtype, d.rows, 1, d.rows}, false) : std::vector<float>(d.rows);
    std::vector<float> out = beta == 0 ? std::vector<float>(d.rows * d.columns) : read(at_c, c, false);
    const int64_t length = depth();
    for (int64_t j = 0; j < d.columns; ++j) {
      float* column = &out[j * d.rows];
      for (int64_t i = 0; i < d.rows; ++i) {
        float sum = 0;
        for (int64_t k = machine().cublas_miscomputes ? 1 : 0; k < length; ++k)
          sum += left[i * length + k] * right[j * length + k];
        column[i] = alpha * sum + beta * column[i] + offsets[i];
      }
      convert(DType::f32, column, d.dtype, static_cast<std::byte*>(at_d) + j * d.leading * size_of(d.dtype),
              d.rows);
    }
  }
};

// An algorithm remembers what it was promised: the alignments of A, B, C and D, and then the workspace.
constexpr std::array kPromises = {
    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
    CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES};

void require_operand(const void* address, const Layout& layout, uint64_t alignment) {
  require_on_device(address, layout.bytes());
  require(reinterpret_cast<uintptr_t>(address) % alignment == 0,
          "an operand must be as aligned as the preference said");
}

}  // namespace

extern "C" {

size_t cublasLtGetVersion() { return CUBLAS_VERSION; }

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return last_fault(); }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle, current_gpu()); }

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy<int>(handle); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* handle, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  return cublas_status([&] {
    require(type == CUDA_R_16BF || type == CUDA_R_32F, "the stand-in does not know this type");
    if (machine().cublas_swaps_leading_dimensions) leading = static_cast<int64_t>(columns);
    create(handle, Layout{type == CUDA_R_16BF ? DType::bf16 : DType::f32, static_cast<int64_t>(rows),
                          static_cast<int64_t>(columns), leading});
  });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) { return destroy<Layout>(handle); }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* handle, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  return cublas_status([&] {
    require((compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_FAST_TF32) && scale == CUDA_R_32F,
            "sums and scales must be f32");
    create(handle, Attributes{{{CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, {4, compute}},
                               {CUBLASLT_MATMUL_DESC_TRANSA, {4, CUBLAS_OP_N}},
                               {CUBLASLT_MATMUL_DESC_TRANSB, {4, CUBLAS_OP_N}},
                               {CUBLASLT_MATMUL_DESC_EPILOGUE, {4, CUBLASLT_EPILOGUE_DEFAULT}},
                               {CUBLASLT_MATMUL_DESC_BIAS_POINTER, {sizeof(void*), 0}}}});
  });
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute, const void* value,
                                              size_t size) {
  return cublas_status([&] { object_of<Attributes>(handle).set(attribute, value, size); });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) { return destroy<Attributes>(handle); }

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* handle) {
  Attributes preference{{{CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, {8, 0}},
                         {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, {4, CUBLASLT_REDUCTION_SCHEME_MASK}}}};
  for (const int alignment : kPromises) preference.known.try_emplace(alignment, 4, 256);
  return create(handle, preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t size) {
  return cublas_status([&] { object_of<Attributes>(handle).set(attribute, value, size); });
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) {
  return destroy<Attributes>(handle);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t wishes, int /*wanted*/,
                                              cublasLtMatmulHeuristicResult_t* results, int* found) {
  return cublas_status([&] {
    const Matmul matmul(description, {a, b, c, d});
    const auto& preference = object_of<Attributes>(wishes);
    require(matmul.d.dtype == DType::f32 || (preference[CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK] &
                                             ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 0,
            "a split sum must not be kept in bf16");
    for (size_t i = 0; i < kPromises.size(); ++i) results->algo.data[i] = preference[kPromises[i]];
    *found = machine().cublas_has_no_algorithm ? 0 : 1;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  return cublas_status([&] {
    const Matmul matmul(description, {a_layout, b_layout, c_layout, d_layout});
    require(object_of<int>(handle) == current_gpu(), "a handle belongs to one GPU");
    require_operand(a, matmul.a, algorithm->data[0]);
    require_operand(b, matmul.b, algorithm->data[1]);
    require_operand(c, matmul.c, algorithm->data[2]);
    require_operand(d, matmul.d, algorithm->data[3]);
    require(c != d || matmul.c == matmul.d, "in place, C and D must have one layout");
    require(d != a && d != b, "D must not overlap A or B");
    require(workspace_bytes >= algorithm->data[4], "the workspace must be as large as the preference said");
    require_operand(workspace, {DType::f32, static_cast<int64_t>(workspace_bytes / 4), 1, 0}, 256);
    if (matmul.has_bias()) require_on_device(matmul.bias(), matmul.d.rows * size_of(matmul.d.dtype));
    ++machine().cublas_products;
    enqueue(stream, [=, product_scale = *static_cast<const float*>(alpha),
                     addend_scale = *static_cast<const float*>(beta)] {
      std::memset(workspace, 0xFF, workspace_bytes);
      matmul.compute(product_scale, a, b, addend_scale, c, d);
      return true;
    });
  });
}

}  // extern "C"
}  // namespace gptsmith::emulator

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
