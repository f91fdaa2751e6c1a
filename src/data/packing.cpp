// Windows of whole items. They are packed once, and each epoch reorders the windows.
#include <algorithm>
#include <map>

#include "data/permutation.h"
#include "data/window_source.h"

namespace gptsmith {

// Best fit, longest first, which leaves very little padding.
void pack(std::vector<PackedItem>& items, int64_t context) {
  std::ranges::sort(items, {}, [](const auto& one) { return std::pair(-one.length, one.first); });
  std::map<int64_t, std::vector<int32_t>> windows_by_room;
  int32_t windows = 0;
  for (PackedItem& item : items) {
    int64_t room = context;
    const auto fitting = windows_by_room.lower_bound(item.length);
    if (fitting == windows_by_room.end()) {
      item.window = windows++;
    } else {
      room = fitting->first;
      item.window = fitting->second.back();
      fitting->second.pop_back();
      if (fitting->second.empty()) windows_by_room.erase(fitting);
    }
    windows_by_room[room - item.length].push_back(item.window);
  }
  std::ranges::sort(items, {},
                    [](const auto& one) { return std::tuple(one.window, -one.length, one.first); });
}

std::span<const PackedItem> items_in(std::span<const PackedItem> items, const WindowOptions& options,
                                     int64_t epoch, int64_t index) {
  if (options.shuffle)
    index = Permutation(items.back().window + 1,
                        RandomStream(options.seed, Purpose::data_order).fork(epoch))[index];
  return std::ranges::equal_range(items, index, {}, &PackedItem::window);
}

void pad(const WindowSpans& window, int64_t filled, int64_t longest) {
  for (int64_t at = filled; at < std::ssize(window.tokens); ++at) {
    window.tokens[at] = window.tokens[0];
    window.targets[at] = kUnscoredTarget;
    window.positions[at] = static_cast<int32_t>((at - filled) % longest);
  }
}

}  // namespace gptsmith
