#pragma once

// A schedule whose length is left out takes that of the first run. It keeps that length, because a
// resumed run must repeat an unbroken one, and refuses to go further at a rate near 0.

#include <functional>
#include <string_view>

#include <lamina/network.hpp>

namespace lamina {

/// Before training until the network has had `epochs` epochs. Gives the schedule its length if it
/// has none, or throws InputError if it took one from a shorter run. `count_batches` gives those of
/// one epoch, and is called only for a schedule by iteration. `section` is where the config
/// has the schedule.
void settle_schedule_length(MultiLayerNetwork& network, Index epochs,
                            const std::function<Index()>& count_batches,
                            std::string_view section = "network.updater");

/// Leaves a length out again if it came from a run, so that a new run gives its own.
void forget_inferred_schedule_length(MultiLayerNetwork& network);

/// Throws InputError if the length was left out, because single steps belong to no run.
void require_given_schedule_length(const MultiLayerNetwork& network);

}  // namespace lamina
