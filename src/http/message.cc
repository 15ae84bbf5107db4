#include "multiproc/http/message.h"

#include "multiproc/base/text.h"

namespace multiproc::http {

Response Response::Line(unsigned status, std::string_view text) {
  Response response = Of(status, "text/plain; charset=utf-8", Buffer::Copy(Printable(text) + '\n'));
  response.headers.emplace_back("X-Content-Type-Options", "nosniff");
  return response;
}

}  // namespace multiproc::http
