#include "multiproc/report/terminal.h"

#include <langinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cstdlib>
#include <numeric>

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

std::size_t Align(std::vector<Spans>& rows, std::size_t gap, std::size_t numbers) {
  std::vector<std::size_t> widths;
  for (const Spans& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i].text));
  }
  for (Spans& row : rows) {
    Spans padded;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::size_t spare = widths[i] - Width(row[i].text);
      const std::size_t before = i >= numbers ? spare : 0;
      padded.insert(padded.end(), {std::string(before, ' '), row[i], std::string(spare - before + gap, ' ')});
    }
    row = std::move(padded);
  }
  return std::accumulate(widths.begin(), widths.end(), gap * widths.size());
}

std::vector<std::string> Wrap(std::string_view text, std::size_t width) {
  std::vector<std::string> lines;
  for (const std::string_view word : Split(Trim(text), ' ')) {
    if (lines.empty() || Width(lines.back()) + Width(word) >= width) {
      lines.emplace_back(word);
    } else {
      lines.back().append(" ").append(word);
    }
  }
  return lines;
}

Spans Clipped(const Spans& line, std::size_t width) {
  Spans clipped;
  for (const Span& span : line) {
    std::string& kept = clipped.emplace_back("", span.style).text;
    for (std::string_view rest = span.text; !rest.empty();) {
      std::string character;
      AppendUtf8(character, TakeCodePoint(rest));
      if (Width(character) > width) return clipped;
      width -= Width(character);
      kept += character;
    }
  }
  return clipped;
}

void Terminal::Line(const Spans& spans, std::size_t indent) {
  Spans& line = lines_.emplace_back(Spans{std::string(indent, ' ')});
  for (const Span& span : spans) line.emplace_back(span).style = dims_ ? Style::kDim : span.style;
}

void Terminal::Table(std::vector<Spans> rows, std::size_t indent) {
  Align(rows, 2);
  for (const Spans& row : rows) Line(row, indent);
}

void Terminal::Paragraph(const Span& heading, std::string_view text, std::size_t indent) {
  constexpr std::size_t kHeadingWidth = 8;
  constexpr std::size_t kTextWidth = 88;
  const std::vector<std::string> lines = Wrap(text, kTextWidth);
  Line({heading, std::string(kHeadingWidth - std::min(Width(heading.text), kHeadingWidth), ' '), lines.front()},
       indent);
  for (std::size_t i = 1; i < lines.size(); ++i) Line({lines[i]}, indent + kHeadingWidth);
}

std::string Terminal::text() const {
  constexpr std::array kCodes = {"", "1", "2", "32", "33", "1;31"};
  std::string text;
  for (const Spans& line : lines_) {
    for (const Span& span : line) {
      const bool styled = colour_ && span.style != Style::kPlain && !span.text.empty();
      text += styled ? fmt::format("\x1b[{}m{}\x1b[0m", kCodes.at(static_cast<std::size_t>(span.style)), span.text)
                     : span.text;
    }
    while (text.ends_with(' ')) text.pop_back();
    text += '\n';
  }
  return text;
}

bool SpeaksUtf8() {
  return std::setlocale(LC_CTYPE, "") != nullptr && std::string_view(::nl_langinfo(CODESET)) == "UTF-8";
}

bool WantsColour(int fd) {
  const char* no_colour = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return ::isatty(fd) == 1 && (no_colour == nullptr || *no_colour == '\0') &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace multiproc::report
