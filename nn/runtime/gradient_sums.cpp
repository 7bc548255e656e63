#include "nn/runtime/gradient_sums.hpp"

#include <algorithm>

namespace lamina {
namespace {

/// Large enough to use a link's full speed, and small enough to be sent from the cache.
constexpr std::size_t bucket_bytes = std::size_t{1} << 20;

}  // namespace

GradientSums::GradientSums(Parameters& parameters, DType dtype, const BatchShare& share,
                           std::span<const std::shared_ptr<Sums>> sums)
    : parameters_(parameters), dtype_(dtype), share_(share), sums_(sums) {
  parameters.reserve_gradients();
  for (std::size_t partition = 0; partition < parameters.partitions(); ++partition) {
    unsent_.push_back(buffers_.emplace_back(parameters.buffers(partition)).statistics.begin);
  }
}

void GradientSums::after(const StepCall& call) {
  if (call.direction == Direction::forward) return;
  if (call.step.layers.size() > 0 && !call.step.is_fixed) {
    const auto entries = parameters_.entries_of(call.step.layers.begin);
    const auto first =
        std::ranges::find(entries, Parameters::Role::trained, &Parameters::Entry::role);
    if (first != entries.end()) {
      const Range ready{first->range.begin, unsent_[first->partition]};
      if (bytes_of(ready.size(), dtype_) >= bucket_bytes) send(first->partition, ready);
    }
  }
  for (const auto& sums : sums_) sums->advance_sums();
}

void GradientSums::finish() {
  for (std::size_t partition = 0; partition < buffers_.size(); ++partition) {
    weigh_statistics(partition);
    send(partition, buffers_[partition].statistics);
    send(partition, {0, unsent_[partition]});
  }
  for (const auto& sums : sums_) sums->finish_sums();
}

std::span<std::byte> GradientSums::gradients_in(std::size_t partition, Range range) const {
  return buffers_[partition].gradients.subspan(bytes_of(range.begin, dtype_),
                                               bytes_of(range.size(), dtype_));
}

void GradientSums::weigh_statistics(std::size_t partition) {
  const Range range = buffers_[partition].statistics;
  if (range.size() == 0) return;
  const Device& device = buffers_[partition].backend->device();
  const std::span place = gradients_in(partition, range);
  Tensor values({range.size()}, dtype_);
  device.download(values.bytes().data(), place.data(), place.size());
  with_float_type(dtype_, [&]<class T>() {
    for (T& value : values.values<T>()) value = static_cast<T>(value * share_.weight());
  });
  device.upload(place.data(), values.bytes().data(), place.size());
}

void GradientSums::send(std::size_t partition, Range range) {
  if (range.size() == 0) return;
  const std::span place = gradients_in(partition, range);
  if (share_.count == 0) buffers_[partition].backend->device().zero(place.data(), place.size());
  sums_[partition]->start_sum(place.data(), range.size(), dtype_);
  unsent_[partition] = std::min(unsent_[partition], range.begin);
}

}  // namespace lamina
