// NCCL is over 200 MB, and one GPU does not need it, so it is loaded only when ranks connect.

#include <dlfcn.h>
#include <fmt/core.h>

#include "cudnn_helpers/runtime/ring.hpp"

#if __has_include(<nccl.h>)
#include <nccl.h>

namespace lamina::cudnn {
namespace {

template <class Function>
Function* function_named(const char* name) {
  static void* const library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
  void* function = library == nullptr ? nullptr : dlsym(library, name);
  if (function == nullptr) {
    throw UnavailableError(
        "several GPUs need libnccl.so.2; install NCCL, or use the helpers \"cpu\"");
  }
  return reinterpret_cast<Function*>(function);
}

class NcclRing final : public Ring {
 public:
  explicit NcclRing(Team& team) {
    ncclUniqueId id{};
    if (team.leads()) require(get_id_(&id), "start");
    const std::span<char> bytes(id.internal);
    team.exchange("connecting the GPUs", {bytes.data(), bytes.size()})
        .front()
        .copy(bytes.data(), bytes.size());
    team.in_lockstep([&] {
      require(connect_(&communicator_, team.size(), id, team.rank()), "connect the GPUs");
    });
  }
  NcclRing(const NcclRing&) = delete;
  NcclRing& operator=(const NcclRing&) = delete;
  /// After a failure some sums can never end, and destroying would wait for them.
  ~NcclRing() override { abort_(communicator_); }

  void add_up(void* values, Index count, DType dtype, cudaStream_t stream) override {
    const ncclDataType_t type = dtype == DType::float32 ? ncclFloat32 : ncclFloat64;
    require(all_reduce_(values, values, count, type, ncclSum, communicator_, stream),
            "add up gradients");
  }

  void require_no_failure() const override {
    ncclResult_t state = ncclSuccess;
    require(get_state_(communicator_, &state), "give its state");
    require(state, "add up gradients");
  }

 private:
  void require(ncclResult_t result, std::string_view action) const {
    if (result == ncclSuccess) return;
    throw Error(fmt::format(
        "NCCL failed to {}: {}; give each rank its own GPU, and see what NCCL_DEBUG=WARN prints",
        action, error_text_(result)));
  }

  decltype(&ncclGetUniqueId) get_id_ = function_named<decltype(ncclGetUniqueId)>("ncclGetUniqueId");
  decltype(&ncclCommInitRank) connect_ =
      function_named<decltype(ncclCommInitRank)>("ncclCommInitRank");
  decltype(&ncclAllReduce) all_reduce_ = function_named<decltype(ncclAllReduce)>("ncclAllReduce");
  decltype(&ncclCommGetAsyncError) get_state_ =
      function_named<decltype(ncclCommGetAsyncError)>("ncclCommGetAsyncError");
  decltype(&ncclCommAbort) abort_ = function_named<decltype(ncclCommAbort)>("ncclCommAbort");
  decltype(&ncclGetErrorString) error_text_ =
      function_named<decltype(ncclGetErrorString)>("ncclGetErrorString");
  ncclComm_t communicator_ = nullptr;
};

}  // namespace

std::unique_ptr<Ring> connect_gpus(Team& team) { return std::make_unique<NcclRing>(team); }

}  // namespace lamina::cudnn

#else

std::unique_ptr<lamina::cudnn::Ring> lamina::cudnn::connect_gpus(Team& /*team*/) {
  throw UnavailableError("this build was made without NCCL's header; install NCCL and build again");
}

#endif
