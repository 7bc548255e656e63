// The stand-in is of use only if it refuses what it claims to.

#include <catch2/catch.hpp>

#include "cudnn_helpers/recurrent/descriptors.hpp"
#include "cudnn_helpers/runtime/gpu.hpp"
#include "tests/cudnn_helpers/support.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;
using namespace cudnn;

/// The arguments of a sound call for a convolution's input gradient.
struct BackwardData {
  static constexpr DType dtype = DType::float64;

  void run() const {
    check(cudnnConvolutionBackwardData(
              LockedQueue(gpu).cudnn(), alpha, describe_filter(dtype, {1, 1, 1, 1}), w.data(),
              describe_batch(dy_type, 1, {1, 2, 2}), dy.data(),
              describe_convolution(slide_window({1, 2, 2}, 1, 1, 0), groups), algorithm,
              workspace.data(), workspace_bytes, &zero<double>,
              describe_batch(dtype, 1, {input_channels, 2, 2}), result),
          "run");
  }

  double host[4] = {};
  float two_floats[2] = {1, 0};
  Gpu gpu;
  Buffer w{gpu, 8};
  Buffer dy{gpu, 32};
  Buffer dx{gpu, 32};
  Buffer workspace{gpu, 5000};
  std::size_t workspace_bytes = workspace.size();
  const void* alpha = &one<double>;
  DType dy_type = dtype;
  Index groups = 1;
  Index input_channels = 1;
  cudnnConvolutionBwdDataAlgo_t algorithm = CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
  void* result = dx.data();
};

TEST_CASE("the stand-in refuses each kind of wrong call") {
  BackwardData call;
  REQUIRE_NOTHROW(call.run());
  const auto [rule, spoil] = GENERATE(table<std::string, std::function<void(BackwardData&)>>({
      {"a host pointer", [](auto& c) { c.result = c.host; }},
      {"must be on the host", [](auto& c) { c.alpha = c.w.data(); }},
      {"out of bounds", [](auto& c) { c.result = c.dx.data() + 8; }},
      {"was freed", [](auto& c) { c.dx = {}; }},
      {"overlaps", [](auto& c) { c.result = c.dy.data(); }},
      {"workspace is too small", [](auto& c) { --c.workspace_bytes; }},
      {"the tensor's own type", [](auto& c) { c.alpha = c.two_floats; }},
      {"mixes types", [](auto& c) { c.dy_type = DType::float32; }},
      {"times the groups", [](auto& c) { c.groups = 2; }},
      {"do not divide", [](auto& c) { c.groups = c.input_channels = 2; }},
      {"non-deterministic", [](auto& c) { c.algorithm = CUDNN_CONVOLUTION_BWD_DATA_ALGO_0; }},
  }));
  spoil(call);
  CHECK_THROWS_WITH(call.run(), Contains(rule));
}

/// The arguments of sound calls for a GRU of one unit, on two examples of up to three steps.
struct GruCalls {
  static constexpr DType dtype = DType::float64;
  static constexpr Recurrence shape{.cell = CellKind::gru, .inputs = 1, .units = 1, .steps = 3};
  enum class Call { forward, data, weights };

  void run() const {
    gpu.upload(gpu_lengths.data(), listed.data(), gpu_lengths.size());
    const RnnDescriptor rnn = describe_rnn(shape, dtype, RnnRounding::none);
    const RnnSequences in(shape, dtype, lengths);
    const TensorDescriptor h = describe_states(shape, dtype, state_batch);
    const auto* list = reinterpret_cast<const int*>(gpu_lengths.data());
    const LockedQueue queue(gpu);
    for (const Call call : calls) {
      if (call == Call::forward) {
        cudnnRNNForward(queue.cudnn(), rnn, mode, list, in.x, x.data(), in.y, y.data(), h,
                        hx.data(), hy, h, nullptr, nullptr, w.size(), w.data(), work_bytes,
                        work.data(), reserve_bytes, reserve.data());
      } else if (call == Call::data) {
        cudnnRNNBackwardData_v8(queue.cudnn(), rnn, list, in.y, y.data(), y.data(), in.x, dx, h,
                                nullptr, nullptr, nullptr, h, nullptr, nullptr, nullptr, w.size(),
                                w.data(), work_bytes, work.data(), reserve_bytes, reserve.data());
      } else {
        cudnnRNNBackwardWeights_v8(queue.cudnn(), rnn, adding, list, in.x, x.data(), h, nullptr,
                                   in.y, y.data(), w.size(), w.data(), work_bytes, work.data(),
                                   reserve_bytes, reserve.data());
      }
    }
  }

