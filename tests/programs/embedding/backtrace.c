/* Unwinds through two compiled frames. The status is 42 if `main` is found beyond them. */
#include <unwind.h>

int clif_outer(int), clif_inner(int), main(void);
static void *found[8];
static int count;

static _Unwind_Reason_Code note(struct _Unwind_Context *frame, void *unused) {
  found[count++] = (void *)_Unwind_GetRegionStart(frame);
  return count < 8 ? _URC_NO_REASON : _URC_END_OF_STACK;
}

int c_probe(int n) {
  _Unwind_Backtrace(note, 0);
  return n;
}

int main(void) {
  clif_outer(1);
  return found[1] == clif_inner && found[2] == clif_outer && found[3] == main ? 42 : 1;
}
