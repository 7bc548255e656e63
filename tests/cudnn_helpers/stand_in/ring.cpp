// In place of NCCL. A sum runs as late as it may, on the host, so that a missing wait shows.

#include "cudnn_helpers/runtime/ring.hpp"

#include <algorithm>
#include <vector>

#include "core/dtype.hpp"
#include "tests/cudnn_helpers/stand_in/streams.hpp"

namespace lamina::cudnn {
namespace {

class HostRing final : public Ring {
 public:
  explicit HostRing(Team& team) : team_(team) {}

  void add_up(void* values, Index count, DType dtype, cudaStream_t stream) override {
    stand_in::defer(stream, [=, this] {
      with_float_type(dtype, [&]<class T>() {
        T* first = stand_in::resolve_array(static_cast<const T*>(values), count);
        std::vector<double> sums(first, first + count);
        team_.sum(sums);
        std::ranges::transform(sums, first, [](double sum) { return static_cast<T>(sum); });
      });
    });
  }

 private:
  Team& team_;
};

}  // namespace

std::unique_ptr<Ring> connect_gpus(Team& team) { return std::make_unique<HostRing>(team); }

}  // namespace lamina::cudnn