  Gpu gpu;
  std::vector<int> lengths{3, 1};
  std::vector<int> listed = lengths;
  Buffer gpu_lengths{gpu, 8};
  Buffer x{gpu, 48};
  Buffer y{gpu, 48};
  Buffer hx{gpu, 16};
  Buffer w{gpu, 512};
  Buffer work{gpu, 4096};
  Buffer reserve{gpu, 512};
  std::size_t work_bytes = work.size();
  std::size_t reserve_bytes = reserve.size();
  void* hy = nullptr;
  void* dx = x.data();
  Index state_batch = 2;
  cudnnForwardMode_t mode = CUDNN_FWD_MODE_TRAINING;
  cudnnWgradMode_t adding = CUDNN_WGRAD_MODE_ADD;
  std::vector<Call> calls{Call::forward, Call::data, Call::weights};
};

TEST_CASE("the stand-in refuses each kind of wrong recurrent call") {
  using enum GruCalls::Call;
  REQUIRE_NOTHROW(GruCalls().run());
  const auto [rule, spoil] = GENERATE(table<std::string, std::function<void(GruCalls&)>>({
      {"no steps", [](auto& c) { c.lengths[1] = c.listed[1] = 0; }},
      {"not the descriptor's", [](auto& c) { c.listed[1] = 2; }},
      {"[directions, batch, units]", [](auto& c) { c.state_batch = 1; }},
      {"overlaps", [](auto& c) { c.hy = c.hx.data(); }},
      {"a null pointer", [](auto& c) { c.dx = nullptr; }},
      {"workspace is too small", [](auto& c) { c.work_bytes = 1000; }},
      {"reserve is too small", [](auto& c) { c.reserve_bytes = 64; }},
      {"a forward pass for training", [](auto& c) { c.mode = CUDNN_FWD_MODE_INFERENCE; }},
      {"a forward pass for training", [](auto& c) { c.calls = {forward, data, data}; }},
      {"must follow the data's", [](auto& c) { c.calls = {forward, weights}; }},
      {"only be added to", [](auto& c) { c.adding = CUDNN_WGRAD_MODE_SET; }},
  }));
  GruCalls calls;
  spoil(calls);
  CHECK_THROWS_WITH(calls.run(), Contains(rule));
}

TEST_CASE("the stand-in checks copies and our own kernels too") {
  const Gpu gpu;
  const Buffer buffer(gpu, 4 * sizeof(float));
  auto* values = reinterpret_cast<float*>(buffer.data());
  float host[4] = {};
  CHECK_THROWS_WITH(
      cudaMemcpyAsync(values, values + 2, 4, cudaMemcpyHostToDevice, LockedQueue(gpu).stream()),
      Contains("a GPU pointer where a host"));
  CHECK_THROWS_WITH(gpu.download(host, host + 2, 4), Contains("a host pointer where a GPU"));

  const auto copy = [&](const float* from, Index count) {
    LockedQueue(gpu).launch(count, Convert<float>{from, Storage::full, values, Storage::full});
  };
  CHECK_NOTHROW(copy(values, 4));
  CHECK_THROWS_WITH(copy(values, 5), Contains("out of bounds"));
  CHECK_THROWS_WITH(copy(host, 4), Contains("a host pointer"));
}

/// A GPU with a value on it, and one in pinned memory.
struct Bench {
  [[nodiscard]] ExecutableGraph capture(const std::function<void()>& queue_work) const {
    return queue.capture(nullptr, queue_work);
  }
  void launch(const ExecutableGraph& graph) const {
    check(cudaGraphLaunch(graph, queue.stream()), "launch");
  }
  [[nodiscard]] float* values() const { return reinterpret_cast<float*>(buffer.data()); }
  [[nodiscard]] float* host() const { return static_cast<float*>(static_cast<void*>(pinned)); }
  void double_first() const {
    queue.launch(1, Transform<float>{{1, 1, 1, Storage::full}, values(), values(), {}, values()});
  }
  void set_first(float value) const {
    cudaMemcpyAsync(values(), &value, sizeof(value), cudaMemcpyHostToDevice, queue.stream());
  }
  [[nodiscard]] float first() const {
    float value = 0;
    gpu.download(&value, values(), sizeof(value));
    return value;
  }

