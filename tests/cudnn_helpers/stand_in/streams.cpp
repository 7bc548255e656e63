// CUDA's streams, events and graphs.

#include "tests/cudnn_helpers/stand_in/streams.hpp"

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace stand_in {
namespace {

class Stream;

/// A point in a stream's work. One that was never recorded has been reached.
struct Event {
  Stream* stream = nullptr;
  std::size_t position = 0;
  /// It was last recorded as an edge within a graph, which nothing outside can wait for.
  bool is_internal = false;
};

/// Work, or the recording of an event.
struct Node {
  Work work{};
  Event* event = nullptr;
};

using Graph = std::vector<Node>;

class Stream {
 public:
  void push(Work work) {
    pending_.push_back(std::move(work));
    ++ledger().work_in_flight;
  }

  [[nodiscard]] bool is_idle() const { return pending_.empty() && !capture; }
  [[nodiscard]] Event end() { return {this, done_ + pending_.size()}; }

  void run_until(std::size_t position) {
    while (done_ < position) {
      const Work work = std::move(pending_.front());
      pending_.pop_front();
      ++done_;
      --ledger().work_in_flight;
      work();
    }
  }
  void finish() { run_until(end().position); }

  std::optional<Graph> capture;
  bool is_capture_spoiled = false;
  bool was_queried = false;
  std::vector<Work> after_synchronizing;

 private:
  std::deque<Work> pending_;
  std::size_t done_ = 0;
};

thread_local Stream* capturing_stream = nullptr;

Stream& stream_of(cudaStream_t stream) { return *reinterpret_cast<Stream*>(stream); }
Event& event_of(cudaEvent_t event) { return *reinterpret_cast<Event*>(event); }

/// Returns whether the stream is capturing, and so has taken the node.
bool capture(Stream& stream, const Node& node) {
  if (!stream.capture) return false;
  require(capturing_stream == &stream, "work on a stream that another thread is capturing");
  stream.capture->push_back(node);
  return true;
}

void reach(const Event& event) {
  if (event.stream != nullptr) event.stream->run_until(event.position);
}

const Event& awaited(cudaEvent_t event) {
  require(!event_of(event).is_internal, "a wait for an event that a graph keeps to itself");
  return event_of(event);
}

/// A new object for one of CUDA's handles.
template <class Object, class Pointer>
cudaError_t create(Pointer* handle, Object object = {}) {
  int gpu = 0;
  cudaGetDevice(&gpu);
  require(gpu == 0, "a stream, event or graph on the wrong GPU");
  *handle = reinterpret_cast<Pointer>(new Object(std::move(object)));
  return cudaSuccess;
}

template <class Object>
cudaError_t destroy(void* handle) {
  delete static_cast<Object*>(handle);
  return cudaSuccess;
}

}  // namespace

void submit(cudaStream_t stream, Work work) {
  const LibraryCall call(stream);
  const Node node{std::move(work)};
  if (capture(stream_of(stream), node)) return;
  ++ledger().plain_calls;
  stream_of(stream).finish();
  node.work();
}

void submit(const void* handle, Work work) {
  require(handle != nullptr, "a null handle");
  submit(static_cast<const Handle*>(handle)->stream, std::move(work));
}

void defer(cudaStream_t stream, Work work) {
  const LibraryCall call(stream);
  if (!capture(stream_of(stream), {work})) stream_of(stream).push(std::move(work));
}

void after_synchronizing(cudaStream_t stream, Work work) {
  stream_of(stream).after_synchronizing.push_back(std::move(work));
}

bool is_idle(cudaStream_t stream) { return stream_of(stream).is_idle(); }

void forbid_during_capture(std::string_view action) {
  if (capturing_stream == nullptr) return;
  capturing_stream->is_capture_spoiled = true;
  refuse(std::string(action).append(" during a capture"));
}

}  // namespace stand_in

using namespace stand_in;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned int /*flags*/) {
  return create<Stream>(stream);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  stream_of(stream).finish();
  return destroy<Stream>(stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const LibraryCall call(stream);
  forbid_during_capture("a wait for a stream");
  require(!stream_of(stream).capture, "a wait for a stream that another thread is capturing");
  stream_of(stream).finish();
  for (const Work& work : std::exchange(stream_of(stream).after_synchronizing, {})) work();
  return cudaSuccess;
}

// The first query finds the work still to be done, so that a caller who does not ask again shows.
cudaError_t cudaStreamQuery(cudaStream_t stream) {
  if (ledger().hanging_sums > 0) return cudaErrorNotReady;
  Stream& queried = stream_of(stream);
  if (!queried.is_idle() && !std::exchange(queried.was_queried, true)) return cudaErrorNotReady;
  queried.was_queried = false;
  return cudaStreamSynchronize(stream);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned int /*flags*/) {
  return create<Event>(event);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy<Event>(event); }

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned int flags) {
  const LibraryCall call(stream);
  if (flags == cudaEventRecordExternal) {
    require(capture(stream_of(stream), {.event = &event_of(event)}),
            "an external event outside a capture");
  } else {
    event_of(event) =
        stream_of(stream).capture ? Event{.is_internal = true} : stream_of(stream).end();
  }
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  forbid_during_capture("a wait for an event");
  reach(awaited(event));
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int /*flags*/) {
  forbid_during_capture("a wait for another stream");
  defer(stream, [point = awaited(event)] { reach(point); });
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  const LibraryCall call(stream);
  forbid_during_capture("a second capture");
  require(mode == cudaStreamCaptureModeThreadLocal,
          "a mode that forbids calls to other threads, or none to this one");
  capturing_stream = &stream_of(stream);
  capturing_stream->capture.emplace();
  capturing_stream->is_capture_spoiled = controls().spoils_captures;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  Stream& captured = stream_of(stream);
  require(capturing_stream == &captured, "the end of a capture that this thread did not begin");
  capturing_stream = nullptr;
  Graph nodes = std::exchange(captured.capture, {}).value();
  *graph = nullptr;
  if (captured.is_capture_spoiled) return cudaErrorStreamCaptureInvalidated;
  ++ledger().captures;
  return create(graph, std::move(nodes));
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy<Graph>(graph); }

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  return create(executable, *reinterpret_cast<Graph*>(graph));
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return destroy<Graph>(executable); }

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  const LibraryCall call(stream);
  forbid_during_capture("the launch of a graph");
  ++ledger().graph_launches;
  const std::span nodes(*reinterpret_cast<Graph*>(executable));
  for (const Node& node :
       nodes.first(nodes.size() - (controls().fault == PlantedFault::graph ? 1 : 0))) {
    if (node.event == nullptr) {
      stream_of(stream).push(node.work);
    } else if (!controls().ignores_events_in_graphs) {
      *node.event = stream_of(stream).end();
    }
  }
  return cudaSuccess;
}
