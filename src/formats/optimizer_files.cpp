#include "formats/optimizer_files.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "core/error.h"
#include "formats/tensor_names.h"

namespace gptsmith {
namespace {

// What one range holds of one parameter.
struct ParameterPart {
  std::string name;
  const ParameterInfo* parameter = nullptr;
  int64_t first = 0;
  Tensor values;
};

std::vector<ParameterPart> parts_of(const ParameterTable& table, std::span<const StateRange> ranges) {
  std::vector<ParameterPart> parts;
  for (const StateRange& range : ranges) {
    for (const ParameterInfo& parameter : table.entries()) {
      const int64_t begin = std::max(range.begin, parameter.offset);
      const int64_t end = std::min(range.begin + range.values.count(), parameter.offset + parameter.count());
      if (begin >= end) continue;
      parts.push_back({.name = range.state + '/' + stored_name(table.config().architecture, parameter),
                       .parameter = &parameter,
                       .first = begin - parameter.offset,
                       .values = range.values.slice(begin - range.begin, end - begin)});
    }
  }
  return parts;
}

StoredTensor describe_part(const ParameterPart& part) {
  if (part.values.count() == part.parameter->count()) {
    return stored_tensor(part.name, part.values.dtype, stored_shape(*part.parameter));
  }
  return stored_tensor(fmt::format("{}@{}", part.name, part.first), part.values.dtype, {part.values.count()});
}

// By name, and then by first element.
using StoredParts = std::map<std::string, std::map<int64_t, FileTensor>>;

StoredParts find_stored_parts(std::span<const Path> paths) {
  StoredParts stored;
  for (const Path& path : paths) {
    for (const FileTensor& tensor : open_tensors(path)) {
      const std::string& name = tensor.stored.name;
      const size_t at = name.find('@');
      int64_t first = 0;
      if (at != std::string::npos) std::from_chars(&name[at + 1], std::to_address(name.end()), first);
      stored[name.substr(0, at)].emplace(std::max<int64_t>(first, 0), tensor);
    }
  }
  return stored;
}

void load_part(const ParameterPart& part, const std::map<int64_t, FileTensor>& stored, Backend& backend) {
  const int64_t end = part.first + part.values.count();
  int64_t next = part.first;
  for (const auto& [first, tensor] : stored) {
    if (first > next) break;
    const int64_t length = std::min(first + tensor.stored.count(), end) - next;
    if (length <= 0) continue;
    tensor.load(backend, next - first, part.values.slice(next - part.first, length));
    next += length;
  }
  if (next < end)
    throw InputError("the checkpoint's optimizer state lacks {}, from element {} on", part.name, next);
}

}  // namespace

std::string optimizer_file_name(int rank, int ranks) {
  return ranks == 1 ? "optimizer.safetensors"
                    : fmt::format("optimizer-{:05}-of-{:05}.safetensors", rank + 1, ranks);
}

bool is_optimizer_file(std::string_view name) {
  std::string shape(name);
  std::ranges::replace_if(shape, [](char c) { return c >= '0' && c <= '9'; }, '0');
  return shape == "optimizer.safetensors" || shape == "optimizer-00000-of-00000.safetensors";
}

std::string write_optimizer_file(const Path& path, const ParameterTable& table,
                                 std::span<const StateRange> ranges, const TensorOutlet& outlet) {
  const std::vector<ParameterPart> parts = parts_of(table, ranges);
  SafetensorsHeader header = {.metadata = {{"format", "pt"}}};
  for (const ParameterPart& part : parts) header.tensors.push_back(describe_part(part));
  SafetensorsWriter writer(path, header);
  for (const ParameterPart& part : parts) outlet(part.values, writer);
  return writer.finish();
}

void load_optimizer_files(std::span<const Path> paths, const ParameterTable& table,
                          std::span<const StateRange> ranges, Backend& backend) {
  StoredParts stored = find_stored_parts(paths);
  for (const ParameterPart& part : parts_of(table, ranges)) load_part(part, stored[part.name], backend);
}

}  // namespace gptsmith
