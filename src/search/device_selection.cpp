#include "search/device_selection.h"

#include <algorithm>

#include "core/errors.h"
#include "core/gpu.h"
#include "core/parallel.h"

namespace gnomon::search {
namespace {

constexpr double kMultiplyAddsPerCoreSecond = 1e11;

/// Merges the host segments of `views` into as few GPU segments as possible.
SegmentViews upload_views(const SegmentViews& views, const Backend& gpu_backend) {
  SegmentViews gpu_views;
  for (size_t begin = 0, end = 0; begin < views.size(); begin = end) {
    size_t row_count = views[end++].row_count;
    while (end < views.size() &&
           (row_count += views[end].row_count) <= gpu_backend.get_max_segment_row_count())
      ++end;
    gpu_views.push_back(SegmentView::from_segment(
        gpu_backend.build_segment(std::span(views).subspan(begin, end - begin), {}, {})));
  }
  return gpu_views;
}

/// Splits the GPU segments of `views` into host segments.
SegmentViews download_views(const SegmentViews& views, const Backend& cpu_backend) {
  SegmentViews host_views;
  const size_t max_row_count = cpu_backend.get_max_segment_row_count();
  for (const SegmentView& view : views) {
    for (size_t begin = 0; begin < view.segment->size(); begin += max_row_count) {
      const std::vector<uint32_t> rows = view.list_rows(begin, begin + max_row_count);
      if (rows.empty()) continue;
      const auto vectors = std::make_shared<Matrix>(rows.size(), view.segment->dimension());
      view.segment->gather_rows(rows, vectors->values().data());
      std::vector<RowId> ids(rows.size());
      std::ranges::transform(rows, ids.begin(),
                             [&](uint32_t row) { return view.segment->ids()[row]; });
      host_views.push_back(SegmentView::from_segment(
          cpu_backend.build_segment({}, {vectors->values().data(), rows.size(), 0, vectors}, ids)));
    }
  }
  return host_views;
}

}  // namespace

DeviceSelector::DeviceSelector(const IndexOptions& options)
    : requested_device_(options.device.kind == Device::Kind::kAuto ? options.device
                                                                   : options.device.resolve()),
      thread_count_(resolve_thread_count(options.threads)) {}

ResidentSnapshot DeviceSelector::create_snapshot(const IndexSnapshot& contents) const {
  ResidentSnapshot snapshot{contents,
                            {Device::Kind::kCpu},
                            make_cpu_backend(contents.dimension, contents.metric, thread_count_)};
  if (is_automatic()) {
    snapshot.cpu_reason =
        fmt::format("the CPU has lower latency for fewer than {} rows of dimension {}",
                    ceil_div(kMinGpuValueCount, contents.dimension), contents.dimension);
    run_on_selected_device(snapshot, count_rows(contents.views), false, [](ResidentSnapshot&) {});
  } else {
    move_snapshot(snapshot, requested_device_);
  }
  return snapshot;
}

void DeviceSelector::run_on_selected_device(ResidentSnapshot& snapshot, size_t row_count,
                                            bool has_gpu_input,
                                            FunctionRef<void(ResidentSnapshot&)> operation) const {
  const bool is_large = saturating_multiply(row_count, snapshot.dimension) >= kMinGpuValueCount;
  const bool should_try_gpu =
      snapshot.is_on_gpu() || has_gpu_input || (is_large && !snapshot.is_gpu_rejected);
  if (!is_automatic() || !should_try_gpu) return operation(snapshot);
  const Device gpu{Device::Kind::kCuda, requested_device_.ordinal};
  std::optional<std::string> reason = get_gpu_unavailable_reason(gpu.ordinal);
  if (!reason) {
    try {
      ResidentSnapshot gpu_snapshot = snapshot;
      move_snapshot(gpu_snapshot, gpu);
      operation(gpu_snapshot);
      snapshot = std::move(gpu_snapshot);
      return;
    } catch (const OutOfDeviceMemory& error) {
      if (has_gpu_input) throw;
      reason = error.what();
    }
  }
  fall_back_to_cpu(snapshot, *reason);
  operation(snapshot);
}

void DeviceSelector::fall_back_to_cpu(ResidentSnapshot& snapshot, std::string_view reason) const {
  move_snapshot(snapshot, {Device::Kind::kCpu});
  snapshot.cpu_reason = fmt::format("cannot use cuda:{}: {}", requested_device_.ordinal, reason);
  snapshot.is_gpu_rejected = true;
}

bool DeviceSelector::should_offload_search(const ResidentSnapshot& snapshot,
                                           size_t query_count) const {
  if (!is_automatic() || snapshot.is_on_gpu() || snapshot.is_gpu_rejected) return false;
  const double core_seconds = static_cast<double>(count_rows(snapshot.views) * snapshot.dimension) *
                              static_cast<double>(query_count) / kMultiplyAddsPerCoreSecond;
  return requested_device_.for_job(core_seconds, thread_count_).kind == Device::Kind::kAuto;
}

void DeviceSelector::move_snapshot(ResidentSnapshot& snapshot, Device device) const {
  if (snapshot.device.kind == device.kind) return;
  snapshot.device = device;
  snapshot.cpu_reason.clear();
  if (snapshot.is_on_gpu()) {
    snapshot.backend =
        make_cuda_backend(snapshot.dimension, snapshot.metric, device.ordinal, thread_count_);
    snapshot.views = upload_views(snapshot.views, *snapshot.backend);
  } else {
    snapshot.backend = make_cpu_backend(snapshot.dimension, snapshot.metric, thread_count_);
    snapshot.views = download_views(snapshot.views, *snapshot.backend);
  }
}

}  // namespace gnomon::search
