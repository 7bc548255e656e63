#include "training/tensorboard.hpp"

#include <fmt/core.h>
#include <isa-l/crc.h>

#include <bit>
#include <chrono>
#include <cstdint>

#include <protozero/pbf_writer.hpp>

namespace lamina::training {
namespace {

using protozero::pbf_writer;

// Field numbers, from TensorBoard's event.proto and summary.proto.
constexpr protozero::pbf_tag_type event_wall_time = 1;
constexpr protozero::pbf_tag_type event_step = 2;
constexpr protozero::pbf_tag_type event_file_version = 3;
constexpr protozero::pbf_tag_type event_summary = 5;
constexpr protozero::pbf_tag_type summary_value = 1;
constexpr protozero::pbf_tag_type value_tag = 1;
constexpr protozero::pbf_tag_type value_simple = 2;

template <class T>
std::string little_endian(T number) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

/// TFRecord follows each part with its CRC-32C, rotated and offset.
std::string with_checksum(std::string bytes) {
  const std::uint32_t crc = ~crc32_iscsi(reinterpret_cast<unsigned char*>(bytes.data()),
                                         static_cast<int>(bytes.size()), ~0U);
  return bytes + little_endian<std::uint32_t>(std::rotr(crc, 15) + 0xa282ead8U);
}

template <class Fill>
std::string record_of(const Fill& fill) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  std::string bytes;
  pbf_writer event(bytes);
  event.add_double(event_wall_time, std::chrono::duration<double>(now).count());
  fill(event);
  return with_checksum(little_endian<std::uint64_t>(bytes.size())) + with_checksum(bytes);
}

}  // namespace

std::string first_event() {
  return record_of(
      [](pbf_writer& event) { event.add_string(event_file_version, "brain.Event:2"); });
}

std::string event_of(const Measurement& measurement) {
  return record_of([&](pbf_writer& event) {
    event.add_int64(event_step, measurement.step);
    pbf_writer summary(event, event_summary);
    for (const auto& [name, figure] : measurement.figures) {
      pbf_writer value(summary, summary_value);
      value.add_string(value_tag, fmt::format("{}/{}", measurement.split, name));
      value.add_float(value_simple, static_cast<float>(figure));
    }
  });
}

}  // namespace lamina::training
