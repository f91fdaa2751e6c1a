#include <cmath>
#include <nlohmann/json.hpp>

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

// A line for each token, which is quoted so that blanks and line ends show.
std::string scores_text(const Tokenizer& tokenizer, const TextScores& scores) {
  const auto quoted = [&](Token token) { return json_text(text_of(tokenizer, token)); };
  std::string text = fmt::format("{:>9}  {}\n", "", quoted(scores.ids.front()));
  double total = 0;
  for (size_t i = 0; i < scores.logprobs.size(); ++i) {
    total += scores.logprobs[i];
    text += fmt::format("{:9.4f}  {:<{}}", scores.logprobs[i], quoted(scores.ids[i + 1]),
                        scores.top.empty() ? 1 : 18);
    for (size_t j = 0; !scores.top.empty() && j < scores.top[i].size(); ++j)
      text +=
          fmt::format("  {} {:.1f}%", quoted(scores.top[i][j].id), 100 * std::exp(scores.top[i][j].logprob));
    text += '\n';
  }
  if (scores.logprobs.empty()) return text;
  return text + fmt::format("{:9.4f}  on average\n", total / static_cast<double>(scores.logprobs.size()));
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

  const auto model = LoadedModel::open(name, device, weights);
  const TextScores scores = score_text(*model, text ? *text : read_standard_input(), top);
  if (invocation.wants_json()) {
    invocation.print_json(scores_json(model->tokenizer(), scores));
  } else {
    invocation.print(scores_text(model->tokenizer(), scores));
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
