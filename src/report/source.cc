#include "multiproc/report/source.h"

#include <fmt/format.h>

#include "multiproc/base/file.h"
#include "multiproc/base/text.h"
#include "multiproc/http/client.h"

namespace multiproc::report {
namespace {

constexpr std::size_t kMostBytes = std::size_t{128} << 20;
constexpr std::size_t kMostSamples = 1'000'000;

}  // namespace

bool ScrapeSource::is_live() const { return http::IsUrl(location_); }

std::string ScrapeSource::name() const {
  return location_ == "-" ? "standard input" : http::WithoutCredentials(location_);
}

Result<Scrape> ScrapeSource::Read() const {
  const auto deadline = Clock::now() + timeout_;
  const auto text = is_live()          ? http::Scrape(location_, deadline, kMostBytes)
                    : location_ == "-" ? ReadToEnd(STDIN_FILENO, kMostBytes, deadline)
                                       : ReadFileBy(deadline, location_, kMostBytes);
  if (!text) {
    const Cause cause = text.error().cause;
    std::string why = text.error().Reason();
    if (cause == Cause::kTooLarge) why = "it is larger than " + HumanBytes(kMostBytes);
    if (cause == Cause::kTimedOut) why = fmt::format("it had not finished after {} s (--timeout)", timeout_.count());
    if (cause == Cause::kNotFound && location_.find(':') != std::string::npos)
      why += "; a URL starts with http:// or https://";
    return Error{fmt::format("cannot read {}: {}", name(), why)};
  }

  Scrape scrape{.open_metrics = exposition::IsOpenMetrics(*text)};
  const Status parsed = exposition::ParseSamples(*text, [&](exposition::Sample sample) -> Status {
    if (scrape.samples.size() == kMostSamples)
      return Error{fmt::format("it has more than {} series", kMostSamples), Cause::kTooLarge};
    scrape.samples.push_back(std::move(sample));
    return {};
  });
  if (!parsed && parsed.error().cause == Cause::kTooLarge)
    return Error{fmt::format("cannot read {}: {}", name(), parsed.error().message)};
  if (!parsed || scrape.samples.empty())
    return Error{
        fmt::format("{} is not Prometheus metrics: {}", name(), parsed ? "it has no series" : parsed.error().message)};
  return scrape;
}

}  // namespace multiproc::report
