#include "cudnn_helpers/runtime/streams.hpp"

namespace lamina::cudnn {

// The default stream would make the program's other streams wait for ours.
Stream make_stream() {
  return {
      [](cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking); },
      "create a stream"};
}

Event make_event() {
  return {
      [](cudaEvent_t* event) { return cudaEventCreateWithFlags(event, cudaEventDisableTiming); },
      "create an event"};
}

PinnedMemory make_pinned(std::size_t bytes) {
  return {[&](void** memory) { return cudaMallocHost(memory, bytes); },
          "pin host memory for a batch"};
}

void record(cudaEvent_t event, cudaStream_t stream) {
  check(cudaEventRecordWithFlags(event, stream, cudaEventRecordDefault), "record an event");
}

}  // namespace lamina::cudnn
