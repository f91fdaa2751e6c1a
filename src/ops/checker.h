// The words in which validation.cpp states each operation's contract.
#pragma once

#include "core/error.h"
#include "ops/backend.h"
#include "ops/cost.h"

namespace gptsmith {

struct MatrixShape {
  int64_t rows;
  int64_t columns;
};

// The checks of one operation. One that passes is a few comparisons: text is made only for a failure.
class Checker {
 public:
  Checker(const Operation& operation, const Traits& traits)
      : activations(traits.activations),
        matrices(traits.matrices),
        full(traits.activations == DType::f64 ? DType::f64 : DType::f32),
        host_memory(traits.host_memory),
        packed_floats(traits.packed_floats),
        operation_(operation) {}

  const DType activations;
  const DType matrices;
  const DType full;  // What the contracts call f32. A back end that computes in f64 has that here too.
  const bool host_memory;
  const std::function<int64_t(const PackWeight&)>& packed_floats;

  template <typename... Args>
  void require(bool holds, fmt::format_string<const Args&...> problem, const Args&... args) const {
    if (!holds) [[unlikely]] {
      fail(text_of_format(problem), fmt::make_format_args(args...));
    }
  }

  void tensor(const char* field, const ConstTensor& actual, DType dtype, MatrixShape shape) const {
    if (actual.dtype != dtype || actual.rows != shape.rows || actual.columns != shape.columns ||
        !actual.is_dense()) [[unlikely]] {
      fail_tensor(field, actual, dtype, shape);
    }
  }

  void optional(const char* field, const ConstTensor& actual, DType dtype, MatrixShape shape) const {
    if (actual) tensor(field, actual, dtype, shape);
  }

  // A tensor that is not empty, and whose shape the others are held to.
  MatrixShape matrix(const char* field, const ConstTensor& actual, DType dtype) const {
    require(actual.rows > 0 && actual.columns > 0, "{} is [{}, {}], and must not be empty", field,
            actual.rows, actual.columns);
    flat(field, actual, dtype);
    return {actual.rows, actual.columns};
  }

  // A tensor of any shape, which may be empty.
  void flat(const char* field, const ConstTensor& actual, DType dtype) const {
    require(actual.rows >= 0 && actual.columns >= 0, "{} is [{}, {}], and no size may be negative", field,
            actual.rows, actual.columns);
    tensor(field, actual, dtype, {actual.rows, actual.columns});
  }

  void flat(const char* field, const ConstTensor& actual, DType dtype, int64_t count) const {
    flat(field, actual, dtype);
    require(actual.count() == count, "{} has {} elements, and must have {}", field, actual.count(), count);
  }

  // A table of `width` columns and at least `rows` rows.
  void table(const char* field, const ConstTensor& actual, DType dtype, int64_t rows, int64_t width) const {
    tensor(field, actual, dtype, {std::max(actual.rows, rows), width});
  }

  void packed(const ConstTensor& actual, const PackWeight& source) const {
    require(packed_floats != nullptr, "this back end packs no weights");
    tensor("packed", actual, DType::f32, {1, packed_floats(source)});
  }

  void type(const char* field, DType actual, bool is_allowed, const char* allowed) const {
    if (!is_allowed) [[unlikely]] {
      require(false, "{} is {}, and must be {}", field, name_of(actual), allowed);
    }
  }

  void at_least(const char* field, int64_t value, int64_t least) const {
    require(value >= least, "{} is {}, and must be at least {}", field, value, least);
  }

  void multiple(const char* field, int64_t value, int64_t factor) const {
    require(value % factor == 0, "{} is {}, and must be a multiple of {}", field, value, factor);
  }

  // The types that these are held to: their own, if the back end reads that.
  DType weight_type(const ConstTensor& weight) const {
    return host_memory && (is_float(weight.dtype) || weight.dtype == DType::q8) ? weight.dtype : matrices;
  }
  DType table_type(const ConstTensor& table) const {
    return host_memory && table.dtype == DType::bf16 ? table.dtype : matrices;
  }

  // Of an operand that may be activations or a token table.
  DType rows_type(const ConstTensor& rows) const {
    return rows.dtype == activations ? activations : table_type(rows);
  }

  bool is_float(DType dtype) const {
    return dtype == DType::f32 || dtype == DType::bf16 || dtype == DType::f16 || dtype == full;
  }

 private:
  [[noreturn, gnu::cold, gnu::noinline]] void fail(fmt::string_view problem, fmt::format_args args) const {
    throw Error("{}: {}", name_of(operation_), fmt::vformat(problem, args));
  }

  [[noreturn, gnu::cold, gnu::noinline]] void fail_tensor(const char* field, ConstTensor actual, DType dtype,
                                                          MatrixShape shape) const {
    require(actual.is_dense(), "{} has {} columns and a row stride of {}, and must be dense", field,
            actual.columns, actual.stride);
    const std::string found =
        actual ? fmt::format("{} [{}, {}]", name_of(actual.dtype), actual.rows, actual.columns) : "absent";
    throw Error("{}: {} is {}, and must be {} [{}, {}]", name_of(operation_), field, found, name_of(dtype),
                shape.rows, shape.columns);
  }

  const Operation& operation_;
};

}  // namespace gptsmith
