import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { formatQuantity, parseQuantity, UNIT } from '../../../../policies/pods/quantity.ts';
import { formatDuration, parseDuration } from '../../../../policies/pods/time.ts';

describe('quantities', () => {
  test.each([
    ['0', 0n],
    ['-0', 0n],
    ['+1', UNIT],
    ['5.', 5n * UNIT],
    ['.5', UNIT / 2n],
    [' 2 ', 2n * UNIT],
    ['1n', 1n],
    ['100u', 100_000n],
    ['500m', UNIT / 2n],
    ['16G', 16n * 10n ** 9n * UNIT],
    ['1.5Gi', 3n * 2n ** 29n * UNIT],
    ['1E', 10n ** 18n * UNIT],
    ['1E3', 1000n * UNIT],
    ['1e-3', UNIT / 1000n],
    ['1e30', 10n ** 30n * UNIT],
    ['7Ei', 7n * 2n ** 60n * UNIT],
    ['9007199254740993', 9007199254740993n * UNIT],
  ])('%j is exact', (text, amount) => {
    expect(parseQuantity(text)).toBe(amount);
  });

  test('0.1 ten times is 1', () => {
    expect(Array.from({ length: 10 }, () => parseQuantity('0.1')).reduce((a, b) => a + b)).toBe(UNIT);
  });

  test('less than a billionth rounds up, and 8Ei is capped, as in the API server', () => {
    expect(parseQuantity('0.1n')).toBe(1n);
    expect(parseQuantity('8Ei')).toBe((2n ** 63n - 1n) * UNIT);
  });

  test.each([
    ['16GB', /16Gi .* or 16G /],
    ['16 GiB', /16Gi .* or 16G /],
    ['1K', /1Ki .* or 1k /],
    ['512mb', /512Mi .* 512M .* 512m /],
    ['-1', /negative/],
    ['1e999999999', /exponent/],
    ['9'.repeat(65), /longer than 64/],
    ...['', '.', 'Gi', '1,5', '1_000', '0x10', '1.2.3', '1e1.5', '1\n2', '2 cores'].map((text) => [text, /such as 2/]),
  ])('%j is refused with a remedy', (text, remedy) => {
    expect(() => parseQuantity(text)).toThrow('[InvalidQuantity]');
    expect(() => parseQuantity(text)).toThrow(remedy);
  });

  test.each([
    ['1500m', 'cpu', '1.5'],
    ['1024', 'cpu', '1024'],
    ['1024Mi', 'memory', '1Gi'],
    ['2000M', 'ephemeral-storage', '2G'],
    ['0', 'memory', '0'],
  ])('%s of %s is shown as %s', (text, resource, shown) => {
    expect(formatQuantity(parseQuantity(text), resource)).toBe(shown);
  });

  test('what is shown reads back as the same amount', () => {
    const scale = fc.constantFrom(1n, UNIT, UNIT * 1000n, UNIT << 30n, UNIT << 60n);
    const roundTrip = (count, step, resource) => parseQuantity(formatQuantity(count * step, resource)) === count * step;
    fc.assert(fc.property(fc.bigInt(0n, 10n ** 12n), scale, fc.constantFrom('cpu', 'memory'), roundTrip), { seed: 1 });
  });
});

describe('durations', () => {
  test.each([
    ['0', 0],
    ['0s', 0],
    ['250ms', 250],
    ['1.5m', 90_000],
    ['1h30m', 5_400_000],
    ['1h 30m', 5_400_000],
    ['2d', 172_800_000],
  ])('%j is %i ms', (text, milliseconds) => {
    expect(parseDuration(text)).toBe(milliseconds);
  });

  test.each(['', '-1s', '1h30', '10M', '10min', '1w', '1,5s', '1 5s', '3651d'])('%j is refused', (text) => {
    expect(() => parseDuration(text)).toThrow('[InvalidDuration]');
  });

  test('a bare number is offered its units', () => {
    expect(() => parseDuration('60')).toThrow('60s or 60m');
  });

  test.each([
    [0, '0s'],
    [250, '250ms'],
    [59_600, '1m'],
    [3_605_000, '1h'],
    [5_405_000, '1h30m'],
  ])('%i ms is shown as %s', (milliseconds, shown) => {
    expect(formatDuration(milliseconds)).toBe(shown);
  });
});
