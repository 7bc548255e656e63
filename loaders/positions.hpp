#pragma once

#include "nn/tasks/task_of.hpp"  // has_positions
