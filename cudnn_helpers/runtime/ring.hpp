#pragma once

// Sums between the cards of several ranks.

#include <memory>

#include "core/team.hpp"
#include "cudnn_helpers/runtime/card.hpp"

namespace lamina::cudnn {

class Ring {
 public:
  Ring() = default;
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  virtual ~Ring() = default;

  /// Queues a sum in place.
  virtual void add_up(void* values, Index count, DType dtype, cudaStream_t stream) = 0;
};

/// Every rank calls it, with its card current. It is NCCL, which the tests replace.
[[nodiscard]] std::unique_ptr<Ring> connect_cards(Team& team);

/// Its sums run on a stream of their own, beside the backward pass.
[[nodiscard]] std::shared_ptr<Sums> make_card_sums(const Card& card, Team& team);

}  // namespace lamina::cudnn
