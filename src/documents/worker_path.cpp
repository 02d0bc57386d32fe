#include <dlfcn.h>
#include <link.h>

#include <climits>

#include "core/errors.h"
#include "core/files.h"
#include "documents/worker_process.h"

namespace gnomon::documents {

std::filesystem::path find_worker_executable() {
  namespace fs = std::filesystem;
  static constexpr char kName[] = "gnomon-extractor";
  Dl_info symbol_info;
  link_map* binary = nullptr;
  dladdr1(kName, &symbol_info, reinterpret_cast<void**>(&binary), RTLD_DL_LINKMAP);
  std::error_code error;
  // The main program has an empty `l_name`. The worker is in its directory.
  if (binary == nullptr || binary->l_name[0] == '\0') {
    const fs::path program = fs::read_symlink("/proc/self/exe", error);
    if (error) throw_file_error("read", "/proc/self/exe", error);
    return program.parent_path() / kName;
  }
  // Unlike `l_name`, the origin does not depend on the current directory.
  char origin[PATH_MAX] = "";
  dlinfo(binary, RTLD_DI_ORIGIN, origin);
  const fs::path library = origin / fs::path(binary->l_name).filename();
  const fs::path directory = fs::weakly_canonical(library, error).parent_path();
  if (error) throw_file_error("read", library, error);
  // The layouts of a build tree, the Python package and an installation prefix.
  for (const fs::path& candidate : {directory, directory / "bin", directory.parent_path() / "bin"})
    if (is_file(candidate / kName)) return candidate / kName;
  return directory / kName;
}

}  // namespace gnomon::documents
