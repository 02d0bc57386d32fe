#include "service/signal_handler.h"

#include <semaphore.h>

#include <atomic>
#include <csignal>

namespace gnomon::service {
namespace {

sem_t signal_semaphore;
std::atomic<int> received_signal;

void set_signal_action(void (*action)(int)) {
  for (const int signal_number : {SIGINT, SIGTERM}) std::signal(signal_number, action);
}

}  // namespace

SignalHandler::SignalHandler(std::function<void()> on_signal) {
  sem_init(&signal_semaphore, 0, 0);
  received_signal = 0;
  thread_ = std::jthread([on_signal = std::move(on_signal)] {
    while (sem_wait(&signal_semaphore) != 0) {
    }
    if (received_signal != 0) on_signal();
  });
  set_signal_action([](int signal_number) {
    std::signal(signal_number, SIG_DFL);
    received_signal = signal_number;
    sem_post(&signal_semaphore);
  });
}

SignalHandler::~SignalHandler() {
  set_signal_action(SIG_DFL);
  sem_post(&signal_semaphore);
}

int SignalHandler::get_received_signal() { return received_signal; }

}  // namespace gnomon::service
