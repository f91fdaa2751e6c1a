// Divides running text into documents, and long documents into parts that can be encoded on their own.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gptsmith {

class Tokenizer;

// Text before the first start continues the document of the batch before.
struct DocumentBatch {
  std::string text;
  std::vector<size_t> starts;

  // Calls visit(text, starts_document) for each document, or part of one.
  template <typename Visit>
  void for_each_part(const Visit& visit) const {
    for (size_t i = 0, start = 0; i <= starts.size(); ++i) {
      const size_t end = i < starts.size() ? starts[i] : text.size();
      visit(std::string_view(text).substr(start, end - start), i > 0);
      start = end;
    }
  }
};

class DocumentCutter {
 public:
  // A separator that is not empty divides documents. It is left out, with the line ends around it.
  // Without a tokenizer, parts end where GPT-2's pieces do.
  explicit DocumentCutter(std::string separator, const Tokenizer* tokenizer = nullptr)
      : separator_(std::move(separator)), tokenizer_(tokenizer) {}

  // Append valid UTF-8 here, then call one of the two below.
  std::string& pending() { return pending_; }

  // Moves to `batch` as much as cannot be affected by the text to come.
  void cut(DocumentBatch& batch);
  // Moves the rest. False if the last document was blank, and so was left out.
  bool end_document(DocumentBatch& batch);
  // The same, after appending `last_part`. It spares a short document one copy.
  bool end_document(std::string_view last_part, DocumentBatch& batch);

 private:
  void cut_at_separators(DocumentBatch& batch);
  void add(std::string_view text, DocumentBatch& batch);

  std::string separator_;
  const Tokenizer* tokenizer_;
  std::string pending_;
  bool is_started_ = false;  // Some of this document is in a batch.
};

}  // namespace gptsmith
