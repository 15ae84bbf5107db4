#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "multiproc/daemon/asker.h"
#include "multiproc/http/client.h"

namespace multiproc::daemon {

/// One server, as a reading found it.
struct Witness {
  std::shared_ptr<const config::Config> config;
  std::string url;
  std::optional<host::OpenPort> port;
  std::map<RankId, bool> wants_test;  ///< For each of its ranks.
  bool has_label_ranks = false;
  bool is_starting = false;
};

/// The questions to one server, which run on the asker's thread. A round of `GET`s comes before any test request.
class Inquiry : public std::enable_shared_from_this<Inquiry> {
 public:
  Inquiry(boost::asio::io_context& io, const Asker::Means& means) : io_(io), means_(means) {}

  void Follow(Witness witness);
  /// It sends and says nothing more.
  void Drop() { witness_.wants_test.clear(); }

 private:
  struct RankTests {
    health::Testimony::TestRequest last;
    std::optional<Clock::time_point> under_way_since;
    int in_a_row = 0;  ///< For the present doubt.
    Clock::time_point ended;
  };
  struct Round {
    Clock::time_point began = Clock::now();
    std::vector<std::string> paths;  ///< Those still to ask, the last first.
    health::Testimony::Word word = health::Testimony::Word::kReady;
    std::string detail;
    bool is_locked_out = false;  ///< It is refused the question of a pause.
    bool may_test = false;       ///< It asks every route.
    std::string bars_tests;      ///< Why it is not known to be awake.
  };

  const health::ServerProfile& profile() const { return witness_.config->server.profile; }
  Clock::duration stall_after() const { return witness_.config->health.stall_after; }
  bool IsDue(RankId rank) const;
  void Send(const std::string& path, http::Call call, std::function<void(const http::CallResult&)> done);
  void AskNext(Round round);
  void Weigh(const std::string& path, const http::CallResult& result, Round& round);
  void EndRound(const Round& round);
  void Test(RankId rank);
  void EndTest(RankId rank, health::Testimony::TestRequest test);
  void Testify() const;

  boost::asio::io_context& io_;
  const Asker::Means& means_;
  Witness witness_;
  health::Testimony said_{.word = health::Testimony::Word::kAwaited};
  bool is_asking_ = false;
  std::set<std::string> refused_paths_;  ///< They are asked only before a test, or of a server that fails.
  std::map<RankId, RankTests> tests_;
};

}  // namespace multiproc::daemon
