// The computations of the ten test cases in the ReISC thesis and the two in the FT_MX paper.
// Case 3 is given its values, and case 8 is made to end.
#include <stdio.h>

#define CASE __attribute__((noinline)) static int

CASE constant(void) { return 4; }

CASE variable(void) {
    int five = 5;
    return five;
}

CASE sum(int left, int right) {
    int total = left + right;
    return total;
}

CASE product_and_shift(void) {
    int value = 5, factor = 2;
    int product = value * factor, shifted = value << 2;
    return product + shifted;
}

CASE expression(void) {
    int value = 11;
    value = (value + 1) * 12;
    return value;
}

CASE if_equal(void) {
    unsigned count = 0;
    if (count == 0) count++;
    return count;
}

CASE if_less(void) {
    int limit = 7, count = 8;
    if (count < limit) count++;
    return count;
}

CASE while_loop(void) {
    int count = 0, step = 0;
    while (step < 7) count++, step++;
    return count;
}

CASE arguments(int first, int second, int third) {
    int total = third - second + first;
    return total;
}

CASE for_loop(int step, int count) {
    for (step = 0; step < 5; step++) count++;
    return count;
}

static void integers_and_floats(void) {
    volatile int left = 3, right = 4;
    volatile float minuend = 5.0f, subtrahend = 2.5f;
    printf("%d,%f\n", left + right, minuend - subtrahend);
}

static void doubling(void) {
    volatile int value = 1;
    for (int step = 0; step < 5; step++) value += value;
    printf("%d\n", value);
}

int main(int count, char **names) {
    (void)names;
    printf("%d %d %d %d %d\n", constant(), variable(), sum(count + 19, 22), product_and_shift(), expression());
    printf("%d %d %d %d %d\n", if_equal(), if_less(), while_loop(), arguments(count, 20, 300), for_loop(9, count));
    integers_and_floats();
    doubling();
    return 0;
}
