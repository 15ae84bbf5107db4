#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <sstream>

#include <boost/algorithm/string/replace.hpp>
#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>

#include "multiproc/base/file.h"
#include "multiproc/base/text.h"
#include "readers.h"

namespace multiproc::config {
namespace {

constexpr std::string_view kNotUtf8 = "this is not UTF-8; save the file as UTF-8";

std::string Suggest(std::string_view wrong, const Words& words) {
  const std::string_view nearest =
      std::ranges::min(words, {}, [&](std::string_view text) { return EditDistance(wrong, text); });
  return fmt::format("did you mean \"{}\"? (one of: {})", nearest, fmt::join(words, ", "));
}

/// "1.5", "MiB".
std::pair<std::optional<double>, std::string> TakeQuantity(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  text = Trim(text.substr(digits.size()));
  const std::string_view unit = text.substr(0, text.find_first_of("0123456789 "));
  text = Trim(text.substr(unit.size()));
  return {ParseNumber<double>(digits), std::string(unit)};
}

/// Notes where a document's content starts.
struct ContentFinder final : YAML::EventHandler {
  using Mark = YAML::Mark;
  using Anchor = YAML::anchor_t;
  using Style = YAML::EmitterStyle::value;

  void OnScalar(const Mark& mark, const std::string&, Anchor, const std::string&) override { Note(mark); }
  void OnSequenceStart(const Mark& mark, const std::string&, Anchor, Style) override { Note(mark); }
  void OnMapStart(const Mark& mark, const std::string&, Anchor, Style) override { Note(mark); }
  void OnDocumentStart(const Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const Mark&, Anchor) override {}
  void OnAlias(const Mark&, Anchor) override {}
  void OnSequenceEnd() override {}
  void OnMapEnd() override {}

  void Note(const Mark& mark) { line = line.value_or(mark.line + 1); }

  std::optional<int> line;
};

/// Not by `YAML::LoadAll`, which makes empty documents without end from a stray comma.
std::optional<int> FindSecondDocument(const std::string& text) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  ContentFinder first;
  ContentFinder later;
  parser.HandleNextDocument(first);
  for (std::size_t most = text.size(); most > 0 && !later.line && parser.HandleNextDocument(later);) --most;
  return later.line;
}

}  // namespace

struct Node::Document {
  std::string file;
  std::string text;
  /// Aliases let a small file stand for a huge one, so reading has a budget.
  std::size_t bytes_left = std::size_t{32} << 20;
};

Node::Node(std::shared_ptr<Document> document, const YAML::Node& node, std::string key, int line)
    : document_(std::move(document)), node_(std::make_shared<YAML::Node>(node)), key_(std::move(key)), line_(line) {
  const std::size_t cost = 64 + key_.size() + (node.IsScalar() ? node.Scalar().size() : 0);
  if (cost > document_->bytes_left) Refuse("aliases make the file too large");
  document_->bytes_left -= cost;
}

Node Node::Parse(const std::string& text, const std::string& file) {
  return {std::make_shared<Document>(Document{file, text}), LoadDocument(text, file), "", 1};
}

Node Node::Read(const std::string& file) {
  const auto text = ReadFile(file);
  if (!text) throw Refusal("cannot read " + text.error().message);
  return Parse(*text, file);
}

Node::operator bool() const { return !node_->IsNull(); }

bool Node::is_blank() const { return !*this || (node_->IsScalar() && node_->Scalar().empty()); }

bool Node::is_map() const { return node_->IsMap(); }

bool Node::is_list() const { return node_->IsSequence(); }

std::string Node::Origin() const { return fmt::format("{}:{}", document_->file, line_); }

std::string Node::Folder() const { return std::filesystem::path(AbsolutePath(document_->file)).parent_path(); }

void Node::Refuse(std::string_view why) const {
  throw Refusal(WithFalseSpace(fmt::format("{}: {}{}", Origin(), key_.empty() ? "" : key_ + ": ", why), document_->text,
                               document_->file));
}

