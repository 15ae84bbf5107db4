#include "multiproc/process/interpreter.h"

#include <fmt/core.h>

#include "multiproc/base/text.h"
#include "proc_files.h"

namespace multiproc::process {
namespace {

std::string_view DirectoryIn(std::string_view environment) {
  const std::vector<std::string_view> settings = Split(environment, '\0');
  for (const std::string_view prefix : {"PROMETHEUS_MULTIPROC_DIR=", "prometheus_multiproc_dir="}) {
    for (const std::string_view setting : settings) {
      if (setting.starts_with(prefix)) return setting.substr(prefix.size());
    }
  }
  return {};
}

}  // namespace

std::optional<Interpreter> FindInterpreter(const Identity& process) {
  const auto maps = ReadMaps(process.pid);
  if (!maps) return std::nullopt;
  Interpreter interpreter{.process = process};
  bool is_python = false;
  for (const std::string_view line : Split(*maps, '\n')) {
    const std::string_view file = line.substr(line.rfind('/') + 1);
    for (const char* name : {"python", "libpython", "pypy", "libpypy"}) is_python = is_python || file.starts_with(name);
    interpreter.has_client = interpreter.has_client || file.starts_with("mmap.cpython");
  }
  const auto owner = is_python ? Stat(ProcPath(process.pid)) : Error{};
  if (!owner) return std::nullopt;
  interpreter.owner = owner->owner;

  const auto environment = ReadFile(ProcPath(process.pid) + "/environ", std::size_t{8} << 20);
  interpreter.environment_erased = !environment || environment->find('=') == std::string::npos;
  const std::string_view path = environment ? DirectoryIn(*environment) : "";
  interpreter.names_directory = !path.empty();
  if (path.empty()) return interpreter;
  const auto directory = Stat(fmt::format("{}/{}/{}", ProcPath(process.pid), path[0] == '/' ? "root" : "cwd", path));
  if (directory) interpreter.directory = OpenDirectoryId(directory->id);
  return interpreter;
}

}  // namespace multiproc::process
