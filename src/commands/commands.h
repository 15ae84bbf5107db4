#pragma once

#include "multiproc/config/command_line.h"
#include "multiproc/report/terminal.h"
#include "multiproc/service/views.h"

namespace multiproc::commands {

config::ExitStatus Fail(config::ExitStatus status, std::string_view message);
/// Reports a failure, and gives the status that goes with it.
config::ExitStatus Conclude(const Status& outcome);
/// `status`, unless standard output cannot be written.
config::ExitStatus Print(std::string_view text, config::ExitStatus status = config::kSuccess);

config::ExitStatus Dump(const config::Invocation& invocation, const config::Config& config);
config::ExitStatus Explain(const config::Invocation& invocation, const config::Config& config);
config::ExitStatus Doctor(const config::Invocation& invocation, const config::Config& config);
config::ExitStatus Compare(const config::Invocation& invocation, const config::Config& config);
config::ExitStatus Discover(const config::Invocation& invocation);
config::ExitStatus Top(const config::Invocation& invocation);
config::ExitStatus ListIncidents(const config::Invocation& invocation, const config::Config& config);
/// Returns only if the server could not be started.
config::ExitStatus RunServer(config::Invocation invocation);
config::ExitStatus Compact(const config::Invocation& invocation, const config::Config& config);

/// Where to look for what daemons have saved. If the user has named none, a daemon of theirs and the packaged units are
/// both likely.
std::vector<std::string> StateDirectories(const config::Config& config);
/// `command` must print nothing until it has all that it needs.
config::ExitStatus RunWithinMemory(
    const config::Config& config, const std::function<config::ExitStatus(service::Service&, service::Views&)>& command);
/// As JSON, or through `render`. The status is 1 unless it is `healthy`.
config::ExitStatus PrintReport(const boost::json::value& report,
                               void (*render)(const boost::json::value&, report::Terminal&), bool json, bool healthy);

}  // namespace multiproc::commands
