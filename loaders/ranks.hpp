#pragma once

#include "loaders/opened_data.hpp"

namespace lamina {

/// Throws an InputError on every rank that says whose data differs from that of rank 0, and how.
void require_same_data(Team& team, const OpenedData& data);

}  // namespace lamina
