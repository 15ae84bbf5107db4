#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>

#include "multiproc/http/security.h"

namespace multiproc::http {

/// Checks basic-auth passwords. bcrypt is slow on purpose, so it runs on one thread of its own, and
/// verdicts are remembered: a scraper that has got in once never waits behind wrong guesses.
class Authenticator {
 public:
  struct Attempt {
    std::string password;
    std::string hash;
    bool known_user = false;
    std::string fingerprint;  ///< Of all that decides the verdict.
  };
  struct Client {
    std::string address;
    unsigned failures = 0;        ///< On its connection.
    std::weak_ptr<void> present;  ///< Expires if the connection is closed.
  };

  /// Nothing if the header is not basic auth.
  static std::optional<Attempt> Parse(std::string_view authorization, const Security& security);

  std::optional<bool> Recall(const Attempt& attempt);
  /// Calls `done` from another thread. Clients that have failed least go first.
  void Verify(Attempt attempt, Client client, std::function<void(bool)> done);
  /// Drops the attempts that wait.
  void Stop();

 private:
  struct Job {
    Attempt attempt;
    Client client;
    std::function<void(bool)> done;
  };

  void Work(const std::stop_token& stop);
  bool Judge(const Job& job);

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::list<Job> jobs_;
  std::set<std::string> accepted_;
  std::set<std::string> rejected_;
  std::map<std::string, unsigned> failures_by_address_;
  std::jthread thread_;
};

}  // namespace multiproc::http
