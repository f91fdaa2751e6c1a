// Parquet records, through the module in corpus/parquet.
#include <dlfcn.h>

#include <utility>

#include "corpus/parquet/parquet_table.h"
#include "corpus/readers/records.h"
#include "io/files.h"
#include "platform/processes.h"

namespace gptsmith {
namespace {

// The module lies beside our own file in a build folder, and in ../lib/gptsmith once installed. It stays
// loaded. On failure the result is null, and dlerror() has the reason.
auto* find_parquet_opener() {
  constexpr const char* kModule = "libgptsmith_parquet.so";
  const Path folder = own_path().parent_path();
  const Path path =
      is_file(folder / kModule) ? folder / kModule : folder.parent_path() / "lib/gptsmith" / kModule;
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  return reinterpret_cast<decltype(gptsmith_open_parquet)*>(
      module != nullptr ? dlsym(module, "gptsmith_open_parquet") : nullptr);
}

auto* parquet_opener(const std::string& name) {
  if (const std::optional<std::string> obstacle = parquet_obstacle()) {
    throw Error(
        "{} is Parquet, which needs Apache Arrow, and that cannot be loaded ({}). Run `make` in gptsmith's "
        "folder to install it",
        name, *obstacle);
  }
  return find_parquet_opener();
}

class ParquetRecords final : public RecordReader {
 public:
  ParquetRecords(const Path& path, std::string name, bool replace_invalid)
      : name_(std::move(name)), bytes_(File(path).size()), replace_invalid_(replace_invalid) {
    auto* open = parquet_opener(name_);
    table_.reset(guarded([&] { return open(path.c_str()); }));
  }

  std::optional<std::vector<Field>> declared_fields() const override {
    std::vector<Field> fields;
    for (const ParquetTable::Column& column : table_->columns()) {
      const Field::Kind text = column.is_inner ? Field::Kind::inner_text : Field::Kind::text;
      fields.push_back({column.name, column.is_text ? text : Field::Kind::other});
    }
    return fields;
  }

  void select(const std::string& field) override {
    const std::vector<ParquetTable::Column> columns = table_->columns();
    const auto chosen = std::ranges::find(columns, field, &ParquetTable::Column::name);
    if (!chosen->is_text) throw InputError("{}: the column \"{}\" does not hold text", name_, field);
    table_->select(chosen->leaf);
    is_selected_ = true;
    // As in JSON, an inner field is named only if it lies beside the way to the chosen one.
    for (const ParquetTable::Column& column : columns) {
      const bool is_beside =
          !column.is_inner || field.starts_with(column.name.substr(0, column.name.rfind('.') + 1));
      if (is_beside && !(field + '.').starts_with(column.name + '.')) unread_fields.insert(column.name);
    }
  }

  bool next(Record& record) override {
    record.line = ++row_;
    if (!guarded([&] { return table_->next_row(); })) return false;
    record.value.kind = RecordValue::Kind::text;
    const std::string_view cell = is_selected_ ? table_->text() : "";
    record.borrowed_text = valid_utf8_length(cell) == cell.size() ? cell : "";
    if (!record.borrowed_text.empty()) return true;
    assign_valid(is_selected_ ? cell : std::string_view(guarded([&] { return table_->json(); })),
                 record.value.text);
    if (is_selected_) return true;
    std::optional<RecordValue> whole = parse_record_value(record.value.text);
    if (!whole) throw BadRecord("{} is larger or nested deeper than the limit for a record", where(row_));
    record.value = std::move(*whole);
    return true;
  }

  const std::string& name() const override { return name_; }
  std::string where(int64_t row) const override { return fmt::format("{}, row {}", name_, row); }

  int64_t stored_bytes_read() const override {
    if (row_ >= table_->rows()) return bytes_;
    return static_cast<int64_t>(static_cast<double>(bytes_) * static_cast<double>(row_) /
                                static_cast<double>(table_->rows()));
  }

 private:
  template <typename Call>
  std::invoke_result_t<Call> guarded(const Call& call) const {
    try {
      return call();
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      throw InputError("{} cannot be read as Parquet: {}", name_, error.what());
    }
  }

  void assign_valid(std::string_view bytes, std::string& text) const {
    if (valid_utf8_length(bytes) == bytes.size()) {
      text = bytes;
    } else if (replace_invalid_) {
      text = repair_utf8(bytes);
    } else {
      throw BadRecord("{} has bytes that are not UTF-8, which [[replace-invalid]] would replace",
                      where(row_));
    }
  }

  std::string name_;
  int64_t bytes_;
  bool replace_invalid_;
  std::unique_ptr<ParquetTable> table_;
  int64_t row_ = 0;
  bool is_selected_ = false;
};

}  // namespace

std::optional<std::string> parquet_obstacle() {
  return find_parquet_opener() == nullptr ? std::optional<std::string>(dlerror()) : std::nullopt;
}

std::unique_ptr<RecordReader> read_parquet_records(const Path& path, const std::string& name,
                                                   bool replace_invalid) {
  return std::make_unique<ParquetRecords>(path, name, replace_invalid);
}

}  // namespace gptsmith
