#include "multiproc/commands/main.h"

int main(int argc, char** argv) { return multiproc::commands::Main(argc, argv); }
