#include <openssl/evp.h>

#include <numeric>

#include "checkpoint/run_folder.h"
#include "core/error.h"
#include "io/files.h"
#include "report/chart.h"
#include "report/sections.h"

namespace gptsmith {
namespace {

constexpr int64_t kMostPositions = 256;
constexpr int64_t kMostChannels = 96;
constexpr size_t kPlottedChannels = 4;

struct Channel {
  int64_t index = 0;
  std::vector<float> values;  // At every `stride`th position, less their mean.
  double squares = 0;
};

struct PositionTable {
  int64_t stride = 1;
  std::vector<Channel> channels;  // Those that vary most, in that order.
};

PositionTable read_positions(const ModelFiles& model) {
  const ModelConfig& config = model.config();
  PositionTable table{divide_up(config.context, kMostPositions),
                      std::vector<Channel>(std::min<int64_t>(config.width, 2048))};
  const ParameterTable parameters = parameter_table(config);
  const StoredValues& values = model.tensor(
      *std::ranges::find(parameters.entries(), ParameterRole::position_embedding, &ParameterInfo::role));
  std::vector<float> row(table.channels.size());
  for (int64_t position = 0; position < config.context; position += table.stride) {
    values.read(position * config.width, host_tensor(row));
    for (size_t i = 0; i < row.size(); ++i)
      table.channels[i].values.push_back(std::isfinite(row[i]) ? row[i] : 0);
  }
  for (int64_t index = 0; Channel & channel : table.channels) {
    channel.index = index++;
    const double mean = std::accumulate(channel.values.begin(), channel.values.end(), 0.0) /
                        static_cast<double>(channel.values.size());
    for (float& value : channel.values) {
      value -= static_cast<float>(mean);
      channel.squares += double{value} * value;
    }
  }
  std::ranges::sort(table.channels, std::greater(), &Channel::squares);
  table.channels.resize(std::min<size_t>(table.channels.size(), kMostChannels));
  return table;
}

// A row for each channel, from blue through white to red at twice its root mean square. BMP is the image
// format that needs no encoder: a header, and rows from the bottom up, each padded to four bytes.
std::string bitmap_of(const std::vector<Channel>& channels) {
  const auto width = static_cast<uint32_t>(channels.front().values.size());
  std::string pixels;
  for (auto channel = channels.rbegin(); channel != channels.rend(); ++channel) {
    for (const float value : channel->values) {
      const double heat = std::clamp(value / (2 * std::sqrt(channel->squares / width) + 1e-30), -1.0, 1.0);
      const auto faded = [&](double depth) {
        return static_cast<char>(std::lround(255 - depth * std::abs(heat)));
      };
      pixels += {faded(heat > 0 ? 225 : 75), faded(170), faded(heat > 0 ? 60 : 235)};
    }
    pixels.resize(round_up(std::ssize(pixels), 4));
  }
  const auto size = static_cast<uint32_t>(pixels.size());
  const std::array<uint32_t, 13> header = {
      54 + size, 0, 54, 40, width, static_cast<uint32_t>(channels.size()), 1U | 24U << 16, 0, size};
  return "BM" + std::string(reinterpret_cast<const char*>(header.data()), sizeof header) + pixels;
}

std::string base64_of(const std::string& bytes) {
  std::string text(4 * divide_up(std::ssize(bytes), 3) + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

Markup pictures_of(const PositionTable& table) {
  std::vector<Curve> curves(std::min(kPlottedChannels, table.channels.size()));
  Chart chart{.title = "The channels that vary most, centred", .x_label = "position"};
  for (size_t i = 0; i < curves.size(); ++i) {
    const Channel& channel = table.channels[i];
    for (int64_t at = 0; at < std::ssize(channel.values); ++at)
      curves[i].add(at * table.stride, channel.values[at]);
    if (curves[i].points().empty()) continue;
    chart.series.push_back({&curves[i], series_colour(i), fmt::format("channel {}", channel.index)});
    chart.legend.push_back({chart.series.back().name, series_colour(i)});
  }
  return Markup::format(
      R"(<div class="pair">{}<figure><img alt="position embeddings" src="data:image/bmp;base64,{}"><figcaption>)"
      "Positions run across; each row is one of the {} channels that vary most. "
      "They start as noise and grow smooth as the model learns.</figcaption></figure></div>",
      draw(chart), base64_of(bitmap_of(table.channels)), table.channels.size());
}

}  // namespace

Markup position_pictures(const ModelFiles& model) {
  return model.config().rotary ? Markup() : pictures_of(read_positions(model));
}

Markup position_pictures(const RunView& run) {
  try {
    const std::vector<HeldCheckpoint> held = hold_checkpoints(run.folder, 1);
    if (held.empty() || is_file(held.back().folder / kAdapterConfigFile)) return {};
    const Markup pictures = position_pictures(Checkpoint(held.back().folder).model());
    return pictures.empty() ? pictures : Markup::format("<p>At step {}.</p>{}", held.back().step, pictures);
  } catch (const Error& error) {
    return Markup::format("<p>They cannot be read: {}</p>", error.what());
  }
}

}  // namespace gptsmith
