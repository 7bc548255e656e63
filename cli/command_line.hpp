#pragma once

/// The whole program. The Python package has it in its library, so as not to carry Lamina twice.
extern "C" [[gnu::visibility("default")]] int lamina_program(int argc, char** argv);
