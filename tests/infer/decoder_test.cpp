#include "infer/decoder.h"

#include <gtest/gtest.h>

#include "backend/cpu/cpu_backend.h"
#include "memory/rehearsal.h"
#include "model/weights.h"
#include "support/compare.h"

namespace gptsmith::test {
namespace {

class Decoding : public testing::Test {
 protected:
  static constexpr ModelConfig kConfig{.layers = 2, .heads = 3, .width = 48, .context = 600, .vocab = 65};

  void SetUp() override {
    weights.initialize(*backend, 1, 1);
    // Larger than at the start of training, so that attention is far from uniform.
    for (float& weight : std::span(weights.master().as<float>(), weights.master().count())) weight *= 3;
  }

  Footprint footprint_of(const std::function<void(const Gpt2&)>& work) const {
    const auto with_model = [&](Backend& stand_in, Arena& arena) {
      work(Gpt2(stand_in, arena, kConfig, weights.views()));
    };
    return rehearse(backend->traits(), with_model).footprint;
  }

  // The logits after `tokens`, with no cache, on a back end of their own.
  std::vector<float> plain_logits(std::span<const Token> tokens) const {
    Batch batch = Batch::blank(1, std::ssize(tokens));
    batch.tokens.assign(tokens.begin(), tokens.end());
    std::vector<float> logits(padded_vocab(kConfig.vocab));
    const auto work = [&](const Gpt2& model) {
      const Buffer hidden = model.hidden_states(DeviceBatch(model.backend(), model.arena(), batch));
      model.backend().download(model.logits(hidden.slice_rows(hidden.rows - 1, 1)), logits.data());
    };
    const auto other = cpu::make_backend({.precision = Precision::fp32});
    WorkingMemory memory(*other, footprint_of(work));
    work(Gpt2(*other, memory.arena(), kConfig, weights.views()));
    logits.resize(kConfig.vocab);
    return logits;
  }

  // Reads a prompt and goes on in three streams, in exactly the rehearsed memory.
  void check_against_plain(int64_t capacity, int64_t prompt_length, int64_t steps) const {
    WorkingMemory memory(*backend,
                         footprint_of([&](const Gpt2& model) { Decoder::rehearse(model, 3, capacity); }));
    const Gpt2 model(*backend, memory.arena(), kConfig, weights.views());
    Decoder decoder(model, 3, capacity);
    std::vector<Token> prompt(prompt_length);
    for (int64_t i = 0; i < prompt_length; ++i) prompt[i] = static_cast<Token>(i * i % kConfig.vocab);
    decoder.read(prompt);
    decoder.branch(3);
    for (Token step = 0; step < steps; ++step) {
      for (int64_t stream = 0; stream < 3; ++stream) {
        ASSERT_LE(std::ssize(decoder.window(stream)), capacity);
        EXPECT_EQ(compare(decoder.logits(stream), plain_logits(decoder.window(stream)), 1e-4).failure, "");
      }
      decoder.advance(std::vector{step, step + 20, step + 40});
      EXPECT_EQ(decoder.window(2).back(), step + 40);
    }
  }

  std::unique_ptr<Backend> backend = cpu::make_backend({.precision = Precision::fp32});
  Weights weights{*backend, kConfig};
};

TEST_F(Decoding, CachedLogitsEqualUncachedOnes) { check_against_plain(600, 530, 3); }

TEST_F(Decoding, TheWindowSlidesWhenItIsFull) {
  for (const int64_t prompt_length : {1, 63, 64}) check_against_plain(64, prompt_length, 20);
  check_against_plain(1, 1, 3);
}

}  // namespace
}  // namespace gptsmith::test
