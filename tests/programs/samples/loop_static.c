/* Loops with fixed counts. */
#include <stdio.h>

int triangle[12][12];

int main(int argc, char **argv) {
  for (int row = 0; row < 12; row++) {
    triangle[row][0] = argc;
    for (int i = 1; i <= row; i++) triangle[row][i] = triangle[row - 1][i - 1] + triangle[row - 1][i];
  }
  for (int i = 0; i < 12; i++) printf("%d\n", triangle[11][i]);
}
