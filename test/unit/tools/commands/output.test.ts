import fc from 'fast-check';
import { expect, test } from 'vitest';
import { plain, render, table } from '../../../../tools/commands/terminal/output.ts';

test('text from the cluster cannot steer a terminal or forge a line', () => {
  expect(plain('a\u001b[2J\nb\u009b\u202e é')).toBe('a\\u001b[2J\\u000ab\\u009b\\u202e é');
  expect(table(['POD', 'QUEUE'], [['a\tb', 'q']])).toEqual(['POD        QUEUE', 'a\\u0009b   q']);
});

test('JSON output reads back as the same text, and holds no control character', () => {
  const roundTrip = fc.property(fc.string({ unit: 'binary' }), (random) => {
    const data = { name: `${random}\u007f\u2028\u{e0001}` };
    const text = render({ data, lines: [], complete: true }, { output: 'json' });
    expect(JSON.parse(text)).toEqual(data);
    expect(text.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Cf}\p{Zl}]/u);
  });
  fc.assert(roundTrip, { seed: 1 });
});

test('a table fits 100 columns and keeps every word whole, whatever its cells', () => {
  const word = fc.stringMatching(/^[a-z/.-]{1,63}$/, { size: 'max' });
  const cell = fc.array(word, { maxLength: 4 }).map((words) => words.join(' '));
  const cells = fc
    .integer({ min: 0, max: 12 })
    .chain((more) => fc.array(fc.tuple(word, ...Array(more).fill(cell)), { minLength: 2, maxLength: 4 }));
  const wordsIn = (texts) => texts.join(' ').split(' ').filter(Boolean).sort();
  const fits = fc.property(cells, ([heading, ...rows]) => {
    const lines = table(heading, rows);
    expect(lines.filter(({ length }) => length > 100)).toEqual([]);
    expect(wordsIn(lines)).toEqual(wordsIn([heading, ...rows].flat()));
  });
  fc.assert(fits, { seed: 1 });
});

test('the last column wraps in its place, or goes under its row where names leave it no room', () => {
  const detail = `${'word '.repeat(18)}end`;
  expect(table(['POD', 'DETAIL'], [['p'.repeat(10), detail]]).slice(1)).toEqual([
    `pppppppppp  ${'word '.repeat(17).trim()}`,
    '            word end',
  ]);
  const long = 'p'.repeat(80);
  expect(
    table(
      ['POD', 'DETAIL'],
      [
        [long, detail],
        ['q', ''],
      ],
    ),
  ).toEqual(['POD', '    DETAIL', long, `    ${detail}`, 'q']);
});
