#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "multiproc/report/reports.h"

namespace multiproc::report {

enum class Style : std::uint8_t { kPlain, kBold, kDim, kGood, kWarning, kBad };

struct Span {
  Span(std::string_view content, Style look = Style::kPlain);
  Span(const std::string& content, Style look = Style::kPlain) : Span(std::string_view(content), look) {}
  Span(const char* content, Style look = Style::kPlain) : Span(std::string_view(content), look) {}

  std::string text;  ///< Made printable, so that no name or label can act on the terminal.
  Style style;
};

using Spans = std::vector<Span>;

/// Pads each cell to its column, with `gap` spaces after it, and returns a row's width. The columns from `numbers` on
/// are set to the right.
std::size_t Align(std::vector<Spans>& rows, std::size_t gap, std::size_t numbers = SIZE_MAX);
/// Breaks it at spaces.
std::vector<std::string> Wrap(std::string_view text, std::size_t width);
Spans Clipped(const Spans& line, std::size_t width);

/// Text for a terminal or a pipe.
class Terminal {
 public:
  explicit Terminal(bool colour) : colour_(colour) {}

  void Line(const Spans& spans = {}, std::size_t indent = 0);
  /// Rows with their columns aligned.
  void Table(std::vector<Spans> rows, std::size_t indent = 0);
  /// `text`, wrapped, with `heading` in a column to its left.
  void Paragraph(const Span& heading, std::string_view text, std::size_t indent);
  void DimTheRest() { dims_ = true; }

  const std::vector<Spans>& lines() const { return lines_; }
  std::string text() const;

 private:
  bool colour_;
  bool dims_ = false;
  std::vector<Spans> lines_;
};

/// Takes on the environment's character set, and tells whether that is UTF-8.
bool SpeaksUtf8();
/// Only on a terminal, and not under NO_COLOR.
bool WantsColour(int fd);

/// What `doctor` prints of a `StatusReport`.
void RenderStatus(const json::value& status, Terminal& out);
/// What `explain` prints of an `Explanation`.
void RenderExplanation(const json::value& explanation, Terminal& out);
/// What `compare` prints of a `ComparisonReport`.
void RenderComparison(const json::value& comparison, Terminal& out);
/// What `incidents` prints of its list, and of one that is named.
void RenderIncidents(const json::value& report, Terminal& out);
void RenderEvidence(const json::value& report, Terminal& out);
/// What `discover` prints of its list.
void RenderDiscovery(const json::value& discovery, Terminal& out);

}  // namespace multiproc::report
