#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>
#include <numeric>
#include <utility>

#include "commands/commands.h"
#include "infer/reading.h"
#include "io/text_stream.h"

namespace gptsmith {
namespace {

std::string read_standard_input() {
  TextStream input(ByteStream::open("-"), {});
  std::string text;
  while (input.append_to(text)) {
    if (std::ssize(text) > kMostScoredBytes) break;
  }
  return text;
}

std::string text_of(const Tokenizer& tokenizer, Token token) { return tokenizer.decode(std::array{token}); }

Json scores_json(const Tokenizer& tokenizer, const TextScores& scores) {
  Json result = {{"ids", scores.ids}, {"tokens", Json::array()}, {"logprobs", scores.logprobs}};
  for (const Token token : scores.ids) result["tokens"].push_back(text_of(tokenizer, token));
  for (const std::vector<Rival>& rivals : scores.top) {
    Json& row = result["top"].emplace_back(Json::array());
    for (const Rival& rival : rivals)
      row.push_back({{"id", rival.id}, {"token", text_of(tokenizer, rival.id)}, {"logprob", rival.logprob}});
  }
  return result;
}

// A shade deeper for each tenfold fall in probability.
double depth_of(double logprob) { return -logprob / std::numbers::ln10 / 4; }

// A line for each token, which is quoted so that blanks and line ends show.
std::string scores_table(const Tokenizer& tokenizer, const TextScores& scores) {
  const auto quoted = [&](Token token) { return json_text(text_of(tokenizer, token)); };
  const int width = scores.top.empty() ? 1 : 18;
  std::string text = fmt::format("{:>9}  {:<{}}{}\n{:>9}  {}\n", "logprob", "token", width,
                                 scores.top.empty() ? "" : "  the likeliest", "", quoted(scores.ids.front()));
  for (size_t i = 0; i < scores.logprobs.size(); ++i) {
    text += fmt::format("{:9.4f}  {:<{}}", scores.logprobs[i], quoted(scores.ids[i + 1]), width);
    for (size_t j = 0; !scores.top.empty() && j < scores.top[i].size(); ++j)
      text +=
          fmt::format("  {} {:.1f}%", quoted(scores.top[i][j].id), 100 * std::exp(scores.top[i][j].logprob));
    text += '\n';
  }
  if (scores.logprobs.empty()) return text;
  const double mean = std::accumulate(scores.logprobs.begin(), scores.logprobs.end(), 0.0) /
                      static_cast<double>(scores.logprobs.size());
  return text + fmt::format("{:9.4f}  on average, a perplexity of {:.4g}\n", mean, std::exp(-mean));
}

// The tokens that share a character are shaded together.
void show_surprise(const Invocation& invocation, const Tokenizer& tokenizer, const TextScores& scores) {
  invocation.print("\n");
  std::string bytes;
  double logprob = 0;
  for (size_t i = 0; i < scores.ids.size(); ++i) {
    bytes += tokenizer.token_bytes(scores.ids[i]);
    logprob += i > 0 ? scores.logprobs[i - 1] : 0;
    if (valid_utf8_length(bytes) < bytes.size() && i + 1 < scores.ids.size()) continue;
    invocation.print_shaded(std::exchange(bytes, ""), depth_of(std::exchange(logprob, 0)));
  }
  invocation.print("\n\nprobability below");
  for (int level = 1; level <= 4; ++level) {
    invocation.print(" ");
    invocation.print_shaded(fmt::format(" {:g}% ", 100 / std::pow(10, level)), level / 4.0);
  }
  invocation.print("\n");
}

int run_score(Invocation& invocation) {
  std::string name;
  std::optional<std::string> text;
  int64_t top = 0;
  DeviceSettings device;
  WeightType weights = WeightType::automatic;
  SettingTable flags;
  flags.text("MODEL", name, "A model folder, a checkpoint, a run or a hub name").required();
  flags.text("text", text, "The text to score; without it, standard input");
  flags.count("top", top, "Also give this many of the likeliest tokens at each place").between(0, 100);
  declare_decoding(flags, device, weights);
  invocation.parse(flags);
  if (!text) invocation.require_standard_input("text");
  if (device.precision == Precision::automatic) device.precision = Precision::fp32;

  const auto model = LoadedModel::open(name, device, weights);
  const TextScores scores = score_text(*model, text ? *text : read_standard_input(), top);
  if (invocation.wants_json()) {
    invocation.print_json(scores_json(model->tokenizer(), scores));
  } else {
    invocation.print(scores_table(model->tokenizer(), scores));
    if (invocation.shows_shades()) show_surprise(invocation, model->tokenizer(), scores);
  }
  return 0;
}

}  // namespace

Command score_command() {
  return {.name = "score",
          .summary = "Give the log-probability of each token of a text",
          .example = "gptsmith score openai-community/gpt2 --text \"It was a dark and stormy night\" --top 3",
          .run = run_score};
}

}  // namespace gptsmith
