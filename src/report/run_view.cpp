#include "report/run_view.h"

#include "checkpoint/run_folder.h"
#include "core/error.h"
#include "io/config_file.h"
#include "io/files.h"
#include "report/chart.h"

namespace gptsmith {

RunView::RunView(const Path& run, RunHistory log)
    : folder(run), colour(series_colour(0)), history(std::move(log)) {
  if (!is_file(run / kSettingsFile) || !is_file(run / kMetricsFile)) {
    throw InputError("{} is not a run: that is a folder with {} and {}, as train [[out]] makes it",
                     run.string(), kSettingsFile, kMetricsFile);
  }
  name = std::filesystem::canonical(run).filename().string();
  settings = config_values(run / kSettingsFile);
  starts = read_start_records(run);
}

bool RunView::shares_tokenizer_with(const RunView& other) const {
  if (starts.empty() || other.starts.empty()) return true;
  const StartRecord& own = starts.back();
  const StartRecord& theirs = other.starts.back();
  if (own.tokenizer.empty() || theirs.tokenizer.empty()) return own.vocab == theirs.vocab;
  return own.tokenizer == theirs.tokenizer;
}

std::optional<double> RunView::bits_per_byte_factor() const {
  const Curve* loss = history.curve("val_loss");
  const Curve* bits = history.curve("val_bits_per_byte");
  if (loss == nullptr || bits == nullptr || !std::isnormal(bits->last() / loss->last())) return std::nullopt;
  return bits->last() / loss->last();
}

bool tokenizers_differ(std::span<const RunView> runs) {
  return std::ranges::any_of(runs, [&](const RunView& run) { return !run.shares_tokenizer_with(runs[0]); });
}

}  // namespace gptsmith
