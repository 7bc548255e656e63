#include "nn/runtime/matrices.hpp"

#include <algorithm>
#include <array>

#include <lamina/layers.hpp>
#include "cpu_helpers/cpu_backend.hpp"
#include "optim/muon.hpp"

namespace lamina {
namespace {

class UpdateOnHost final : public MatrixUpdate {
 public:
  UpdateOnHost(const Device& device, const FlatParameters& matrices)
      : device_(device),
        bytes_(aligned(bytes_of(matrices.segments.back().range.end, matrices.dtype))),
        copies_(host_device(), 3 * bytes_),
        update_(cpu_backend().update_kernel().make_matrix_update(matrices)) {}

  void update(const UpdateRule& rule, const FlatParameters& matrices) override {
    std::array<void*, 2> state{};
    state[muon::momentum_slot] = copies_.data();
    FlatParameters host = matrices;
    host.state = state;
    host.values = copies_.data() + bytes_;
    host.gradients = copies_.data() + 2 * bytes_;
    const auto copy = [&](const Segment& matrix, bool is_back, void* there, void* here) {
      const std::size_t first = bytes_of(matrix.range.begin, matrices.dtype);
      const std::size_t size = bytes_of(matrix.range.size(), matrices.dtype);
      std::byte* far = static_cast<std::byte*>(there) + first;
      std::byte* near = static_cast<std::byte*>(here) + first;
      is_back ? device_.upload(far, near, size) : device_.download(near, far, size);
    };
    const auto copy_all = [&](bool is_back) {
      for (const Segment& matrix : matrices.segments) {
        copy(matrix, is_back, matrices.values, host.values);
        copy(matrix, is_back, matrices.state[muon::momentum_slot], state[muon::momentum_slot]);
        if (!is_back) copy(matrix, is_back, matrices.gradients, host.gradients);
      }
    };
    copy_all(/*is_back=*/false);
    update_->update(rule, host);
    copy_all(/*is_back=*/true);
  }

 private:
  const Device& device_;
  std::size_t bytes_;
  Buffer copies_;
  std::unique_ptr<MatrixUpdate> update_;
};

}  // namespace

bool is_hidden_matrix(const Layer& layer, const ParameterSpec& spec) {
  constexpr std::array types{Attention::type, Conv1D::type, Conv2D::type, ConvTranspose2D::type,
                             Dense::type,     GRU::type,    LSTM::type};
  if (spec.shape.rank() < 2 || std::ranges::count(types, layer.built_in_type()) == 0) return false;
  const bool is_convolution =
      spec.shape.rank() > 2 && layer.built_in_type() != ConvTranspose2D::type;
  return !is_convolution || spec.shape[1] > 1 || layer.input_shape()[0] == 1;
}

std::unique_ptr<MatrixUpdate> make_matrix_update(const Backend& backend,
                                                 const FlatParameters& matrices) {
  if (&backend.device() == &host_device())
    return backend.update_kernel().make_matrix_update(matrices);
  return std::make_unique<UpdateOnHost>(backend.device(), matrices);
}

}  // namespace lamina
