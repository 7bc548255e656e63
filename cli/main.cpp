#include "cli/command_line.hpp"

int main(int argc, char** argv) { return lamina_program(argc, argv); }
