#pragma once

namespace kerf::harness {

// Turns Ctrl-C, SIGTERM and SIGHUP into a request to stop, so that children are ended and nothing partial is cached.
// A second signal ends the process at once.
void catch_interrupts();
bool interrupted();
void throw_if_interrupted();

}  // namespace kerf::harness
