#pragma once

#include "multiproc/http/message.h"
#include "multiproc/service/service.h"

/// Each response is one line, which starts with the health.
namespace multiproc::endpoints {

/// That of the rank that is worst off. A rank that `layout.ranks` leaves out takes no part.
http::Response ServiceHealth(const service::Reading& reading);
http::Response RankHealth(const service::Reading& reading, RankId rank);
/// For when the exporter itself has failed, which is no reason to restart the server.
http::Response UnknownHealth(const Error& failure);

}  // namespace multiproc::endpoints