std::vector<std::pair<std::string, Node>> Node::Pairs() const {
  if (*this && !is_map()) Refuse("expected keys with values, as in \"key: value\"");
  std::vector<std::pair<std::string, Node>> pairs;
  std::set<std::string> seen;
  for (const auto& pair : *node_) {
    const std::string& key = pair.first.Scalar();
    const Node child(document_, pair.second, key_.empty() ? key : key_ + '.' + key, pair.first.Mark().line + 1);
    if (!pair.first.IsScalar()) child.Refuse("a key must be plain text; a value that starts with { needs quotes");
    if (ValidUtf8(key) != key) child.Refuse(kNotUtf8);
    if (!seen.insert(key).second) child.Refuse("this key is repeated");
    pairs.emplace_back(key, child);
  }
  return pairs;
}

void Node::ReadKeys(const std::vector<KnownKey>& known) const {
  Words names;
  std::ranges::transform(known, std::back_inserter(names), &KnownKey::name);
  for (const auto& [key, child] : Pairs()) {
    if (std::ranges::count(names, key) == 0) child.Refuse("unknown key; " + Suggest(key, names));
  }
  for (const KnownKey& key : known) {
    if (const Node value = (*this)[key.name]; value || key.need == KnownKey::kAlways) key.read(value);
  }
}

Node Node::operator[](std::string_view key) const {
  for (const auto& [name, child] : Pairs()) {
    if (name == key) return child;
  }
  return {document_, YAML::Node(), fmt::format("{}{}{}", key_, key_.empty() ? "" : ".", key), line_};
}

std::vector<Node> Node::Items() const {
  if (!is_list()) return *this ? std::vector{*this} : std::vector<Node>();
  std::vector<Node> items;
  for (const YAML::Node& item : *node_) {
    items.push_back(
        {document_, item, fmt::format("{}[{}]", key_, items.size()), item.IsNull() ? line_ : item.Mark().line + 1});
  }
  return items;
}

std::string Node::Text() const {
  if (!*this) Refuse("a value is needed");
  if (!node_->IsScalar()) Refuse("expected a single value; one that starts with { or [ needs quotes");
  if (node_->Tag().size() > 1 && !node_->Tag().starts_with("tag:yaml.org"))
    Refuse("a value that starts with ! needs quotes");
  if (node_->Scalar().empty()) Refuse("a value is needed");
  if (node_->Scalar().find('\0') != std::string::npos) Refuse("a value cannot hold a NUL");
  if (node_->Scalar().starts_with("“") || node_->Scalar().starts_with("‘"))
    Refuse("curly quotes; YAML needs straight ones");
  const bool is_quoted = node_->Tag() == "!";
  if (!is_quoted &&
      (node_->Scalar().find("\u00A0#") != std::string::npos || node_->Scalar().find("\u3000#") != std::string::npos))
    Refuse("a no-break or wide space before #; a comment needs a plain space");
  if (ValidUtf8(node_->Scalar()) != node_->Scalar()) Refuse(kNotUtf8);
  return node_->Scalar();
}

std::vector<std::string> Node::Texts() const {
  std::vector<std::string> texts;
  for (const Node& item : Items()) texts.push_back(item.Text());
  return texts;
}

std::string Node::PathText() const {
  if (Text().starts_with("~/") || Text().starts_with('$'))
    Refuse("~ and variables are not expanded; write the path in full");
  return Text();
}

std::string Node::Path() const { return AbsolutePath(PathText(), Folder()); }

bool Node::Flag() const {
  const std::string text = Lowercase(Text());
  if (text == "true" || text == "yes" || text == "on") return true;
  if (text == "false" || text == "no" || text == "off") return false;
  Refuse(Quoted(Text()) + " is neither true nor false");
}

std::uint64_t Node::Number(std::uint64_t least, std::uint64_t most) const {
  std::string text(Trim(Text()));
  std::erase(text, '_');
  if (text.size() > 1 && text.starts_with('0') && ParseNumber<std::uint64_t>(text))
    Refuse(text + " could be octal or decimal; leave out the leading zero");
  const auto number = ParseNumber<std::uint64_t>(text);
  if (!number || *number < least || *number > most)
    Refuse(fmt::format("{} is not a whole number from {} to {}", Quoted(Text()), least, most));
  return *number;
}

