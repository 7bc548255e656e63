#pragma once

#include <stdexcept>

namespace lamina {

/// The base of everything that Lamina throws. The message names the cause and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A config, a file or an argument is wrong.
class InputError : public Error {
 public:
  using Error::Error;
};

/// The score stopped being finite. The network keeps the state it had before that iteration.
class DivergenceError : public Error {
 public:
  using Error::Error;
};

/// The helpers that were asked for cannot run on this machine.
class UnavailableError : public Error {
 public:
  using Error::Error;
};

}  // namespace lamina
