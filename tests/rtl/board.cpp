// A board for VexRiscv under Verilator: memory that answers in the same cycle, a console and a way to stop.
// It runs the ELF file that it is given, and prints to standard error the cycles that this took,
// and those of them in which the instruction cache was being filled.
#include "VVexRiscv.h"

#include <elf.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>
#include <vector>

namespace {

// vexriscv.s writes to these.
constexpr uint32_t CONSOLE = 0xfffffff0, EXIT = 0xfffffff4;
constexpr uint64_t MOST_CYCLES = 200'000'000;

// Loads the segments, and gives the entry point.
uint32_t load(const std::vector<char> &file, char *memory) {
  const auto *header = reinterpret_cast<const Elf32_Ehdr *>(file.data());
  const auto *segments = reinterpret_cast<const Elf32_Phdr *>(file.data() + header->e_phoff);
  for (int index = 0; index < header->e_phnum; index++) {
    const Elf32_Phdr &it = segments[index];
    if (it.p_type == PT_LOAD) std::memcpy(memory + it.p_vaddr, file.data() + it.p_offset, it.p_filesz);
  }
  return header->e_entry;
}

}  // namespace

int main(int argc, char **argv) {
  std::ifstream input(argc == 2 ? argv[1] : "", std::ios::binary);
  const std::vector<char> file{std::istreambuf_iterator<char>(input), {}};
  void *space = mmap(nullptr, 1ull << 32, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (file.size() < sizeof(Elf32_Ehdr) || space == MAP_FAILED) {
    std::fputs("usage: board EXECUTABLE\n", stderr);
    return 2;
  }
  auto *bytes = static_cast<char *>(space);
  const auto *words = static_cast<const uint32_t *>(space);

  VVexRiscv core;
  core.externalResetVector = load(file, bytes);
  auto tick = [&core] {
    core.clk = 0, core.eval();
    core.clk = 1, core.eval();
  };
  core.reset = 1, tick(), tick(), core.reset = 0;

  for (unsigned long long cycles = 0, filling = 0; cycles < MOST_CYCLES; cycles++) {
    core.iBusWishbone_ACK = core.iBusWishbone_CYC && core.iBusWishbone_STB;
    filling += core.iBusWishbone_ACK;
    core.iBusWishbone_DAT_MISO = words[core.iBusWishbone_ADR];
    core.dBusWishbone_ACK = core.dBusWishbone_CYC && core.dBusWishbone_STB;
    core.dBusWishbone_DAT_MISO = words[core.dBusWishbone_ADR];
    if (core.dBusWishbone_ACK && core.dBusWishbone_WE) {
      const uint32_t address = core.dBusWishbone_ADR << 2, data = core.dBusWishbone_DAT_MOSI;
      if (address == EXIT) {
        std::fprintf(stderr, "%llu %llu\n", cycles, filling);
        return static_cast<int>(data);
      }
      if (address == CONSOLE) std::putchar(static_cast<int>(data));
      for (int lane = 0; lane < 4; lane++) {
        if (core.dBusWishbone_SEL >> lane & 1) bytes[address + lane] = static_cast<char>(data >> 8 * lane);
      }
    }
    tick();
  }
  std::fputs("the program did not end\n", stderr);
  return 1;
}
