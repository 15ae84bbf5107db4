#include "multiproc/process/interpreter.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include <fmt/core.h>

#include "multiproc/base/text.h"
#include "proc_files.h"

namespace multiproc::process {
namespace {

/// From an environment, or from arguments such as gunicorn's `--env`.
std::string DirectoryIn(std::string_view words) {
  const std::vector<std::string_view> settings = Split(words, '\0');
  for (const std::string_view prefix : {"PROMETHEUS_MULTIPROC_DIR=", "prometheus_multiproc_dir="}) {
    for (std::string_view setting : settings) {
      if (setting.starts_with("--env=")) setting.remove_prefix(setting.find('=') + 1);
      if (setting.starts_with(prefix)) return std::string(setting.substr(prefix.size()));
    }
  }
  return {};
}

bool IsPython(std::string_view file) {
  return std::ranges::any_of(std::array{"python", "libpython", "pypy", "libpypy"},
                             [&](const char* name) { return file.starts_with(name); });
}

/// Returns whether the process has Python mapped.
bool ReadLibraries(Interpreter& interpreter) {
  const auto maps = ReadMaps(interpreter.process.pid);
  if (!maps) return false;
  bool is_python = false;
  for (const std::string_view line : Split(*maps, '\n')) {
    const std::string_view file = line.substr(line.rfind('/') + 1);
    is_python = is_python || IsPython(file);
    interpreter.has_client = interpreter.has_client || file.starts_with("mmap.cpython");
  }
  return is_python;
}

}  // namespace

std::optional<Interpreter> FindInterpreter(const Identity& process, bool has_shards) {
  const auto owner = Stat(ProcPath(process.pid));
  const auto environment = ReadFile(ProcPath(process.pid) + "/environ", std::size_t{8} << 20);
  if (!owner || !environment) return std::nullopt;
  const std::string path = DirectoryIn(ReadArguments(process.pid) + '\0' + *environment);
  Interpreter interpreter{.process = process,
                          .owner = owner->owner,
                          .names_directory = !path.empty(),
                          .environment_erased = environment->find('=') == std::string::npos,
                          .has_client = has_shards,
                          .has_shards = has_shards};
  // A large process's mappings are slow to list, so that comes last.
  std::error_code ignored;
  const bool may_matter =
      interpreter.names_directory || interpreter.environment_erased ||
      IsPython(std::filesystem::read_symlink(ProcPath(process.pid) + "/exe", ignored).filename().native());
  if (!may_matter || !(has_shards || ReadLibraries(interpreter))) return std::nullopt;
  if (path.empty()) return interpreter;
  const auto directory = Stat(fmt::format("{}/{}/{}", ProcPath(process.pid), path[0] == '/' ? "root" : "cwd", path));
  if (directory) interpreter.directory = OpenDirectoryId(directory->id);
  return interpreter;
}

}  // namespace multiproc::process
