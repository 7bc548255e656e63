#include "cudnn_helpers/runtime/ring.hpp"

namespace lamina::cudnn {
namespace {

class CardSums final : public Sums {
 public:
  CardSums(const Turn& turn, Team& team)
      : card_(turn.card()),
        stream_(make_stream()),
        ready_(
            [](cudaEvent_t* event) {
              return cudaEventCreateWithFlags(event, cudaEventDisableTiming);
            },
            "create an event"),
        ring_(connect_cards(team)) {}

  void start_sum(void* values, Index count, DType dtype) override {
    const Turn turn(card_);
    check(cudaEventRecordWithFlags(ready_, turn.stream(), cudaEventRecordDefault),
          "record an event");
    check(cudaStreamWaitEvent(stream_, ready_, 0), "wait for an event");
    ring_->add_up(values, count, dtype, stream_);
  }

  void finish_sums() override {
    const Turn turn(card_);
    check(cudaStreamSynchronize(stream_), "add up the cards' gradients");
  }

 private:
  const Card& card_;
  Stream stream_;
  Owned<cudaEvent_t, cudaEventDestroy> ready_;
  std::unique_ptr<Ring> ring_;
};

}  // namespace

std::shared_ptr<Sums> make_card_sums(const Card& card, Team& team) {
  return std::make_shared<CardSums>(Turn(card), team);
}

}  // namespace lamina::cudnn
