// cuBLASLt's epilogues need column-major output. A row-major matrix read by columns is its transpose, so the
// library is asked for out' = right' left': its A is our right, and its B is our left.
#include "backend/cuda/host/cublas.h"

#include <cublasLt.h>

#include <algorithm>
#include <map>
#include <utility>

#include "backend/cuda/host/resources.h"
#include "backend/cuda/host/shared_library.h"
#include "backend/cuda/scratch.h"
#include "core/error.h"
#include "core/events.h"

namespace gptsmith::cuda {

struct CublasApi {
  SharedLibrary library{fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR)};
  GPTSMITH_LIBRARY_FUNCTION(library, cublasLtCreate);
  GPTSMITH_LIBRARY_FUNCTION(library, cublasLtDestroy);
  GPTSMITH_LIBRARY_FUNCTION(library, cublasLtGetVersion);
  GPTSMITH_LIBRARY_FUNCTION(library, cublasLtGetStatusString);
  GPTSMITH_LIBRARY_FUNCTION(library, cublasLtMatrixLayoutCreate);
  GPTSMITH_LIBRARY_FUNCTION(library, cublasLtMatrixLayoutDestroy);
  GPTSMITH_LIBRARY_FUNCTION(library, cublasLtMatmulDescCreate);
  GPTSMITH_LIBRARY_FUNCTION(library, cublasLtMatmulDescSetAttribute);
  GPTSMITH_LIBRARY_FUNCTION(library, cublasLtMatmulDescDestroy);
  GPTSMITH_LIBRARY_FUNCTION(library, cublasLtMatmulPreferenceCreate);
  GPTSMITH_LIBRARY_FUNCTION(library, cublasLtMatmulPreferenceSetAttribute);
  GPTSMITH_LIBRARY_FUNCTION(library, cublasLtMatmulPreferenceDestroy);
  GPTSMITH_LIBRARY_FUNCTION(library, cublasLtMatmulAlgoGetHeuristic);
  GPTSMITH_LIBRARY_FUNCTION(library, cublasLtMatmul);

  void check(cublasStatus_t status, std::string_view action) const {
    if (status != CUBLAS_STATUS_SUCCESS)
      throw Error("cuBLASLt failed to {}: {}", action, cublasLtGetStatusString(status));
  }

  template <typename Value>
  void set(cublasLtMatmulDesc_t description, cublasLtMatmulDescAttributes_t attribute, Value value) const {
    check(cublasLtMatmulDescSetAttribute(description, attribute, &value, sizeof value), "describe a product");
  }

  template <typename Value>
  void set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t attribute,
           Value value) const {
    check(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value),
          "take a preference");
  }
};

namespace {

// No algorithm gains from more than 16 bytes. With that cap, tensors in different places get the same one.
uint32_t alignment_of(const ConstTensor& tensor) {
  return 1U << std::countr_zero(reinterpret_cast<uintptr_t>(tensor.data) | 16U);
}

// As every product of a model is whose width is a multiple of 8.
bool is_regular(const Product& product) {
  return std::ranges::all_of(
      std::array<ConstTensor, 3>{product.left, product.right, product.out}, [](const ConstTensor& tensor) {
        return alignment_of(tensor) == 16 && tensor.columns % 8 == 0 && tensor.stride % 8 == 0;
      });
}

// All that a plan depends on.
using PlanKey = std::array<int64_t, 27>;

PlanKey key_of(const Product& product) {
  PlanKey key{product.transpose_left, product.transpose_right};
  size_t at = 2;
  for (const ConstTensor& tensor :
       std::array<ConstTensor, 5>{product.left, product.right, product.bias, product.addend, product.out}) {
    for (const int64_t fact : {tensor.rows, tensor.columns, tensor.stride, static_cast<int64_t>(tensor.dtype),
                               int64_t{alignment_of(tensor)}}) {
      key.at(at++) = fact;
    }
  }
  return key;
}

}  // namespace

struct MatmulPlan {
  Owned<cublasLtMatmulDesc_t> description;
  Owned<cublasLtMatrixLayout_t> left;
  Owned<cublasLtMatrixLayout_t> right;
  Owned<cublasLtMatrixLayout_t> out;
  std::optional<cublasLtMatmulAlgo_t> algorithm;
};

struct Cublas::State {
  CublasApi api;
  Owned<cublasLtHandle_t> handle;
  bool use_tf32 = false;
  bool has_warned = false;
  std::map<PlanKey, MatmulPlan> plans;

