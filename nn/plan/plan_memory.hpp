#pragma once

#include "nn/plan/plan.hpp"

namespace lamina {

/// Gives a plan whose steps are listed its blocks, their lifetimes and their places.
void plan_memory(Plan& plan);

}  // namespace lamina
