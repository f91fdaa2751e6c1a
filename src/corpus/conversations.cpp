#include "corpus/conversations.h"

#include <algorithm>
#include <utility>

#include "corpus/message_lists.h"
#include "corpus/readers/string_helpers.h"

namespace gptsmith {
namespace {

// Of each of these, the first that a record has is read. But all the parts of a prompt are, in this order.
constexpr auto kListNames = std::to_array<std::string_view>({"messages", "conversations", "conversation"});
constexpr auto kRequestParts = std::to_array<std::string_view>({"instruction", "prompt", "question"});
constexpr auto kOtherRequestNames =
    std::to_array<std::string_view>({"query", "message_1"});  // If none of those is filled.
constexpr auto kContextParts = std::to_array<std::string_view>({"input", "context", "article"});
constexpr auto kReplyNames = std::to_array<std::string_view>({"output", "response", "completion", "answer"});
constexpr auto kChosenNames = std::to_array<std::string_view>({"chosen", "preferred_output"});
constexpr auto kRejectedNames = std::to_array<std::string_view>({"rejected", "non_preferred_output"});
constexpr auto kOtherReplyNames =
    std::to_array<std::string_view>({"generation", "summary", "revision", "message_2"});

bool has_any_name(std::span<const std::string> fields,
                  std::initializer_list<std::span<const std::string_view>> groups) {
  return std::ranges::any_of(groups, [&](std::span<const std::string_view> names) {
    return std::ranges::find_first_of(fields, names, same_field_name) != fields.end();
  });
}

Turn plain_turn(Role role, std::string content) {
  Turn turn;
  turn.role = role;
  turn.content = std::move(content);
  turn.is_example = role == Role::assistant;
  return turn;
}

bool same_message(const Turn& a, const Turn& b) { return a.role == b.role && a.content == b.content; }

void unscore(std::span<Turn> turns) {
  for (Turn& turn : turns) turn.is_example = false;
}

// One record on its way to a conversation.
class FormReading {
 public:
  FormReading(const RecordValue& record, const RecordOrigin& origin, const ChatFields& named, ReadingLog& log)
      : record_(record), origin_(origin), named_(named), log_(log), values_(origin, log) {}

  Conversation read() && {
    if (record_.is_list()) {
      values_.add_messages(record_, "", turns_);
    } else if (!read_list_form()) {
      read_exchange();
    }
    add_system_prompt();
    const bool is_wanted = is_labelled_good();
    if (record_.is_object()) log_.add_fields(record_, read_);

    const size_t all_turns = turns_.size();
    while (!turns_.empty() && (!turns_.back().is_example || without_blanks(turns_.back().content).empty()))
      turns_.pop_back();
    if (!is_wanted || turns_.empty()) {
      log_.leave_out(is_wanted ? Omission::no_reply : Omission::labelled_false,
                     [&] { return origin_.where; });
      return {};
    }
    if (turns_.size() < all_turns) remark("trailing turns", "turns after the last scored one are left out");
    if (turns_[0].role == Role::user && !turns_[0].is_bare && without_blanks(turns_[0].content).empty())
      remark("blank prompt", "the prompt is blank, and the reply is still trained on");
    return std::move(turns_);
  }