std::uint64_t Node::Bytes(std::uint64_t least, std::uint64_t most) const {
  static const std::map<std::string, double> units = {{"b", 1}, {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}};
  const std::string text = Lowercase(Trim(Text()));
  if (text.find_first_not_of("0123456789_") == std::string::npos) return Number(least, most);
  std::string_view rest = text;
  const auto [amount, unit] = TakeQuantity(rest);
  if (!amount || !rest.empty() || !units.contains(unit)) {
    Refuse(Quoted(Text()) + " is not a clear size; write bytes, or use KiB, MiB or GiB");
  }
  const double bytes = *amount * units.at(unit);
  if (bytes < static_cast<double>(least) || bytes > static_cast<double>(most)) {
    Refuse(fmt::format("{} is not from {} to {}", Quoted(Text()), HumanBytes(least), HumanBytes(most)));
  }
  return static_cast<std::uint64_t>(bytes);
}

std::chrono::milliseconds Node::Duration() const {
  static const std::map<std::string, double> units = {
      {"ms", 1}, {"s", 1e3}, {"m", 60e3}, {"h", 3600e3}, {"d", 86400e3}};
  const std::string text = Text();
  double milliseconds = 0;
  for (std::string_view rest = Trim(text); !rest.empty();) {
    const auto [amount, unit] = TakeQuantity(rest);
    if (!amount || !units.contains(unit))
      Refuse(Quoted(text) + " is not a clear duration; give a unit, as in 500ms, 30s, 5m or 1h");
    milliseconds += *amount * units.at(unit);
  }
  if (milliseconds < 1 || milliseconds > 365 * units.at("d")) Refuse(Quoted(text) + " is not from 1ms to 365d");
  return std::chrono::milliseconds(static_cast<std::int64_t>(milliseconds));
}

std::size_t Node::OneOf(const Words& words) const {
  const auto found = std::ranges::find(words, Lowercase(Text()), Lowercase);
  if (found == words.end()) Refuse(fmt::format("{} is not valid; {}", Quoted(Text()), Suggest(Text(), words)));
  return static_cast<std::size_t>(found - words.begin());
}

YAML::Node LoadDocument(std::string text, const std::string& file) {
  // YAML lets a lone CR end a line, and yaml-cpp does not: a file that starts with a comment would read as empty.
  if (text.find('\0') == std::string::npos) {
    boost::replace_all(text, "\r\n", "\n");
    std::ranges::replace(text, '\r', '\n');
  }
  try {
    if (const auto line = FindSecondDocument(text))
      throw Refusal(fmt::format("{}:{}: a second document; a file may hold only one", file, *line));
    return YAML::Load(text);
  } catch (const YAML::Exception& error) {
    throw Refusal(
        WithFalseSpace(fmt::format("{}:{}: not valid YAML ({}); a value that starts with {{, [, * or & needs quotes",
                                   file, std::max(error.mark.line, 0) + 1, error.msg),
                       text, file));
  }
}

std::string WithFalseSpace(const std::string& error, const std::string& text, const std::string& file) {
  int number = 0;
  for (const std::string_view line : Split(text, '\n')) {
    ++number;
    const std::string_view content = Trim(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
    if (content.empty() || content.starts_with('#')) continue;
    const auto at = [&](std::string_view why) { return fmt::format("{}:{}: {}. {}", file, number, why, error); };
    if (std::string_view(line.begin(), content.begin()).find('\t') != std::string_view::npos)
      return at("a tab in the indentation; YAML needs spaces");
    if (content.starts_with("\u00A0") || content.starts_with("\u3000"))
      return at("a no-break or wide space in the indentation; YAML needs plain spaces");
    if (content.find(":\u00A0") != std::string_view::npos || content.find(":\u3000") != std::string_view::npos)
      return at("a no-break or wide space after a colon; YAML needs a plain space");
  }
  return error;
}

}  // namespace multiproc::config
