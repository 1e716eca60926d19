/* A parser: JSON by recursive descent, into a flat list of tokens. */
#include "libc.h"

enum kind { OBJECT, ARRAY, STRING, NUMBER, WORD };

struct token {
  enum kind kind;
  int32_t value;
};

struct parser {
  const char *at;
  struct token *next;
};

static char document[40000], *end = document;
static struct token tokens[8000];

static void emit(const char *text) { end += strlen(strcpy(end, text)); }

static void generate(int depth) {
  static const char *const leaves[] = {"-4096", "17", "true", "null", "\"a \\\"quoted\\\" name\"",
                                       "31415926", "\"sensor/temperature\"", "false"};
  uint32_t choice = next_random() >> 8;
  if (depth == 0 || (depth < 4 && choice % 3 == 0)) return emit(leaves[choice / 4 % 8]);
  emit(choice & 64 ? "{\n  " : "[");
  for (int left = 3 + choice % 2; left--; emit(left ? ", " : "")) {
    if (choice & 64) emit("\"key\": ");
    generate(depth - 1);
  }
  emit(choice & 64 ? "}" : "]");
}

static int accept(struct parser *p, char c) {
  while (isspace(*p->at)) p->at++;
  return *p->at == c ? p->at++, 1 : 0;
}

static int parse(struct parser *p) {
  struct token *token = p->next++;
  uint32_t value = 0;
  if (accept(p, '"')) {
    for (token->kind = STRING; *p->at != '"'; value = value * 31 + *p->at++)
      if (!*p->at || (*p->at == '\\' && !*++p->at)) return 0;
    p->at++;
  } else if (*p->at == '{' || *p->at == '[') {
    token->kind = *p->at++ == '{' ? OBJECT : ARRAY;
    do {
      if (token->kind == OBJECT && !(parse(p) && accept(p, ':'))) return 0;
      if (!parse(p)) return 0;
    } while (value++, accept(p, ','));
    if (!accept(p, token->kind == OBJECT ? '}' : ']')) return 0;
  } else if (*p->at == '-' || isdigit(*p->at)) {
    int negative = accept(p, '-');
    for (token->kind = NUMBER; isdigit(*p->at); p->at++) value = value * 10 + (*p->at - '0');
    if (negative) value = -value;
  } else {
    token->kind = WORD;
    value = strncmp(p->at, "false", 5) ? 4 : 5;
    if (value == 4 && strncmp(p->at, "true", 4) && strncmp(p->at, "null", 4)) return 0;
    p->at += value;
  }
  token->value = value;
  return 1;
}

int main(void) {
  uint32_t sum = 0;
  generate(5);
  for (int round = 0; round < 24; round++) {
    struct parser parser = {document, tokens};
    if (!parse(&parser)) return 1;
    for (struct token *t = tokens; t < parser.next; t++) sum = sum * 7 + t->kind + t->value;
  }
  return report(sum);
}