  std::array<Conversation, 2> read_pair(bool is_chat) && {
    const RecordValue* better = named_.reply.empty() ? take(first_member(record_, kChosenNames))
                                                     : take_named(named_.reply, "reply-field");
    const RecordValue* worse = take(rejected());
    if (!has_any_name(field_names(), {kRejectedNames}) ||
        (named_.reply.empty() && !has_any_name(field_names(), {kChosenNames})))
      throw UnknownForm(R"({} is not a pair: it needs the fields "chosen" and "rejected")", origin_.where);
    std::array<Conversation, 2> pair;
    if (better != nullptr && worse != nullptr) pair = both_sides(*better, *worse, is_chat);
    log_.add_fields(record_, read_);

    const auto lacks_reply = [](const Conversation& side) {
      return side.empty() || side.back().role != Role::assistant ||
             without_blanks(side.back().content).empty();
    };
    const bool is_identical = !lacks_reply(pair[0]) && std::ranges::equal(pair[0], pair[1], same_message);
    if (is_identical || std::ranges::any_of(pair, lacks_reply)) {
      log_.leave_out(is_identical ? Omission::identical : Omission::no_reply, [&] { return origin_.where; });
      return {};
    }
    const auto shared =
        std::mismatch(pair[0].begin(), pair[0].end() - 1, pair[1].begin(), pair[1].end() - 1, same_message)
            .first -
        pair[0].begin();
    for (Conversation& side : pair) {
      for (int64_t index = 0; Turn & turn : side) turn.is_example = index++ >= shared;
    }
    return pair;
  }

 private:
  std::array<Conversation, 2> both_sides(const RecordValue& better, const RecordValue& worse, bool is_chat) {
    const RecordValue* list = named_.prompt.empty() ? take(filled(kListNames)) : nullptr;
    const std::vector<const RecordValue*> parts = take_prompt_parts();
    const bool is_plain = list == nullptr && better.is_text() && worse.is_text() &&
                          messages_in(better) == nullptr &&
                          filled({"history", "system", "system_prompt"}) == nullptr;
    if (is_plain && parts.empty()) return split_texts(better.text, worse.text);
    if (is_plain && !is_chat && parts.size() == 1 && parts[0] == first_member(record_, {"prompt"}) &&
        messages_in(*parts[0]) == nullptr)
      return bare_exchanges(values_.text_of(*parts[0]), better.text, worse.text);

    if (list != nullptr) {
      values_.add_messages(*list, list->key, turns_);
    } else {
      add_history();
      add_prompt(parts);
    }
    const Conversation prompt = turns_;
    std::array<Conversation, 2> pair;
    for (size_t side = 0; const RecordValue* reply : {&better, &worse}) {
      turns_.clear();
      if (const RecordValue* messages = messages_in(*reply)) {
        values_.add_messages(*messages, reply->key, turns_);
      } else {
        turns_.push_back(plain_turn(Role::assistant, values_.text_of(*reply)));
      }
      // A reply that brings its prompt along is the whole conversation.
      if (!turns_.empty() && turns_[0].role == Role::assistant)
        turns_.insert(turns_.begin(), prompt.begin(), prompt.end());
      if (const RecordValue* system = first_member(record_, {"system", "system_prompt"});
          std::ranges::count(parts, system) == 0)
        std::erase(read_, system);
      add_system_prompt();
      pair.at(side++) = turns_;
    }
    return pair;
  }

  static std::array<Conversation, 2> bare_exchanges(const std::string& prompt, const std::string& better,
                                                    const std::string& worse) {
    const auto with = [&](const std::string& reply) {
      Conversation turns = {plain_turn(Role::user, prompt), plain_turn(Role::assistant, reply)};
      for (Turn& turn : turns) turn.is_bare = true;
      return turns;
    };
    return {with(better), with(worse)};
  }

  // As in TRL, the prompt of two texts is what they start with, less one last space.
  static std::array<Conversation, 2> split_texts(const std::string& better, const std::string& worse) {
    auto cut = static_cast<size_t>(std::ranges::mismatch(better, worse).in1 - better.begin());
    if (better == worse) cut = 0;
    // Where one text is the start of the other, that one still needs a reply.
    if (cut > 0 && cut == std::min(better.size(), worse.size()))
      cut = without_blanks(better.substr(0, cut)).empty() ? 0 : better.find_last_not_of(kBlanks, cut - 1);
    while (cut > 0 && (better[cut] & 0xC0) == 0x80) --cut;
    if (cut > 0 && better[cut - 1] == ' ') --cut;
    return bare_exchanges(better.substr(0, cut), better.substr(cut), worse.substr(cut));
  }

  const RecordValue* take(const RecordValue* value) {
    if (value != nullptr) read_.push_back(value);
    return value;
  }

