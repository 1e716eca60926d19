/* A data logger's bookkeeping: dates from seconds and back, BCD for a clock chip, and readings scaled by a calibration table. */
#include "small.h"

struct date {
  uint16_t year;
  uint8_t month, day, hour, minute, second;
};

static bool is_leap(uint16_t year) { return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0); }

static uint8_t days_in(uint8_t month, uint16_t year) {
  static const uint8_t days[12] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
  return days[month] + (month == 1 && is_leap(year));
}

static void to_date(uint32_t seconds, struct date *date) {
  uint16_t days = seconds / 86400, minutes = seconds % 86400 / 60;
  date->second = seconds % 60;
  date->minute = minutes % 60;
  date->hour = minutes / 60;
  for (date->year = 2000; days >= 365 + is_leap(date->year); date->year++) days -= 365 + is_leap(date->year);
  for (date->month = 0; days >= days_in(date->month, date->year); date->month++) days -= days_in(date->month, date->year);
  date->day = days;
}

static uint32_t to_seconds(const struct date *date) {
  uint16_t days = date->day;
  for (uint16_t year = 2000; year < date->year; year++) days += 365 + is_leap(year);
  for (uint8_t month = 0; month < date->month; month++) days += days_in(month, date->year);
  return ((uint32_t)days * 24 + date->hour) * 3600 + (uint16_t)(date->minute * 60 + date->second);
}

static uint8_t to_bcd(uint8_t x) { return x / 10 << 4 | x % 10; }

/* Tenths of a degree, from a thermistor's 10-bit reading. */
static int16_t temperature(uint16_t reading) {
  static const struct {
    uint16_t reading;
    int16_t tenths;
  } points[7] = {{0, 1500}, {90, 1000}, {260, 550}, {512, 250}, {780, 0}, {930, -200}, {1024, -500}};
  uint8_t i = 1;
  while (points[i].reading <= reading) i++;
  int16_t rise = points[i].tenths - points[i - 1].tenths, run = points[i].reading - points[i - 1].reading;
  return points[i - 1].tenths + (int32_t)rise * (int16_t)(reading - points[i - 1].reading) / run;
}

uint32_t benchmark(uint16_t seed) {
  uint32_t time = 0, sum = 0;
  struct date date;
  random_state = seed;
  for (uint8_t n = 0; n < 30; n++) {
    time += (uint32_t)next_random() << 9;
    to_date(time + n, &date);
    sum += to_seconds(&date) ^ (uint16_t)((uint16_t)to_bcd(date.hour) << 8 | to_bcd(date.minute));
    for (uint8_t channel = 0; channel < 3; channel++) sum += (uint32_t)(int32_t)temperature(next_random() & 1023);
  }
  return sum;
}
