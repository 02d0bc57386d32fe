#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace gnomon {

/// Progress callback, invoked on the calling thread. An exception aborts the operation and
/// propagates to the caller.
using Progress = std::function<void(size_t completed_count, size_t total_count)>;

/// Progress callback for the download of `file` from the hub. `total_bytes` is 0 if it is unknown.
using DownloadProgress =
    std::function<void(std::string_view file, size_t completed_bytes, size_t total_bytes)>;

}  // namespace gnomon