  // A table has every column in every row, so there a blank one counts as missing.
  const RecordValue* filled(std::span<const std::string_view> names) const {
    for (const std::string_view name : names)
      if (const RecordValue* value = first_member(record_, {name});
          value != nullptr && (value->is_list() || !value->is_blank()))
        return value;
    return nullptr;
  }
  const RecordValue* filled(std::initializer_list<std::string_view> names) const {
    return filled(std::span(names.begin(), names.size()));
  }

  std::vector<std::string> field_names() const {
    std::vector<std::string> names;
    for (const RecordValue& item : record_.items) names.push_back(item.key);
    return names;
  }

  const RecordValue* take_named(const std::string& name, std::string_view setting) {
    if (const RecordValue* value = record_.find(name)) return take(value);
    throw UnknownForm("{} has no field \"{}\" for {}", origin_.where, name, spell_setting(setting));
  }

  void remark(const std::string& topic, std::string_view text) {
    if (!log_.has_remark(topic))
      log_.remark(topic, fmt::format("{}, and any like it: {}", origin_.where, text));
  }

  // The messages in a prompt or a reply, or null if it is text. In JSON a string is always text.
  const RecordValue* messages_in(const RecordValue& value) {
    const RecordValue& inside = origin_.format == InputFormat::json ? value : values_.unpacked(value);
    // A reply in a cell may itself be a JSON object, with any keys.
    const bool may_be_one = &inside == &value || is_chosen(value) || &value == rejected();
    return inside.is_message_list() || (may_be_one && inside.is_message()) ? &inside : nullptr;
  }

  // A record that is a list of messages under some name, perhaps with its last reply apart.
  bool read_list_form() {
    if (!named_.prompt.empty()) return false;
    const RecordValue* list = filled(kListNames);
    if (list == nullptr && named_.reply.empty() &&
        !has_any_name(field_names(), {kReplyNames, kChosenNames})) {
      if (const RecordValue* segments = take(filled({"segments"}))) {
        values_.add_segments(*segments, turns_);
        return true;
      }
      const auto holds_messages = [&](const RecordValue& item) { return messages_in(item) != nullptr; };
      if (std::ranges::count_if(record_.items, holds_messages) == 1)
        list = &*std::ranges::find_if(record_.items, holds_messages);
    }
    if (list == nullptr) return false;
    values_.add_messages(*take(list), list->key, turns_);
    if (!named_.reply.empty() || (!turns_.empty() && turns_.back().role != Role::assistant))
      if (const RecordValue* reply = take_reply(false)) add_reply(*reply);
    return true;
  }

  void read_exchange() {
    const std::vector<const RecordValue*> parts = take_prompt_parts();
    const RecordValue* reply = take_reply(true);
    const bool is_implicit = parts.empty() && reply != nullptr &&
                             (messages_in(*reply) != nullptr || (is_chosen(*reply) && rejected() != nullptr));
    if ((reply == nullptr || parts.empty()) && !is_implicit) {
      // With a null where the reply or the messages belong, it has a known form and nothing to score.
      if (reply == nullptr && is_conversation_form(field_names())) return;
      throw UnknownForm("{} is not a conversation of a known form", origin_.where);
    }
    add_history();
    add_prompt(parts);
    add_reply(*reply);
  }

  std::vector<const RecordValue*> take_prompt_parts() {
    std::vector<const RecordValue*> parts;
    for (const std::string& name : named_.prompt) parts.push_back(take_named(name, "prompt-field"));
    if (!parts.empty()) return parts;
    const auto add = [&](const RecordValue* part) {
      // Another object under one of these names describes the record, and is reported as unread.
      const bool is_other =
          part != nullptr && part->is_object() && !part->is_message() && part->find("messages") == nullptr;
      if (part != nullptr && !is_other && (named_.reply.empty() || part != record_.find(named_.reply)))
        parts.push_back(take(part));
    };
    for (const std::string_view name : kRequestParts) add(first_member(record_, {name}));
    if (filled(kRequestParts) == nullptr) add(first_member(record_, kOtherRequestNames));
    for (const std::string_view name : kContextParts) add(first_member(record_, {name}));
    return parts;
  }

