#include "harness/system/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include "harness/system/error.h"

namespace kerf::harness {
namespace {

std::atomic<bool> stop_requested = false;

void request_stop(int /*signal*/) {
  if (stop_requested.exchange(true)) _exit(2);
}

}  // namespace

void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = request_stop;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaction(SIGHUP, &action, nullptr);  // nohup keeps its meaning.
}

bool interrupted() { return stop_requested; }

void throw_if_interrupted() {
  if (interrupted()) throw Error("interrupted");
}

}  // namespace kerf::harness
