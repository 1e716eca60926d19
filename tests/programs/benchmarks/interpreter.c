/* An interpreter: a stack machine that adds up the lengths of Collatz sequences. */
#include "libc.h"

enum op { PUSH, GET, SET, ADD, MUL, AND, SHR, LESS, JUMP, UNLESS, CALL, RETURN, HALT };
enum variable { LIMIT, START, VALUE, STEPS };

uint8_t program[] = {
    /* 0 */ GET,  START, GET,  LIMIT, LESS, UNLESS, 22,
    /* 7 */ GET,  START, SET,  VALUE, CALL, 25,
    /* 13 */ GET, START, PUSH, 1,     ADD,  SET,    START, JUMP, 0,
    /* 22 */ GET, STEPS, HALT,
    /* 25 */ PUSH, 1,    GET,  VALUE, LESS, UNLESS, 67,
    /* 32 */ GET, STEPS, PUSH, 1,     ADD,  SET,    STEPS,
    /* 39 */ GET, VALUE, GET,  VALUE, PUSH, 1,      AND,   UNLESS, 60,
    /* 48 */ PUSH, 3,    MUL,  PUSH,  1,    ADD,    JUMP,  63,   HALT, HALT, HALT, HALT,
    /* 60 */ PUSH, 1,    SHR,
    /* 63 */ SET, VALUE, JUMP, 25,
    /* 67 */ RETURN};

uint32_t run(const uint8_t *code, uint32_t *variables) {
  uint32_t stack[32], *top = stack;
  const uint8_t *returns[8], **call = returns, *at = code;
  for (;;) switch (*at++) {
      case PUSH: *++top = *at++; break;
      case GET: *++top = variables[*at++]; break;
      case SET: variables[*at++] = *top--; break;
      case ADD: top--, *top += top[1]; break;
      case MUL: top--, *top *= top[1]; break;
      case AND: top--, *top &= top[1]; break;
      case SHR: top--, *top >>= top[1] & 31; break;
      case LESS: top--, *top = *top < top[1]; break;
      case JUMP: at = code + *at; break;
      case UNLESS: at = *top-- ? at + 1 : code + *at; break;
      case CALL: *call++ = at + 1, at = code + *at; break;
      case RETURN: at = *--call; break;
      default: return *top;
    }
}

int main(void) {
  uint32_t variables[4] = {[LIMIT] = 170 + next_random() % 4, [START] = 1};
  return report(run(program, variables));
}