  const RecordValue* take_reply(bool by_any_name) {
    if (!named_.reply.empty()) return take_named(named_.reply, "reply-field");
    const RecordValue* reply = filled(kReplyNames);
    if (reply == nullptr) reply = filled(kChosenNames);
    if (reply == nullptr) reply = first_member(record_, kReplyNames);
    if (reply == nullptr && by_any_name) reply = first_member(record_, kOtherReplyNames);
    return take(reply);
  }

  bool is_chosen(const RecordValue& reply) const { return &reply == first_member(record_, kChosenNames); }
  const RecordValue* rejected() const { return first_member(record_, kRejectedNames); }

  // LLaMA-Factory keeps earlier exchanges as pairs, and scores their replies.
  void add_history() {
    const RecordValue* history = first_member(record_, {"history"});
    if (history == nullptr) return;
    // A column of prose may have this name too.
    const RecordValue& pairs = values_.unpacked(*history);
    if (!pairs.is_list() && !pairs.is_blank()) return;
    take(history);
    if (pairs.is_message_list()) return values_.add_messages(pairs, history->key, turns_);
    for (const RecordValue& pair : pairs.items) {
      if (!pair.is_list() || pair.items.size() != 2)
        values_.refuse(pair, history->key, "pairs of a request and its reply");
      turns_.push_back(plain_turn(Role::user, values_.text_of(pair.items[0])));
      turns_.push_back(plain_turn(Role::assistant, values_.text_of(pair.items[1])));
    }
  }

  void add_prompt(const std::vector<const RecordValue*>& parts) {
    // Some data sets keep the finished prompt beside the parts that it was made from.
    const RecordValue* whole = named_.prompt.empty() ? filled({"prompt"}) : nullptr;
    const auto is_within = [&](const RecordValue* part) {
      return whole != nullptr && part != nullptr && part != whole && part->is_text() &&
             whole->text.find(without_blanks(part->text)) != std::string::npos;
    };
    const bool is_finished = is_within(filled({"instruction", "question"}));
    if (is_finished)
      remark("finished prompt",
             R"("prompt" already holds the other parts of the prompt, which are not repeated)");

    const size_t before = turns_.size();
    for (const RecordValue* part : parts) {
      // OpenAI's preference form has them one level down.
      if (const RecordValue* inner = first_member(*part, {"messages"})) {
        std::ranges::replace(read_, part, inner);
        part = inner;
      }
      if (const RecordValue* messages = messages_in(*part)) {
        // TRL scores the completion alone, whoever speaks in the prompt.
        const size_t first = turns_.size();
        values_.add_messages(*messages, part->key, turns_);
        unscore(std::span(turns_).subspan(first));
      } else if (is_finished && is_within(part)) {
        continue;
      } else if (turns_.size() == before) {
        turns_.push_back(plain_turn(Role::user, values_.text_of(*part)));
      } else {
        add_paragraph(values_.text_of(*part), turns_.back().content);
      }
    }
  }

  // Merged tables leave some columns empty, and may repeat one in another.
  static void add_paragraph(const std::string& paragraph, std::string& text) {
    if (without_blanks(paragraph).empty() || paragraph == text) return;
    text = without_blanks(text).empty() ? paragraph : text + "\n\n" + paragraph;
  }

