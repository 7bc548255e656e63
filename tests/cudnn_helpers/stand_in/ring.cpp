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
  ~HostRing() override { stand_in::ledger().hanging_sums = 0; }

  void add_up(void* values, Index count, DType dtype, cudaStream_t stream) override {
    if (stand_in::controls().sums_hang) {
      ++stand_in::ledger().hanging_sums;
      return;
    }
    stand_in::defer(stream, [=, this] {
      with_float_type(dtype, [&]<class T>() {
        T* first = stand_in::resolve_array(static_cast<const T*>(values), count);
        std::vector<double> sums(first, first + count);
        team_.sum(sums);
        std::ranges::transform(sums, first, [](double sum) { return static_cast<T>(sum); });
      });
    });
  }

  void require_no_failure() const override {
    if (stand_in::controls().ring_reports_failure) throw Error("the stand-in's ring has failed");
  }

 private:
  Team& team_;
};

}  // namespace

std::unique_ptr<Ring> connect_gpus(Team& team) { return std::make_unique<HostRing>(team); }

}  // namespace lamina::cudnn
