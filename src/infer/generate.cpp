#include "infer/generate.h"

#include <algorithm>

#include "core/error.h"
#include "infer/decoder.h"
#include "infer/stop_filter.h"

namespace gptsmith {
namespace {

// Samples decoded together share each read of the weights. Each needs a cache of its own, hence the limit.
constexpr int64_t kMostSequences = 16;

Decoder decoder_for(const Model& model, const GenerationRequest& request) {
  const int64_t context = model.config().context;
  const int64_t capacity = std::min(context, std::ssize(request.prompt) + std::min(request.tokens, context));
  return {model, std::min(request.samples, kMostSequences), capacity};
}

bool joins_space_to_word(const Tokenizer& tokenizer) {
  for (Token token = 0; token < tokenizer.vocab_size(); ++token) {
    const std::string_view text = tokenizer.token_bytes(token);
    if (text.size() > 1 && text[0] == ' ' && text[1] > ' ') return true;
  }
  return false;
}

// One sample in the making.
class Draft {
 public:
  Draft(const Tokenizer& tokenizer, const GenerationRequest& request, int64_t number,
        const TextListener& listener)
      : tokenizer_(tokenizer),
        request_(request),
        listener_(listener),
        number_(number),
        text_(request.stops),
        seen_(request.prompt) {}

  bool is_done() const { return is_done_; }
  const Sample& sample() const { return sample_; }

  Token extend(std::span<const float> logits) {
    // A model may have more rows than its tokenizer has tokens, and those could not be shown.
    const auto known = logits.first(std::min<size_t>(logits.size(), tokenizer_.vocab_size()));
    const double draw = request_.stream.fork(number_).uniform(std::ssize(sample_.ids));
    const Token token = pick_token(known, request_.sampling, draw, seen_);
    if (request_.sampling.repetition_penalty != 1 && std::ranges::count(seen_, token) == 0)
      seen_.push_back(token);
    sample_.ids.push_back(token);
    add_text(text_.push(tokenizer_.token_bytes(token)));
    is_done_ = text_.stopped() || std::ssize(sample_.ids) == request_.tokens;
    if (is_done_) add_text(text_.finish());
    return token;
  }

 private:
  void add_text(const std::string& text) {
    sample_.text += text;
    if (listener_ && !text.empty()) listener_(number_, text);
  }

  const Tokenizer& tokenizer_;
  const GenerationRequest& request_;
  const TextListener& listener_;
  int64_t number_;
  StopFilter text_;
  std::vector<Token> seen_;
  Sample sample_;
  bool is_done_ = false;
};

void complete(const Model& model, const GenerationRequest& request, std::vector<Draft>& drafts) {
  const int64_t sequences = std::ssize(drafts);
  Decoder decoder = decoder_for(model, request);
  decoder.read(request.prompt);
  decoder.branch(sequences);
  std::vector<Token> latest(sequences);
  while (true) {
    for (int64_t i = 0; i < sequences; ++i) {
      if (!drafts[i].is_done()) latest[i] = drafts[i].extend(decoder.logits(i));
    }
    if (std::all_of(drafts.begin(), drafts.end(), std::mem_fn(&Draft::is_done))) return;
    decoder.advance(latest);
  }
}

}  // namespace

void GenerationSettings::declare(SettingTable& table) {
  table.count("tokens", tokens, "The most tokens to add").between(0, 1e8);
  table.list("stop", stops, "End a sample at this text, such as <|endoftext|> or \\n; may be repeated");
  table.count("seed", seed, "The same seed gives the same samples");
  sampling.declare(table);
}

GenerationRequest GenerationSettings::request() const {
  if (std::ranges::count(stops, "") > 0)
    throw InputError("[[stop]] is empty, which would end every sample at once");
  return {.tokens = tokens,
          .sampling = sampling,
          .stream = RandomStream(seed, Purpose::sampling),
          .stops = stops};
}

std::vector<Token> prompt_tokens(const Tokenizer& tokenizer, std::string_view prompt, int64_t context) {
  std::vector<Token> tokens = tokenizer.encode_start(prompt);
  if (tokens.empty()) return {tokenizer.end_of_text().value_or(0)};
  if (tokenizer.token_bytes(tokens.back()) == " " && joins_space_to_word(tokenizer)) {
    notice(
        "the prompt ends in a space. This tokenizer puts a space in the next word's token, so the text "
        "will be better without it");
  }
  if (std::ssize(tokens) > context) {
    notice("the prompt has {} tokens and the model's context is {}, so only its end is read", tokens.size(),
           context);
    tokens.erase(tokens.begin(), tokens.end() - context);
  }
  return tokens;
}

std::vector<Sample> generate(const Model& model, const Tokenizer& tokenizer, const GenerationRequest& request,
                             const TextListener& listener) {
  if (request.tokens == 0) return std::vector<Sample>(request.samples);
  std::vector<Sample> samples;
  for (int64_t first = 0; first < request.samples; first += kMostSequences) {
    std::vector<Draft> drafts;
    for (int64_t number = first; number < std::min(first + kMostSequences, request.samples); ++number) {
      drafts.emplace_back(tokenizer, request, number, listener);
    }
    complete(model, request, drafts);
    for (const Draft& draft : drafts) samples.push_back(draft.sample());
  }
  return samples;
}

ModelWork largest_call_of(const GenerationRequest& request) {
  return [request](const Model& model) { decoder_for(model, request).read_full_window(); };
}

}  // namespace gptsmith
