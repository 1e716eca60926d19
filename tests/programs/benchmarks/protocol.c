/* A state machine: receives escaped frames a byte at a time, and hands them to handlers. */
#include "libc.h"

enum state { IDLE, ADDRESS, COMMAND, LENGTH, PAYLOAD, CHECK };
enum { FLAG = 0x7e, ESCAPE = 0x7d };

struct link {
  enum state state;
  uint8_t escaped, address, command, length, received, check, payload[32];
  uint16_t registers[16];
  uint32_t frames, errors;
};

static uint8_t line[12000], *end = line;

static void write_registers(struct link *l) {
  for (int i = 0; i + 1 < l->length; i += 2)
    l->registers[(l->address + i / 2) % 16] = l->payload[i] << 8 | l->payload[i + 1];
}
static void set_bits(struct link *l) { l->registers[l->address % 16] |= 1 << l->length % 16; }
static void clear_bits(struct link *l) { l->registers[l->address % 16] &= ~l->payload[0]; }
static void refuse(struct link *l) { l->errors += 256; }

static void (*const handlers[])(struct link *) = {write_registers, set_bits, clear_bits, refuse};

__attribute__((noinline)) void receive(struct link *l, uint8_t byte) {
  if (byte == FLAG) {
    l->errors += l->state != IDLE;
    l->state = ADDRESS;
    l->check = l->escaped = 0;
    return;
  }
  if (l->escaped) byte ^= 0x20;
  if ((l->escaped = !l->escaped && byte == ESCAPE)) return;
  l->check += byte;
  switch (l->state) {
    case IDLE:
      break;
    case ADDRESS:
      l->address = byte, l->state = COMMAND;
      break;
    case COMMAND:
      l->command = byte, l->state = LENGTH;
      break;
    case LENGTH:
      l->length = byte, l->received = 0;
      l->state = byte > sizeof l->payload ? IDLE : byte ? PAYLOAD : CHECK;
      break;
    case PAYLOAD:
      l->payload[l->received++] = byte;
      if (l->received == l->length) l->state = CHECK;
      break;
    case CHECK:
      if (l->check) l->errors++;
      else l->frames++, handlers[l->command % 4](l);
      l->state = IDLE;
  }
}

static uint8_t send(uint8_t byte) {
  int special = byte == FLAG || byte == ESCAPE;
  if (special) *end++ = ESCAPE;
  *end++ = byte ^ special << 5;
  return byte;
}

int main(void) {
  static struct link link;
  while (end < line + sizeof line - 100) {
    uint8_t length = next_random() % 14, check = 0;
    *end++ = FLAG;
    for (int i = -3; i < length; i++) check += send(i == -1 ? length : next_random());
    send(next_random() % 9 ? -check : 1);
  }
  for (int round = 0; round < 4; round++)
    for (uint8_t *at = line; at < end; at++) receive(&link, *at);
  return report(hash_bytes(link.frames ^ link.errors, link.registers, sizeof link.registers));
}
