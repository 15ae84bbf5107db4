#include "multiproc/report/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include <fmt/format.h>

#include "multiproc/base/text.h"

namespace multiproc::report {
namespace {

/// fmt knows which characters are wide, but tells only through its padding.
std::size_t Width(std::string_view text) {
  const std::size_t field = 2 * text.size();
  return field - (fmt::formatted_size("{:<{}}", text, field) - text.size());
}

}  // namespace

Span::Span(std::string_view content, Style look) : text(Printable(content)), style(look) {}

void Terminal::Append(const Span& span) {
  constexpr std::array kCodes = {"", "1", "2", "32", "33", "1;31"};
  const bool styled = colour_ && span.style != Style::kPlain && !span.text.empty();
  text_ +=
      styled ? fmt::format("\x1b[{}m{}\x1b[0m", kCodes[static_cast<std::size_t>(span.style)], span.text) : span.text;
}

void Terminal::Line(const Spans& spans, std::size_t indent) {
  text_.append(indent, ' ');
  for (const Span& span : spans) Append(span);
  while (text_.ends_with(' ')) text_.pop_back();
  text_ += '\n';
}

void Terminal::Table(const std::vector<Spans>& rows, std::size_t indent) {
  std::vector<std::size_t> widths;
  for (const Spans& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i].text));
  }
  for (const Spans& row : rows) {
    Spans padded;
    for (std::size_t i = 0; i < row.size(); ++i)
      padded.insert(padded.end(), {row[i], std::string(widths[i] - Width(row[i].text) + 2, ' ')});
    Line(padded, indent);
  }
}

void Terminal::Paragraph(const Span& heading, std::string_view text, std::size_t indent) {
  constexpr std::size_t kHeadingWidth = 8;
  constexpr std::size_t kTextWidth = 88;
  std::vector<std::string> lines(1);
  for (const std::string_view word : Split(text, ' ')) {
    if (!lines.back().empty() && Width(lines.back()) + Width(word) > kTextWidth) lines.emplace_back();
    lines.back().append(word).append(" ");
  }
  Line({heading, std::string(kHeadingWidth - std::min(Width(heading.text), kHeadingWidth), ' '), lines.front()},
       indent);
  for (std::size_t i = 1; i < lines.size(); ++i) Line({lines[i]}, indent + kHeadingWidth);
}

bool WantsColour(int fd) {
  const char* no_colour = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return ::isatty(fd) == 1 && (no_colour == nullptr || *no_colour == '\0') &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace multiproc::report
