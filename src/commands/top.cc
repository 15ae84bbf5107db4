#include <future>
#include <thread>

#include <boost/json/parse.hpp>

#include "commands.h"
#include "multiproc/base/text.h"
#include "multiproc/http/client.h"
#include "multiproc/report/dashboard.h"
#include "screen.h"

namespace multiproc::commands {
namespace {

using namespace std::chrono_literals;
using report::Dashboard;

/// A port, `host:port`, a host, or a URL. The result ends with no slash.
Result<std::string> UrlOfDaemon(std::string_view typed, const http::Address& usual) {
  std::string url(Trim(typed));
  while (url.ends_with('/')) url.pop_back();
  if (!http::IsUrl(url)) {
    if (url.find_first_not_of("0123456789") == std::string::npos && !url.empty()) url.insert(0, ":");
    if (url.find(':') == std::string::npos || url.ends_with(']')) url += ':' + std::to_string(usual.port);
    url = "http://" + (url.starts_with(':') ? usual.host : "") + url;
  }
  if (http::NamesServer(url) && url.find_first_of("?#") == std::string::npos) return url;
  return Error{Quoted(http::WithoutCredentials(url)) + " is not an exporter's address; write host:port or a URL"};
}

/// It gives only reports that can be rendered.
Result<Dashboard> FetchDashboard(const std::string& url, Clock::duration patience) {
  const Clock::time_point deadline = Clock::now() + patience;
  const Error foreign{"what answers there is not an exporter of this version"};
  try {
    Dashboard fetched;
    for (const auto& [route, report] :
         {std::pair("status", &fetched.status), {"history", &fetched.history}, {"incidents", &fetched.incidents}}) {
      const Result<std::string> text = http::Scrape(url + "/api/" + route, deadline, 64 << 20);
      if (!text) return Error{"cannot read the exporter: " + text.error().message};
      *report = boost::json::parse(*text);
    }
    report::Viewport viewport;
    report::Terminal trial(false);
    RenderDashboard(fetched, viewport, trial);
    if (fetched.status.is_null()) return foreign;
    return fetched;
  } catch (const std::exception&) {
    return foreign;
  }
}

void Scroll(Screen::Press press, report::Viewport& viewport) {
  using enum Screen::Press;
  std::size_t& first = viewport.first_rank;
  const std::size_t step = press == kUp || press == kDown ? 1 : viewport.ranks_shown;
  if (press == kUp || press == kPageUp) first -= std::min(first, step);
  if (press == kDown || press == kPageDown) first += step;
  if (press == kHome || press == kEnd) first = press == kHome ? 0 : SIZE_MAX;
}

/// Keys are heard while an answer is awaited.
config::ExitStatus Watch(const std::string& url, Dashboard shown, report::Viewport viewport) {
  constexpr auto kInterval = 2s;
  constexpr auto kPatience = 2500ms;
  auto screen = Screen::Take();
  if (!screen) return Fail(config::kFailure, screen.error().message);
  std::future<Result<Dashboard>> answer;
  Clock::time_point asked = Clock::now() - kInterval;
  for (Screen::Press press = Screen::Press::kOther; press != Screen::Press::kQuit; press = Screen::Await(100ms)) {
    const std::string trouble = shown.trouble;
    const bool has_come = answer.valid() && answer.wait_for(0s) == std::future_status::ready;
    if (has_come) {
      Result<Dashboard> fetched = answer.get();
      if (fetched) fetched->address = shown.address;
      if (fetched) shown = std::move(*fetched);
      if (!fetched) shown.trouble = report::Capitalised(fetched.error().message);
    } else if (answer.valid() && Clock::now() - asked > kPatience) {
      shown.trouble = "The exporter does not answer";
    } else if (!answer.valid() && Clock::now() - asked >= kInterval) {
      asked = Clock::now();
      std::packaged_task task([url] { return FetchDashboard(url, 30s); });
      answer = task.get_future();
      std::thread(std::move(task)).detach();
    }
    if (!has_come && shown.trouble == trouble && press == Screen::Press::kNothing) continue;
    Scroll(press, viewport);
    std::tie(viewport.width, viewport.height) = std::pair(Screen::width(), Screen::height());
    report::Terminal terminal(false);
    RenderDashboard(shown, viewport, terminal);
    (*screen)->Show(terminal.lines());
  }
  screen->reset();
  // A request may be under way, on a thread that must not see the program taken apart.
  std::_Exit(config::kSuccess);
}

}  // namespace

config::ExitStatus Top(const config::Invocation& invocation) {
  const Result<std::string> url = UrlOfDaemon(invocation.source, config::Config().listen.front());
  if (!url) return Fail(config::kBadUsage, url.error().message);
  const std::string address = http::WithoutCredentials(*url);
  report::Viewport viewport{.is_ascii = !report::SpeaksUtf8()};
  if (!invocation.once && ::isatty(STDIN_FILENO) == 1 && ::isatty(STDOUT_FILENO) == 1)
    return Watch(*url, {.address = address}, viewport);
  Result<Dashboard> dashboard = FetchDashboard(*url, invocation.timeout);
  if (!dashboard) return Fail(config::kFailure, address + ": " + dashboard.error().message);
  dashboard->address = address;
  report::Terminal terminal(report::WantsColour(STDOUT_FILENO));
  RenderDashboard(*dashboard, viewport, terminal);
  return Print(terminal.text());
}

}  // namespace multiproc::commands