  // The first `columns` of each row.
  Owned<cublasLtMatrixLayout_t> layout_of(const ConstTensor& tensor, int64_t columns) const {
    cublasLtMatrixLayout_t layout = nullptr;
    const cudaDataType type = tensor.dtype == DType::bf16 ? CUDA_R_16BF : CUDA_R_32F;
    api.check(api.cublasLtMatrixLayoutCreate(&layout, type, columns, tensor.rows, tensor.stride),
              "describe a matrix");
    return {layout, api.cublasLtMatrixLayoutDestroy};
  }

  Owned<cublasLtMatmulDesc_t> description_of(const Product& product) const {
    cublasLtMatmulDesc_t description = nullptr;
    const bool is_tf32 = use_tf32 && product.left.dtype == DType::f32;
    api.check(api.cublasLtMatmulDescCreate(
                  &description, is_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F),
              "describe a product");
    Owned<cublasLtMatmulDesc_t> owner(description, api.cublasLtMatmulDescDestroy);
    api.set<int32_t>(description, CUBLASLT_MATMUL_DESC_TRANSA,
                     product.transpose_right ? CUBLAS_OP_T : CUBLAS_OP_N);
    api.set<int32_t>(description, CUBLASLT_MATMUL_DESC_TRANSB,
                     product.transpose_left ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (product.bias) {
      api.set<uint32_t>(description, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
      api.set(description, CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias.data);
    }
    return owner;
  }

  Owned<cublasLtMatmulPreference_t> preference_for(const Product& product) const {
    cublasLtMatmulPreference_t preference = nullptr;
    api.check(api.cublasLtMatmulPreferenceCreate(&preference), "take a preference");
    Owned<cublasLtMatmulPreference_t> owner(preference, api.cublasLtMatmulPreferenceDestroy);
    api.set<uint64_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                      matmul_scratch(product.out.count()));
    // The other ways to split a sum keep the parts in the output's type, which may be bf16.
    api.set<uint32_t>(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                      CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    api.set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(product.right));
    api.set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(product.left));
    api.set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
            alignment_of(product.addend ? product.addend : product.out));
    api.set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(product.out));
    return owner;
  }

  MatmulPlan plan_for(const Product& product) const {
    MatmulPlan plan{.description = description_of(product),
                    .left = layout_of(product.left, product.left.columns),
                    .right = layout_of(product.right, product.right.columns),
                    .out = layout_of(product.out, product.columns())};
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const cublasStatus_t status = api.cublasLtMatmulAlgoGetHeuristic(
        handle.get(), plan.description.get(), plan.right.get(), plan.left.get(), plan.out.get(),
        plan.out.get(), preference_for(product).get(), 1, &best, &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return plan;
    api.check(status, "choose an algorithm");
    if (found > 0) plan.algorithm = best.algo;
    return plan;
  }
};

Cublas::Cublas(bool use_tf32) : state_(std::make_unique<State>()) {
  cublasLtHandle_t handle = nullptr;
  state_->api.check(state_->api.cublasLtCreate(&handle), "start");
  state_->handle = {handle, state_->api.cublasLtDestroy};
  state_->use_tf32 = use_tf32;
}

Cublas::~Cublas() = default;

size_t Cublas::version() const { return state_->api.cublasLtGetVersion(); }

bool Cublas::try_run(const Product& product, const Queue& queue) {
  constexpr size_t kMostPlans = 1 << 15;  // An expert's products have another row count in each step.
  if (state_->plans.size() == kMostPlans) state_->plans.clear();
  const PlanKey key = key_of(product);
  auto entry = state_->plans.find(key);
  if (entry == state_->plans.end()) entry = state_->plans.emplace(key, state_->plan_for(product)).first;
  const MatmulPlan& plan = entry->second;
  if (!plan.algorithm) {
    if (is_regular(product) && !std::exchange(state_->has_warned, true)) {
      warn(
          "cuBLASLt has no algorithm for a product of {} x {}, and perhaps others, so they will be far "
          "slower",
          product.out.rows, product.columns());
    }
    return false;
  }

  const CublasApi& api = state_->api;
  if (product.bias) api.set(plan.description.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias.data);
  const float alpha = product.scale;
  const float beta = product.addend ? product.addend_scale : 0;
  const void* addend = product.addend ? product.addend.data : product.out.data;
  api.check(api.cublasLtMatmul(state_->handle.get(), plan.description.get(), &alpha, product.right.data,
                               plan.right.get(), product.left.data, plan.left.get(), &beta, addend,
                               plan.out.get(), product.out.data, plan.out.get(), &*plan.algorithm,
                               queue.scratch.data(), matmul_scratch(product.out.count()), queue.stream),
            "multiply");
  return true;
}

}  // namespace gptsmith::cuda
