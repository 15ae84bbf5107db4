#include "inquiry.h"

#include <algorithm>
#include <cerrno>
#include <ranges>

#include <boost/asio/post.hpp>
#include <fmt/core.h>

namespace multiproc::daemon {
namespace {

using namespace std::chrono_literals;
using health::Testimony;
using Ending = Testimony::TestRequest::Ending;
using Word = Testimony::Word;

bool IsSilence(const http::CallResult& result) {
  return result.status == 0 && result.connected && result.failure.cause == Cause::kTimedOut;
}

bool IsSuccess(const http::CallResult& result) { return result.status / 100 == 2; }

/// It has nothing that the server wrote.
std::string Describe(std::string_view request, const http::CallResult& result) {
  if (IsSilence(result)) return fmt::format("{} gets no answer", request);
  if (result.status == 0) return fmt::format("{} fails: {}", request, result.failure.message);
  return fmt::format("{} gives {}", request, result.status);
}

bool Shows(const std::vector<health::Sign>& signs, const std::string& path, const http::CallResult& result) {
  std::string body = result.body;
  std::erase(body, ' ');
  return result.status != 0 && std::ranges::any_of(signs, [&](const health::Sign& sign) {
           return sign.path == path &&
                  (sign.statuses.empty() || std::ranges::count(sign.statuses, result.status) > 0) &&
                  body.find(sign.text) != std::string::npos;
         });
}

}  // namespace

void Inquiry::Follow(Witness witness) {
  witness_ = std::move(witness);
  for (auto& [rank, tests] : tests_) {
    const auto wanted = witness_.wants_test.find(rank);
    if (wanted == witness_.wants_test.end() || !wanted->second) tests.in_a_row = 0;
  }
  const bool has_test =
      std::ranges::any_of(witness_.wants_test | std::views::keys, [this](RankId rank) { return IsDue(rank); });
  const Clock::duration pace = std::min<Clock::duration>(witness_.is_starting ? 800ms : 4s, stall_after() / 10);
  Testify();
  if (is_asking_ || Clock::now() < said_.asked + (has_test ? pace / 4 : pace)) return;

  Round round{.may_test = has_test};
  for (const auto* signs : {&profile().paused, &profile().failing}) {
    for (const health::Sign& sign : *signs) {
      if (sign.path != profile().ready_path && std::ranges::count(round.paths, sign.path) == 0)
        round.paths.insert(round.paths.begin(), sign.path);
    }
  }
  round.paths.push_back(profile().ready_path);
  is_asking_ = true;
  AskNext(std::move(round));
}

bool Inquiry::IsDue(RankId rank) const {
  constexpr int kMostDoublings = 6;
  if (!witness_.wants_test.at(rank)) return false;
  if (!tests_.contains(rank)) return true;
  const RankTests& tests = tests_.at(rank);
  const Clock::duration pause = (stall_after() / 8) * (1 << std::clamp(tests.in_a_row - 1, 0, kMostDoublings));
  return !tests.under_way_since && Clock::now() >= tests.ended + pause;
}

void Inquiry::Send(const std::string& path, http::Call call, std::function<void(const http::CallResult&)> done) {
  const health::ServerSettings& settings = witness_.config->server;
  const Result<std::string> key = health::ReadApiKey(settings);
  if (!key || (witness_.port && !witness_.port->IsHeld())) {
    const Error failure = key ? Error{"the server has given up its port"} : key.error();
    boost::asio::post(io_, [failure, done = std::move(done)] { done({.failure = failure}); });
    return;
  }
  if (!key->empty()) call.headers.emplace_back("Authorization", "Bearer " + *key);
  call.url = witness_.url + path;
  call.ca_file = settings.ca_file;
  call.limit = 64 << 10;
  const char* kind = call.json ? "test" : "status";
  http::Send(io_, std::move(call), [this, kind, done = std::move(done)](const http::CallResult& result) {
    const char* without_status = IsSilence(result) ? "unanswered" : "failed";
    means_.telemetry.RecordServerRequest(
        kind, result.status != 0 ? fmt::format("{}xx", std::min(result.status / 100, 5U)) : without_status);
    done(result);
  });
}

void Inquiry::AskNext(Round round) {
  while (!round.may_test && round.word == Word::kReady && !round.paths.empty() &&
         refused_paths_.contains(round.paths.back()))
    round.paths.pop_back();
  if (round.paths.empty() || witness_.wants_test.empty()) {
    EndRound(round);
    return;
  }
  const std::string path = round.paths.back();
  round.paths.pop_back();
  Send(path, {.deadline = Clock::now() + std::clamp<Clock::duration>(stall_after() / 8, 2s, 1min)},
       [self = shared_from_this(), path, round = std::move(round)](const http::CallResult& result) mutable {
         self->Weigh(path, result, round);
         self->AskNext(std::move(round));
       });
}

void Inquiry::Weigh(const std::string& path, const http::CallResult& result, Round& round) {
  const std::string seen = Describe("GET " + path, result);
  const auto conclude = [&](Word word, std::string detail) {
    round.word = word;
    round.detail = std::move(detail);
    round.paths.clear();
  };
  const bool is_unauthorized = result.status == 401 || result.status == 403;
  if (Shows(profile().paused, path, result)) {
    conclude(Word::kPaused, fmt::format("the server says so at {}", path));
  } else if (Shows(profile().failing, path, result)) {
    std::tie(round.word, round.detail) = std::pair(Word::kFailing, seen);
  } else if (path != profile().ready_path) {
    if (result.status / 100 == 4) refused_paths_.insert(path);
    if (IsSuccess(result)) refused_paths_.erase(path);
    round.is_locked_out = round.is_locked_out || is_unauthorized;
    if (IsSilence(result) && round.word == Word::kReady) conclude(Word::kMute, seen);
    // A server that lacks the route cannot be paused in that way.
    if (!IsSuccess(result) && result.status != 404 && round.bars_tests.empty()) round.bars_tests = seen;
  } else if (IsSilence(result)) {
    conclude(Word::kSilent, seen);
  } else if (!IsSuccess(result) && !is_unauthorized) {
    conclude(result.failure.error_number == ECONNREFUSED ? Word::kClosed : Word::kUnasked, seen);
    refused_paths_.clear();
  }
}

void Inquiry::EndRound(const Round& round) {
  is_asking_ = false;
  said_.asked = round.began;
  // A server that wakes up may be too busy to answer.
  const bool may_be_waking = said_.word == Word::kPaused && round.word > Word::kPaused;
  // One that is paused may fail as one that hangs does.
  const bool is_ambiguous = round.word == Word::kFailing && round.is_locked_out;
  const Word word = is_ambiguous ? Word::kUnasked : round.word;
  const std::string& detail = is_ambiguous ? round.bars_tests : round.detail;
  if (!may_be_waking && (said_.word != word || said_.detail != detail)) {
    said_ = {word, detail, round.began, round.began};
    means_.on_news();
  }
  for (const RankId rank : witness_.wants_test | std::views::keys) {
    if (said_.word != Word::kReady || !round.may_test || !IsDue(rank)) continue;
    if (round.bars_tests.empty() && !profile().test_path.empty()) {
      Test(rank);
    } else {
      EndTest(rank, {Ending::kRefused, Clock::now(),
                     round.bars_tests.empty() ? "the profile has no test request" : round.bars_tests});
    }
  }
  Testify();
}

void Inquiry::Test(RankId rank) {
  // A rank with a directory and an address of its own is all that its server has.
  const bool is_aimed = rank && witness_.has_label_ranks;
  const Clock::time_point began = Clock::now();
  http::Call call{.json = health::WithRank(profile().test_body, is_aimed ? std::to_string(*rank) : "null"),
                  .deadline = began + std::max<Clock::duration>(stall_after() / 2, 2s)};
  if (is_aimed && !profile().rank_header.empty())
    call.headers.emplace_back(profile().rank_header, std::to_string(*rank));
  tests_[rank].under_way_since = began;
  Send(profile().test_path, std::move(call),
       [self = shared_from_this(), rank, began,
        request = "POST " + profile().test_path](const http::CallResult& result) {
         const Ending otherwise = IsSilence(result) ? Ending::kUnanswered : Ending::kRefused;
         self->EndTest(rank, {IsSuccess(result) ? Ending::kAnswered : otherwise, began, Describe(request, result)});
         self->Testify();
       });
}

void Inquiry::EndTest(RankId rank, Testimony::TestRequest test) {
  RankTests& tests = tests_[rank];
  tests.last = std::move(test);
  tests.under_way_since.reset();
  tests.ended = Clock::now();
  ++tests.in_a_row;
  means_.on_news();
}

void Inquiry::Testify() const {
  for (const RankId rank : witness_.wants_test | std::views::keys) {
    Testimony testimony = said_;
    if (const auto tests = tests_.find(rank); tests != tests_.end())
      std::tie(testimony.test, testimony.testing_since) = std::tie(tests->second.last, tests->second.under_way_since);
    for (const auto& [other, tests] : tests_) {
      if (other != rank)
        testimony.last_testing = std::max<std::optional<Clock::time_point>>(
            testimony.last_testing, tests.under_way_since ? Clock::now() : tests.ended);
    }
    means_.monitor.Hear(rank, std::move(testimony));
  }
}

}  // namespace multiproc::daemon
