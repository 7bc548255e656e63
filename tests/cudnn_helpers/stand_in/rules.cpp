#include "tests/cudnn_helpers/stand_in/rules.hpp"

#include <atomic>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

namespace stand_in {
namespace {

// An address is this mark, the number of its allocation and an offset. Numbers are never reused.
constexpr std::uintptr_t gpu_mark = std::uintptr_t{1} << 62;
constexpr unsigned offset_bits = 36;

struct Place {
  std::size_t allocation;
  std::size_t offset;
};

Place place_of(const void* address) {
  const std::uintptr_t bits = std::bit_cast<std::uintptr_t>(address) - gpu_mark;
  return {bits >> offset_bits, bits % (std::uintptr_t{1} << offset_bits)};
}

std::vector<std::vector<unsigned char>>& allocations() {
  static auto* const all = new std::vector<std::vector<unsigned char>>;  // outlives static networks
  return *all;
}

std::atomic<bool> is_busy = false;

cudaStream_t stream_of_handle(const void* handle) {
  require(handle != nullptr, "a null handle");
  return static_cast<const Handle*>(handle)->stream;
}

template <class T>
double read_scalar(const void* address) {
  require(address != nullptr && !is_on_gpu(address), "alpha and beta must be on the host");
  T value{};
  std::memcpy(&value, address, sizeof(T));
  return value;
}

Controls controls_from_environment() {
  Controls settings;
  if (const char* bytes = std::getenv("LAMINA_STAND_IN_BYTES")) {
    settings.capacity = std::stoull(bytes);
  }
  const char* name = std::getenv("LAMINA_STAND_IN_FAULT");
  if (name == nullptr) return settings;
  const std::map<std::string_view, PlantedFault> faults{
      {"", PlantedFault::none},
      {"capture", PlantedFault::none},
      {"lrn", PlantedFault::lrn},
      {"gemm", PlantedFault::gemm},
      {"strided_convolution", PlantedFault::strided_convolution},
      {"rnn_gate", PlantedFault::rnn_gate},
      {"rnn_reverse", PlantedFault::rnn_reverse},
      {"graph", PlantedFault::graph}};
  require(faults.contains(name), "LAMINA_STAND_IN_FAULT names no fault");
  settings.fault = faults.at(name);
  settings.spoils_captures = std::string_view(name) == "capture";
  return settings;
}

}  // namespace

Controls& controls() {
  static Controls settings = controls_from_environment();
  return settings;
}

Ledger& ledger() {
  static Ledger totals;
  return totals;
}

void refuse(std::string_view rule) {
  throw Refusal(std::string("the stand-in refuses this call: ").append(rule));
}

void* allocate(std::size_t bytes) {
  if (ledger().bytes_in_use + bytes > controls().capacity) return nullptr;
  constexpr unsigned char part_of_nan = 0xff;
  allocations().emplace_back(bytes, part_of_nan);
  ++ledger().allocations;
  ledger().bytes_in_use += bytes;
  return std::bit_cast<void*>(gpu_mark + ((allocations().size() - 1) << offset_bits));
}

void release(void* address) {
  (void)resolve(address, 1);
  const Place place = place_of(address);
  require(place.offset == 0, "freeing the middle of an allocation");
  ledger().bytes_in_use -= allocations()[place.allocation].size();
  allocations()[place.allocation] = std::vector<unsigned char>();
}

bool is_on_gpu(const void* address) { return std::bit_cast<std::uintptr_t>(address) >= gpu_mark; }

void* resolve(const void* address, std::size_t bytes, std::size_t alignment) {
  require(address != nullptr, "a null pointer");
  require(is_on_gpu(address), "a host pointer where a GPU pointer belongs");
  const Place place = place_of(address);
  require(place.allocation < allocations().size(), "out of bounds");
  std::vector<unsigned char>& memory = allocations()[place.allocation];
  require(!memory.empty(), "memory that was freed");
  require(place.offset + bytes <= memory.size(), "out of bounds");
  require(place.offset % alignment == 0, "a misaligned pointer");
  return memory.data() + place.offset;
}

void require_apart(const void* written, std::size_t written_bytes, const void* read,
                   std::size_t read_bytes) {
  const auto first = std::bit_cast<std::uintptr_t>(written);
  const auto second = std::bit_cast<std::uintptr_t>(read);
  require(first + written_bytes <= second || second + read_bytes <= first,
          "an output overlaps another operand");
}

LibraryCall::LibraryCall(cudaStream_t stream) {
  require(stream != nullptr, "work on the default stream");
  int device = 0;
  cudaGetDevice(&device);
  require(device == 0, "the stream belongs to a GPU that is not current");
  require(!is_busy.exchange(true), "two threads at once");
}

LibraryCall::LibraryCall(const void* handle) : LibraryCall(stream_of_handle(handle)) {}

LibraryCall::~LibraryCall() { is_busy = false; }

bool adds_to_result(const void* alpha, const void* beta, bool is_double) {
  const auto read = is_double ? read_scalar<double> : read_scalar<float>;
  require(read(alpha) == 1 && (read(beta) == 0 || read(beta) == 1),
          "alpha must be 1 and beta 0 or 1, in the tensor's own type");
  return read(beta) == 1;
}

double round_to_tf32(double value) {
  if (!std::isfinite(value)) return value;
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  constexpr int significant_bits = 11;
  return std::ldexp(std::round(std::ldexp(fraction, significant_bits)),
                    exponent - significant_bits);
}

}  // namespace stand_in
