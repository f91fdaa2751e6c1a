#include "formats/model_files.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "formats/read_only_weights.h"
#include "formats/save_model.h"
#include "io/files.h"
#include "support/reference_backend.h"
#include "support/refusal.h"
#include "support/temporary_folder.h"

namespace gptsmith::test {
namespace {

using testing::HasSubstr;

constexpr ModelConfig kStoredShape = {.layers = 2, .heads = 2, .width = 8, .context = 5, .vocab = 11};

// Small whole numbers, which every type holds exactly.
float stored_value(const ParameterInfo& parameter, int64_t index) {
  return static_cast<float>((parameter.offset / 64 + 7 * index) % 251);
}

// A model folder as another program might write it.
class ForeignModel {
 public:
  std::vector<std::pair<StoredTensor, std::vector<float>>> tensors;

  explicit ForeignModel(const std::string& prefix = "", DType dtype = DType::f32) {
    const ParameterTable table = parameter_table(kStoredShape);
    for (const ParameterInfo& parameter : table.entries()) {
      std::vector<float> values(parameter.count());
      for (int64_t i = 0; i < parameter.count(); ++i) values[i] = stored_value(parameter, i);
      tensors.emplace_back(
          stored_tensor(prefix + stored_name(Architecture::gpt2, parameter), dtype, stored_shape(parameter)),
          values);
    }
  }

  ForeignModel& copy_first_as(const std::string& name) {
    tensors.push_back(tensors.front());
    tensors.back().first.name = name;
    return *this;
  }

  std::string write(const std::string& more_config = "", size_t shards = 1) const {
    folder_.write(
        "config.json",
        R"({"model_type":"gpt2","n_layer":2,"n_head":2,"n_embd":8,"n_positions":5,"vocab_size":11)" +
            more_config + "}");
    std::string index;
    for (size_t shard = 0; shard < shards; ++shard) {
      const std::string file = shards == 1 ? kWeightsFile : fmt::format("part-{}.safetensors", shard);
      SafetensorsHeader header;
      std::string data;
      for (size_t i = shard; i < tensors.size(); i += shards) {
        const auto& [tensor, values] = tensors[i];
        header.tensors.push_back(tensor);
        index += fmt::format(R"(,"{}":"{}")", tensor.name, file);
        std::string bytes(tensor.bytes, '\0');
        convert(DType::f32, values.data(), tensor.dtype().value_or(DType::f32), bytes.data(), tensor.count());
        data += bytes;
      }
      SafetensorsWriter writer(folder_ / file, header);
      writer.write(data.data(), std::ssize(data));
      writer.finish();
    }
    if (shards > 1)
      folder_.write("model.safetensors.index.json", R"({"weight_map":{)" + index.substr(1) + "}}");
    return folder_.path();
  }

 private:
  TemporaryFolder folder_;
};

void expect_stored_values(const std::string& model, bool is_mapped) {
  ReferenceBackend backend;
  const ModelFiles files(model);
  EXPECT_EQ(files.config(), kStoredShape);
  const Weights weights(backend, files.config());
  files.load(backend, weights);
  std::vector<float> expected(weights.table().size());
  for (const ParameterInfo& parameter : weights.table().entries()) {
    for (int64_t i = 0; i < parameter.count(); ++i)
      expected[parameter.offset + i] = stored_value(parameter, i);
  }
  EXPECT_TRUE(std::ranges::equal(std::span(weights.master().as<float>(), expected.size()), expected));

  const ReadOnlyWeights read_only(backend, files);
  EXPECT_EQ(read_only.is_mapped(), is_mapped);
  Arena arena;
  const auto last_matrix = [&](const WeightViews& views) {
    const ConstTensor& matrix = views[weights.table().entries().back().id - 3];
    return std::vector(matrix.as<float>(), matrix.as<float>() + matrix.count());
  };
  EXPECT_EQ(last_matrix(read_only.views()), last_matrix(weights.model(backend, arena).context().weights));
}

TEST(ModelFiles, ReadsEveryWayOfStoringAGpt2) {
  expect_stored_values(ForeignModel().copy_first_as("h.0.attn.bias").write(), true);
  expect_stored_values(ForeignModel("transformer.", DType::f16).copy_first_as("lm_head.weight").write(),
                       false);
  expect_stored_values(ForeignModel("transformer.", DType::bf16).write(R"(,"n_inner":32)", 3), false);
  expect_stored_values(ForeignModel("_orig_mod.transformer.").copy_first_as("score.weight").write("", 2),
                       true);
  ForeignModel head_only;
  head_only.tensors.front().first.name = "lm_head.weight";
  expect_stored_values(head_only.write(R"(,"n_inner":null,"activation_function":"gelu_pytorch_tanh")"), true);
}

TEST(ModelFiles, ReadsWhatItSaves) {
  const ForeignModel original;
  const ModelFiles files(original.write());
  for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
    const TemporaryFolder folder;
    save_model(folder.path(), kStoredShape, files.values(), {.dtype = dtype});
    EXPECT_EQ(ModelFiles(folder.path()).dtype(), dtype);
    expect_stored_values(folder.path(), dtype == DType::f32);
  }
}

TEST(ModelFiles, RefusesOtherMathematicsByName) {
  for (const std::string setting :
       {R"("model_type":"gemma")", R"("activation_function":"relu")", R"("n_inner":0)", R"("n_head":3)",
        R"("scale_attn_weights":false)", R"("scale_attn_by_inverse_layer_idx":true)",
        R"("add_cross_attention":true)", R"("tie_word_embeddings":false)", R"("pruned_heads":{"0":[1]})",
        R"("n_layer":1e9)", R"("n_embd":4000000000)"}) {
    EXPECT_THAT(refusal([&] { ModelFiles{ForeignModel().write("," + setting)}; }),
                HasSubstr(setting.substr(0, setting.find(':'))));
  }
}

TEST(ModelFiles, RefusesTensorsThatDoNotFitTheConfig) {
  const auto refusal_after = [](const std::function<void(ForeignModel&)>& change,
                                const std::string& config = "") {
    ForeignModel model;
    change(model);
    return refusal([&] { ModelFiles{model.write(config)}; });
  };
  EXPECT_THAT(refusal_after([](auto& model) { model.tensors.pop_back(); }),
              HasSubstr("lacks the tensor ln_f.bias"));
  EXPECT_THAT(refusal_after([](auto&) {}, R"(,"n_layer":1)"), HasSubstr("no place for"));
  EXPECT_THAT(refusal_after([](auto& model) { model.tensors[2].first.shape = {24, 8}; }),
              HasSubstr("[in, out]"));
  EXPECT_THAT(refusal_after([](auto& model) { model.tensors[1].first.type = "U32"; }), HasSubstr("type U32"));
  EXPECT_THAT(refusal_after([](auto& model) { model.copy_first_as("transformer.wte.weight"); }),
              HasSubstr("twice"));
  EXPECT_THAT(refusal_after([](auto& model) {
                model.copy_first_as("lm_head.weight").tensors.back().second.back() = -1;
              }),
              HasSubstr("lm_head.weight differs"));
}

}  // namespace
}  // namespace gptsmith::test