  void add_reply(const RecordValue& reply) {
    if (is_chosen(reply)) {
      remark("chosen",
             fmt::format(
                 "\"{}\" is taken as the last reply, and only that is scored. The rejected one is left out",
                 reply.key));
      unscore(turns_);
    }
    const RecordValue* messages = messages_in(reply);
    if (messages == nullptr && turns_.empty() && is_chosen(reply) && rejected() != nullptr)
      return add_continuation(values_.text_of(reply), rejected()->text);
    if (messages == nullptr) return turns_.push_back(plain_turn(Role::assistant, values_.text_of(reply)));
    Conversation own;
    values_.add_messages(*messages, reply.key, own);
    // A reply that brings its prompt along is the whole conversation.
    const bool repeats_prompt = !turns_.empty() && std::ranges::any_of(own, [&](const Turn& turn) {
      return turn.role != Role::assistant && same_message(turn, turns_.back());
    });
    if (repeats_prompt) turns_.clear();
    if (const RecordValue* other =
            is_chosen(reply) && rejected() != nullptr && !own.empty() ? messages_in(*rejected()) : nullptr) {
      Conversation worse;
      values_.add_messages(*other, rejected()->key, worse);
      unscore({own.begin(),
               std::mismatch(own.begin(), own.end() - 1, worse.begin(), worse.end(), same_message).first});
    }
    turns_.insert(turns_.end(), std::make_move_iterator(own.begin()), std::make_move_iterator(own.end()));
  }

  // With two texts and no prompt, the prompt is the words that they start with.
  void add_continuation(const std::string& chosen, const std::string& worse) {
    const auto shared = static_cast<size_t>(std::ranges::mismatch(chosen, worse).in1 - chosen.begin());
    size_t cut = chosen.find_last_of(" \n", shared);
    if (cut == std::string::npos) cut = shared;
    while (cut > 0 && (chosen[cut] & 0xC0) == 0x80) --cut;
    turns_ = {plain_turn(Role::user, chosen.substr(0, cut)), plain_turn(Role::assistant, chosen.substr(cut))};
  }

  void add_system_prompt() {
    const RecordValue* system = first_member(record_, {"system", "system_prompt"});
    if (system == nullptr || turns_.empty() || turns_[0].is_bare || std::ranges::count(read_, system) > 0)
      return;
    const std::string text = values_.text_of(*system);
    if (!text.empty() && turns_[0].role != Role::system)
      turns_.insert(turns_.begin(), plain_turn(Role::system, text));
    if (text.empty() || turns_[0].content == text) take(system);
  }

  // TRL's `label` and LLaMA-Factory's `kto_tag`. A `label` that is a number may be a class, and is not read.
  bool is_labelled_good() {
    for (const std::string_view name : {"kto_tag", "label"}) {
      const RecordValue* label = first_member(record_, {name});
      if (label == nullptr || std::ranges::count(read_, label) > 0) continue;
      if (const std::optional<bool> truth = truth_of(*label, name == "kto_tag"))
        return take(label) != nullptr && *truth;
    }
    return true;
  }

  const RecordValue& record_;
  const RecordOrigin& origin_;
  const ChatFields& named_;
  ReadingLog& log_;
  MessageReading values_;
  std::vector<const RecordValue*> read_;
  Conversation turns_;
};

}  // namespace

Conversation read_conversation(const RecordValue& record, const RecordOrigin& origin, const ChatFields& named,
                               ReadingLog& log) {
  if (!record.is_object() && !record.is_message_list())
    throw BadRecord("{} holds {:.40}, not a conversation", origin.where, record.json());
  return FormReading(record, origin, named, log).read();
}

std::array<Conversation, 2> read_pair(const RecordValue& record, const RecordOrigin& origin,
                                      const ChatFields& named, bool is_chat, ReadingLog& log) {
  if (!record.is_object()) throw BadRecord("{} holds {:.40}, not a pair", origin.where, record.json());
  return FormReading(record, origin, named, log).read_pair(is_chat);
}

bool is_conversation_form(std::span<const std::string> fields) {
  return has_any_name(fields, {kListNames}) ||
         (has_any_name(fields, {kChosenNames}) && std::ranges::count(fields, "rejected") > 0) ||
         (has_any_name(fields, {kRequestParts, kOtherRequestNames, kContextParts}) &&
          has_any_name(fields, {kReplyNames, kChosenNames, kOtherReplyNames}));
}

}  // namespace gptsmith
