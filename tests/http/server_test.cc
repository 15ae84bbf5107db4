#include "multiproc/http/server.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <future>

#include <boost/asio/io_context.hpp>
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "multiproc/base/file.h"
#include "multiproc/http/client.h"
#include "support/password.h"

namespace multiproc::http {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

/// A server on loopback that answers with the request's target, and redirects /moved. It runs while a client waits.
class Serving : public ::testing::Test {
 protected:
  void SetUp() override {
    const int listener = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    socklen_t size = sizeof address_;
    ASSERT_EQ(::bind(listener, address(), size), 0);
    ASSERT_EQ(::getsockname(listener, address(), &size), 0);
    ASSERT_EQ(::listen(listener, 8), 0);
    ASSERT_TRUE(server_.Inherit(listener));
    ASSERT_TRUE(server_.Listen({}, {.bytes_per_request = 256}));
  }

  /// All that the server sends before it closes the connection.
  std::string Exchange(const std::string& request) {
    return WhileServing([&] {
      const UniqueFd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
      if (::connect(socket.get(), address(), sizeof address_) != 0 || !WriteAll(socket.get(), request))
        return Result<std::string>(SystemError("send"));
      ::shutdown(socket.get(), SHUT_WR);
      return ReadToEnd(socket.get(), 4096, Deadline());
    });
  }
  /// The body, or the error.
  std::string Fetch(const std::string& credentials, const std::string& path, std::size_t limit = 100) {
    const std::string url = fmt::format("http://{}127.0.0.1:{}{}", credentials, ntohs(address_.sin_port), path);
    return WhileServing([&] { return Scrape(url, Deadline(), limit); });
  }
  void Secure(Security security) { security_ = std::make_shared<const Security>(std::move(security)); }

 private:
  static Clock::time_point Deadline() { return Clock::now() + std::chrono::seconds(30); }
  static void Answer(const Request& request, const Respond& respond) {
    respond(request.target == "/moved" ? Response{302, {{"Location", "/here"}}, std::make_shared<const Buffer>()}
                                       : Response::Line(200, request.target));
  }

  std::string WhileServing(const std::function<Result<std::string>()>& client) {
    io_.restart();
    auto outcome = std::async(std::launch::async, [&] {
      const Result<std::string> text = client();
      io_.stop();
      return text ? *text : text.error().message;
    });
    io_.run();
    return outcome.get();
  }
  sockaddr* address() { return reinterpret_cast<sockaddr*>(&address_); }

  sockaddr_in address_{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  std::shared_ptr<const Security> security_ = std::make_shared<const Security>();
  boost::asio::io_context io_;
  Server server_{io_, Answer, [this] { return security_; }};
};

TEST_F(Serving, AnswersPipelinedRequestsInOrder) {
  EXPECT_THAT(Exchange("GET /one HTTP/1.1\r\nHost: a\r\n\r\nGET /two HTTP/1.1\r\nHost: a\r\n\r\n"),
              ::testing::AllOf(HasSubstr("\r\n\r\n/one\nHTTP/1.1 200"), EndsWith("\r\n\r\n/two\n")));
}

TEST_F(Serving, AHeadHasTheLengthAndTheConfiguredHeadersButNoBody) {
  Secure({.headers = {{"X-Frame-Options", "deny"}}});
  EXPECT_THAT(Exchange("HEAD /one HTTP/1.1\r\nHost: a\r\n\r\n"),
              ::testing::AllOf(HasSubstr("Content-Length: 5\r\n"), HasSubstr("X-Frame-Options: deny\r\n"),
                               EndsWith("\r\n\r\n")));
}

TEST_F(Serving, RefusesNonsenseAndWhatIsOverTheLimit) {
  EXPECT_THAT(Exchange("nonsense\r\n\r\n"), StartsWith("HTTP/1.1 400"));
  EXPECT_THAT(Exchange("GET / HTTP/1.1\r\nA: " + std::string(300, 'a') + "\r\n\r\n"), StartsWith("HTTP/1.1 431"));
}

TEST_F(Serving, OnlyAKnownUserWithTheRightPasswordGetsIn) {
  Secure({.users = {{"ann", testing::kHashOfSecret}}});
  for (int remembered = 0; remembered < 2; ++remembered) {
    EXPECT_EQ(Fetch("ann:secret@", "/a"), "/a\n");
    for (const char* credentials : {"", "ann:wrong@", "bob:secret@"})
      EXPECT_THAT(Fetch(credentials, "/a"), HasSubstr(" 401")) << credentials;
  }
}

TEST_F(Serving, TheClientSuppliesThePathFollowsRedirectsAndKeepsToItsLimit) {
  EXPECT_EQ(Fetch("", ""), "/metrics\n");
  EXPECT_EQ(Fetch("", "/moved"), "/here\n");
  EXPECT_THAT(Fetch("", "/long", 3), ::testing::Ne("/long\n"));
  EXPECT_EQ(WithoutCredentials("http://ann:secret@host/a"), "http://host/a");
}

}  // namespace
}  // namespace multiproc::http
