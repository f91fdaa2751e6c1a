// The cases of the operation suite.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/trial.h"

namespace gptsmith::test {

struct Case {
  std::string name;
  std::function<void(Trial&)> body;
};

struct Cases {
  bool small_shapes = false;
  bool wide_shapes = false;
  bool takes_frozen_types = false;  // Whether the back end reads weights of other types than its own.
  std::vector<Case> list;

  void add(std::string name, std::function<void(Trial&)> body) {
    list.push_back({std::move(name), std::move(body)});
  }

  template <typename Shape>
  std::vector<Shape> shapes(std::vector<Shape> small, const std::vector<Shape>& large) const {
    if (!small_shapes) small.insert(small.end(), large.begin(), large.end());
    return small;
  }
};

inline const char* name_of(Write write) { return write == Write::overwrite ? "overwrite" : "accumulate"; }
using gptsmith::name_of;

void add_row_cases(Cases& cases);        // Embeddings, norms, GELU, dropout, gathering.
void add_product_cases(Cases& cases);    // Linear layers and the head.
void add_attention_cases(Cases& cases);  // Forward, backward and cached.
void add_tuning_cases(Cases& cases);     // Frozen weights, adapters, weighted tokens and teachers.
void add_sparse_cases(Cases& cases);     // Routing to experts, and the sampled softmax.
void add_update_cases(Cases& cases);     // The optimizer, and other work on flat buffers.

}  // namespace gptsmith::test