  Gpu gpu;
  LockedQueue queue{gpu};
  Buffer buffer{gpu, sizeof(float)};
  PinnedMemory pinned = make_pinned(sizeof(float));
  Event event = make_event();
};

TEST_CASE("the stand-in refuses what a capture forbids, and the stream then works again") {
  const auto [rule, action] = GENERATE(table<std::string, std::function<void(Bench&)>>({
      {"an allocation", [](auto& b) { (void)b.gpu.allocate(4); }},
      {"freeing memory", [](auto& b) { cudaFree(b.values()); }},
      {"a wait for a stream", [](auto& b) { b.gpu.synchronize(); }},
      {"a wait for an event", [](auto& b) { cudaEventSynchronize(b.event); }},
      {"a copy from memory that is not pinned", [](auto& b) { b.set_first(1); }},
      {"a copy to memory that is not pinned", [](auto& b) { (void)b.first(); }},
      {"a second capture", [](auto& b) { (void)b.capture([] {}); }},
      {"cuBLAS with no workspace",
       [](auto& b) {
         cublasSetStream(b.queue.cublas(), b.queue.stream());
         cublasGemmEx(b.queue.cublas(), CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &one<float>, b.values(),
                      CUDA_R_32F, 1, b.values(), CUDA_R_32F, 1, &zero<float>, b.values(),
                      CUDA_R_32F, 1, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
       }},
  }));
  Bench bench;
  const auto queue_work = [&bench, &forbidden = action] { forbidden(bench); };
  CHECK_THROWS_WITH(bench.capture(queue_work), Contains(rule + " during a capture"));
  bench.set_first(3);
  CHECK(bench.first() == 3);
}

TEST_CASE("a graph of the stand-in runs only when launched, on the addresses that it captured") {
  Bench bench;
  bench.set_first(3);
  const ExecutableGraph graph = bench.capture([&] { bench.double_first(); });
  CHECK(bench.first() == 3);
  bench.launch(graph);
  bench.launch(graph);
  CHECK(bench.first() == 12);

  bench.buffer = Buffer(bench.gpu, sizeof(float));
  bench.launch(graph);
  CHECK_THROWS_WITH(bench.gpu.synchronize(), Contains("was freed"));
}

TEST_CASE("the stand-in lets the host wait only for an external event of a graph") {
  const Bench bench;
  const auto graph_with = [&](unsigned flags) {
    return bench.capture([&] {
      cudaMemcpyAsync(bench.host(), bench.values(), 4, cudaMemcpyDeviceToHost,
                      bench.queue.stream());
      cudaEventRecordWithFlags(bench.event, bench.queue.stream(), flags);
    });
  };
  bench.set_first(3);
  bench.launch(graph_with(cudaEventRecordExternal));
  CHECK(*bench.host() == 0);
  cudaEventSynchronize(bench.event);
  CHECK(*bench.host() == 3);

  (void)graph_with(cudaEventRecordDefault);
  CHECK_THROWS_WITH(cudaEventSynchronize(bench.event), Contains("keeps to itself"));
}

TEST_CASE("on the stand-in, a copy on another stream is of no use until it is waited for") {
  const Bench bench;
  const cudnn::Stream other = make_stream();
  bench.set_first(3);
  *bench.host() = 5;
  cudaMemcpyAsync(bench.values(), bench.host(), 4, cudaMemcpyHostToDevice, other);
  cudaEventRecordWithFlags(bench.event, other, cudaEventRecordDefault);
  CHECK(std::isnan(bench.first()));
  cudaStreamWaitEvent(bench.queue.stream(), bench.event, cudaEventWaitDefault);
  CHECK(bench.first() == 5);
}

TEST_CASE("the stand-in says what it is") {
  CHECK_THAT(stand_in_backend().description(), Contains("stand-in") && Contains("no GPU"));
}

}  // namespace
}  // namespace lamina::test
