#include "screen.h"

#include <poll.h>

#include <cstdlib>

#define NCURSES_NOMACROS
#include <curses.h>

#include "multiproc/base/text.h"

namespace multiproc::commands {
namespace {

/// Without colour, what is bad is shown in reverse.
attr_t LookOf(report::Style style, bool has_colour) {
  using enum report::Style;
  if (style == kBold) return A_BOLD;
  if (style == kDim) return A_DIM;
  if (style == kPlain) return A_NORMAL;
  if (has_colour) return COLOR_PAIR(static_cast<int>(style)) | (style == kBad ? A_BOLD : A_NORMAL);
  return style == kBad ? A_REVERSE : (style == kWarning ? A_BOLD : A_NORMAL);
}

}  // namespace

Result<std::unique_ptr<Screen>> Screen::Take() {
  const char* kind = std::getenv("TERM");
  const Error unfit{"cannot draw on a terminal of the kind " + Quoted(kind != nullptr ? kind : "") +
                    "; set TERM, or use --once"};
  if (::newterm(nullptr, stdout, stdin) == nullptr) return unfit;
  const bool has_colour = report::WantsColour(STDOUT_FILENO) && ::has_colors();
  std::unique_ptr<Screen> screen(new Screen(has_colour));
  if (::tigetstr("cup") == nullptr) return unfit;
  ::cbreak();
  ::noecho();
  ::curs_set(0);
  ::keypad(stdscr, true);
  if (!has_colour) return screen;
  ::start_color();
  ::use_default_colors();
  ::init_pair(static_cast<short>(report::Style::kGood), COLOR_GREEN, -1);
  ::init_pair(static_cast<short>(report::Style::kWarning), COLOR_YELLOW, -1);
  ::init_pair(static_cast<short>(report::Style::kBad), COLOR_RED, -1);
  return screen;
}

Screen::~Screen() { ::endwin(); }

std::size_t Screen::width() { return static_cast<std::size_t>(COLS); }

std::size_t Screen::height() { return static_cast<std::size_t>(LINES); }

void Screen::Show(const std::vector<report::Spans>& lines) const {
  ::werase(stdscr);
  for (std::size_t row = 0; row < std::min(lines.size(), height()); ++row) {
    ::wmove(stdscr, static_cast<int>(row), 0);
    ::wclrtobot(stdscr);
    for (const report::Span& span : report::Clipped(lines[row], width())) {
      ::wattrset(stdscr, static_cast<int>(LookOf(span.style, has_colour_)));
      ::waddstr(stdscr, span.text.c_str());
    }
  }
  ::wrefresh(stdscr);
}

Screen::Press Screen::Await(std::chrono::milliseconds patience) {
  ::wtimeout(stdscr, static_cast<int>(patience.count()));
  switch (::wgetch(stdscr)) {
    case ERR: {
      pollfd input{.fd = STDIN_FILENO};
      return ::poll(&input, 1, 0) > 0 ? Press::kQuit : Press::kNothing;
    }
    case 'q':
    case 'Q':
      return Press::kQuit;
    case KEY_UP:
    case 'k':
      return Press::kUp;
    case KEY_DOWN:
    case 'j':
      return Press::kDown;
    case KEY_PPAGE:
      return Press::kPageUp;
    case KEY_NPAGE:
    case ' ':
      return Press::kPageDown;
    case KEY_HOME:
      return Press::kHome;
    case KEY_END:
      return Press::kEnd;
    default:
      return Press::kOther;
  }
}

}  // namespace multiproc::commands
