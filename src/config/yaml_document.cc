#include "yaml_document.h"

#include <algorithm>
#include <sstream>

#include <boost/algorithm/string/replace.hpp>
#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>

#include "multiproc/base/text.h"
#include "node.h"

namespace multiproc::config {
namespace {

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
