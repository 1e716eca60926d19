/* A QEMU plugin that times RISC-V code on the five-stage core of docs/targets/riscv.md. It reads the
   instruction words itself and shares nothing with ccgen, so it checks the simulator and times
   clang's code alike. At exit it logs one line for each instruction that ran: its address, its runs,
   and its cycles beyond one a run: for operands, for division and for jumps. An address may come twice.
   Debian ships no header for plugins, so what is used is declared here. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct qemu_plugin_tb;
struct qemu_plugin_insn;
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(uint64_t, struct qemu_plugin_tb *));
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_plugin_insn *, void (*)(unsigned, void *),
                                            int flags, void *data);
void qemu_plugin_register_atexit_cb(uint64_t id, void (*)(uint64_t, void *), void *data);
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *, size_t index);
const void *qemu_plugin_insn_data(const struct qemu_plugin_insn *);
size_t qemu_plugin_insn_size(const struct qemu_plugin_insn *);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_plugin_insn *);
void qemu_plugin_outs(const char *text);

int qemu_plugin_version = 1;

enum { LOAD_LATENCY = 2, PRODUCT_LATENCY = 3, DIVISION_CYCLES = 16, JUMP_PENALTY = 2 };
enum {
  LOAD = 0x03, OP_IMM = 0x13, AUIPC = 0x17, OP_IMM_32 = 0x1b, STORE = 0x23, OP = 0x33, LUI = 0x37,
  OP_32 = 0x3b, BRANCH = 0x63, JALR = 0x67, JAL = 0x6f
};

static struct instruction {
  uint64_t address, runs, stalls, penalties;
  /* Register 0 stands for an operand that it does not have. */
  unsigned rd, rs1, rs2, latency, cycles, always_jumps;
  struct instruction *next;
} *all, *previous;

static uint64_t now, ready[32];

static void decode(struct instruction *it, uint32_t word) {
  unsigned opcode = word & 127, rd = word >> 7 & 31, rs1 = word >> 15 & 31, rs2 = word >> 20 & 31;
  switch (opcode) {
  case OP: case OP_32: it->rd = rd, it->rs1 = rs1, it->rs2 = rs2; break;
  case LOAD: case OP_IMM: case OP_IMM_32: case JALR: it->rd = rd, it->rs1 = rs1; break;
  case STORE: case BRANCH: it->rs1 = rs1, it->rs2 = rs2; break;
  case LUI: case AUIPC: case JAL: it->rd = rd; break;
  }
  int is_m = (opcode == OP || opcode == OP_32) && word >> 25 == 1, divides = is_m && word >> 14 & 1;
  it->latency = opcode == LOAD ? LOAD_LATENCY : is_m && !divides ? PRODUCT_LATENCY : 1;
  it->cycles = divides ? DIVISION_CYCLES : 1;
  it->always_jumps = opcode == JAL || opcode == JALR;
}

static void executed(unsigned cpu, void *data) {
  struct instruction *it = data;
  if (previous && (previous->always_jumps || previous->address + 4 != it->address)) {
    previous->penalties += JUMP_PENALTY;
    now += JUMP_PENALTY;
  }
  uint64_t operands = ready[it->rs1] > ready[it->rs2] ? ready[it->rs1] : ready[it->rs2];
  if (operands > now) {
    it->stalls += operands - now;
    now = operands;
  }
  if (it->rd) ready[it->rd] = now + it->latency;
  now += it->cycles;
  it->runs++;
  previous = it;
}

static void translated(uint64_t id, struct qemu_plugin_tb *tb) {
  for (size_t index = 0; index < qemu_plugin_tb_n_insns(tb); index++) {
    struct qemu_plugin_insn *insn = qemu_plugin_tb_get_insn(tb, index);
    struct instruction *it = calloc(1, sizeof *it);
    uint32_t word;
    if (!it || qemu_plugin_insn_size(insn) != sizeof word) abort();
    memcpy(&word, qemu_plugin_insn_data(insn), sizeof word);
    decode(it, word);
    it->address = qemu_plugin_insn_vaddr(insn), it->next = all, all = it;
    qemu_plugin_register_vcpu_insn_exec_cb(insn, executed, 0, it);
  }
}

static void exited(uint64_t id, void *data) {
  for (struct instruction *it = all; it; it = it->next) {
    char line[128];
    snprintf(line, sizeof line, "%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
             it->address, it->runs, it->stalls, it->runs * (it->cycles - 1), it->penalties);
    if (it->runs) qemu_plugin_outs(line);
  }
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
  qemu_plugin_register_atexit_cb(id, exited, NULL);
  return 0;
}
