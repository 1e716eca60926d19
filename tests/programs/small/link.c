/* A serial link: frames are escaped into a ring buffer, and a state machine takes them out again. */
#include "small.h"

enum { FLAG = 0x7e, ESCAPE = 0x7d, RING = 64, PAYLOAD = 24 };
enum state { HUNT, LENGTH, BODY, CHECK };

static struct {
  uint8_t bytes[RING], head, tail;
} ring;

static struct {
  uint8_t state, length, filled, check, payload[PAYLOAD];
  bool is_escaped;
  uint16_t good, bad;
  uint32_t total;
} receiver;

static void push(uint8_t byte) {
  uint8_t next = (ring.head + 1) % RING;
  if (next == ring.tail) return;
  ring.bytes[ring.head] = byte;
  ring.head = next;
}

static bool pop(uint8_t *byte) {
  if (ring.head == ring.tail) return false;
  *byte = ring.bytes[ring.tail];
  ring.tail = (ring.tail + 1) % RING;
  return true;
}

static void send_escaped(uint8_t byte) {
  if (byte == FLAG || byte == ESCAPE) {
    push(ESCAPE);
    byte ^= 0x20;
  }
  push(byte);
}

static void send_frame(uint8_t length) {
  uint8_t check = length;
  push(FLAG);
  send_escaped(length);
  for (uint8_t i = 0; i < length; i++) {
    uint16_t noise = next_random();
    uint8_t byte = noise & 0x300 ? noise : ESCAPE + (noise & 1);
    check += byte;
    send_escaped(noise > 0xfe00 ? byte + 1 : byte);
  }
  send_escaped(-check);
}

static void deliver(void) {
  for (uint8_t i = 0; i + 1 < receiver.length; i += 2)
    receiver.total += (uint16_t)((uint16_t)receiver.payload[i] << 8 | receiver.payload[i + 1]);
  receiver.good++;
}

static void receive(uint8_t byte) {
  if (byte == FLAG) {
    receiver.bad += receiver.state != HUNT;
    receiver.state = LENGTH;
    receiver.is_escaped = false;
    return;
  }
  if (byte == ESCAPE) {
    receiver.is_escaped = true;
    return;
  }
  if (receiver.is_escaped) byte ^= 0x20;
  receiver.is_escaped = false;
  switch (receiver.state) {
  case HUNT:
    break;
  case LENGTH:
    receiver.length = receiver.check = byte;
    receiver.filled = 0;
    receiver.state = byte > PAYLOAD ? HUNT : byte ? BODY : CHECK;
    break;
  case BODY:
    receiver.payload[receiver.filled++] = byte;
    receiver.check += byte;
    if (receiver.filled == receiver.length) receiver.state = CHECK;
    break;
  case CHECK:
    if ((uint8_t)(receiver.check + byte) == 0) deliver();
    else receiver.bad++;
    receiver.state = HUNT;
    break;
  }
}

uint32_t benchmark(uint16_t seed) {
  random_state = seed;
  for (uint8_t n = 0; n < 60; n++) {
    send_frame(next_random() & 31);
    for (uint8_t byte; pop(&byte);) receive(byte);
  }
  return receiver.total ^ (uint32_t)receiver.good << 24 ^ (uint32_t)receiver.bad << 16;
}
