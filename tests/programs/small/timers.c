/* A cooperative scheduler: a sorted list of timers with 32-bit deadlines, which call their tasks through pointers. */
#include "small.h"

enum { TIMERS = 8 };

struct timer {
  struct timer *next;
  void (*task)(struct timer *);
  uint32_t deadline;
  uint16_t period;
  uint8_t id;
};

static struct timer timers[TIMERS], *pending;
static uint32_t now, log_sum;
static uint8_t leds, button_history, presses, seconds, minutes;

static void start(struct timer *timer) {
  struct timer **link = &pending;
  timer->deadline = now + timer->period;
  while (*link && (int32_t)((*link)->deadline - timer->deadline) <= 0) link = &(*link)->next;
  timer->next = *link;
  *link = timer;
}

static void cancel(struct timer *timer) {
  for (struct timer **link = &pending; *link; link = &(*link)->next) {
    if (*link == timer) {
      *link = timer->next;
      return;
    }
  }
}

static void blink(struct timer *timer) { leds ^= 1 << (timer->id & 7); }

static void debounce(struct timer *timer) {
  button_history = button_history << 1 | (next_random() > 0x5000);
  if ((button_history & 15) != 7) return;
  struct timer *other = &timers[(timer->id + 1) % TIMERS];
  presses++;
  cancel(other);
  start(other);
}

static void keep_time(struct timer *timer) {
  if (++seconds == 60) seconds = 0, minutes++;
  timer->period ^= 1;
}

static void record(struct timer *timer) {
  log_sum += timer->deadline ^ (uint16_t)((uint16_t)leds << 8 | seconds);
}

uint32_t benchmark(uint16_t seed) {
  static void (*const tasks[4])(struct timer *) = {blink, debounce, keep_time, record};
  random_state = seed;
  now = UINT32_MAX - seed;
  for (uint8_t i = 0; i < TIMERS; i++) {
    timers[i].id = i;
    timers[i].task = tasks[i % 4];
    timers[i].period = 4 + (next_random() & 15);
    start(&timers[i]);
  }
  for (uint16_t tick = 0; tick < 700; tick++) {
    now++;
    while ((int32_t)(now - pending->deadline) >= 0) {
      struct timer *due = pending;
      pending = due->next;
      due->task(due);
      start(due);
    }
  }
  return log_sum + ((uint32_t)presses << 16) + minutes;
}
