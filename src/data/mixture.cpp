#include "data/mixture.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/units.h"
#include "io/checksum.h"

namespace gptsmith {
namespace {

std::string unused_name(const std::string& folder, const std::vector<Mixture::Source>& earlier) {
  const std::string plain =
      (std::filesystem::absolute(folder) / "").lexically_normal().parent_path().filename();
  std::string name = plain;
  for (int use = 2; std::ranges::count(earlier, name, &Mixture::Source::name) > 0; ++use)
    name = fmt::format("{}-{}", plain, use);
  return name;
}

void check_belongs(const Dataset& dataset, const std::vector<Mixture::Source>& earlier) {
  for (const Mixture::Source& source : earlier) {
    const Dataset& other = source.dataset;
    if (dataset.tokenizer_identity() != other.tokenizer_identity()) {
      throw InputError(
          "[[mix]]: {0} was made with the tokenizer {1}, but {2} with {3}. Prepare it with [[tokenizer={2}]]",
          dataset.folder().string(), dataset.tokenizer_identity(), other.folder().string(),
          other.tokenizer_identity());
    }
    if (dataset.has_pairs() || other.has_pairs()) {
      throw InputError(
          "[[mix]]: {} holds preferences, which cannot be mixed. Prepare all the pairs into one folder",
          (dataset.has_pairs() ? dataset : other).folder().string());
    }
    if (dataset.identity() == other.identity()) {
      throw InputError("[[mix]]: {} and {} hold the same data. Give it once, with the sum of the weights",
                       other.folder().string(), dataset.folder().string());
    }
  }
}

}  // namespace

DataSource parse_source(const std::string& text) {
  constexpr double kWidestRange = 1e15;
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos || equals == 0)
    throw InputError("[[mix]] '{}' should be DATA=WEIGHT, such as data/web=3", text);
  DataSource source{.folder = text.substr(0, equals)};
  try {
    source.weight = parse_number(std::string_view(text).substr(equals + 1));
  } catch (const InputError& error) {
    throw InputError("[[mix]] '{}': {}", text, error.what());
  }
  if (source.weight < 1 / kWidestRange || source.weight > kWidestRange)
    throw InputError(
        "[[mix]] '{}': a weight must be from 1e-15 to 1e15. To do without a source, leave it out", text);
  return source;
}

Mixture::Mixture(std::span<const DataSource> sources) {
  if (sources.size() > kMostSources)
    throw InputError("[[mix]] takes at most {} sources, not {}", kMostSources, sources.size());
  double total = 0;
  for (const DataSource& source : sources) total += source.weight;
  for (const DataSource& source : sources) {
    Dataset dataset(source.folder);
    check_belongs(dataset, sources_);
    // Twelve digits make 3 and 1 the same mixture as 0.3 and 0.1.
    const std::string share = fmt::format("{:.12g}", source.weight / total);
    sources_.push_back({unused_name(source.folder, sources_), parse_number(share), std::move(dataset)});
  }
  std::ranges::sort(sources_, {},
                    [](const Source& source) { return std::pair(-source.share, source.dataset.identity()); });
  Checksum checksum;
  for (const Source& source : sources_)
    checksum.add(fmt::format("{}={:.12g}\n", source.dataset.identity(), source.share));
  identity_ = is_mixed() ? checksum.hex() : sources_.at(0).dataset.identity();
}

std::string Mixture::describe() const {
  std::string text;
  for (const Source& source : sources_) {
    text += (text.empty() ? "" : " + ") + source.dataset.folder().string();
    if (is_mixed()) text += fmt::format(" ({:.3g}%)", 100 * source.share);
  }
  return text;
}

const Dataset& Mixture::leader() const {
  const auto rank = [](const Source& source) {
    return std::pair(source.dataset.is_chat(), source.dataset.tokenizer() != nullptr);
  };
  return std::ranges::max_element(sources_, {}, rank)->dataset;
}

int64_t Mixture::tokens(Split split) const {
  int64_t total = 0;
  for (const Source& source : sources_) total += source.dataset.tokens(split);
  return total;
}

// Each source in turn takes its part of what the earlier ones have left, rounded. One more window thus adds
// to exactly one count. The fractions are fixed-point, so that this holds for any count.
std::vector<int64_t> Mixture::counts(int64_t windows) const {
  constexpr int kBits = 62;
  std::vector<double> later(sources_.size() + 1);  // The shares from each source on.
  for (size_t i = sources_.size(); i-- > 0;) later[i] = later[i + 1] + sources_[i].share;
  std::vector<int64_t> taken;
  for (size_t i = 0; i < sources_.size(); ++i) {
    const auto fraction = static_cast<__uint128_t>(std::ldexp(sources_[i].share / later[i], kBits));
    taken.push_back(static_cast<int64_t>((fraction * windows + (__uint128_t{1} << (kBits - 1))) >> kBits));
    windows -= taken.back();
  }
  return taken;
}

MixedWindows::MixedWindows(const Mixture& mixture, const WindowOptions& options) : mixture_(mixture) {
  for (const Mixture::Source& source : mixture.sources())
    windows_.emplace_back(source.dataset, Split::train, options);
}

int64_t MixedWindows::per_epoch() const {
  int64_t total = 0;
  for (const Windows& windows : windows_) total += windows.per_epoch();
  return total;
}

std::vector<int64_t> MixedWindows::positions(int64_t index, std::span<const int64_t> starts) const {
  std::vector<int64_t> all = mixture_.counts(index);
  for (size_t source = 0; source < std::min(all.size(), starts.size()); ++source)
    all[source] += starts[source];
  return all;
}

size_t MixedWindows::read(int64_t index, std::span<const int64_t> starts, const WindowSpans& window) const {
  const std::vector<int64_t> before = positions(index, starts);
  const std::vector<int64_t> after = positions(index + 1, starts);
  const auto source = std::ranges::mismatch(before, after).in1 - before.begin();
  windows_[source].read(before[source], window);
  return source;
}

}  // namespace gptsmith
