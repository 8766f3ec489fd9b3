/** A scrape as an object from series, such as `name{label="value"}`, to value. */
export const seriesIn = (text: string) =>
  Object.fromEntries([...text.matchAll(/^([^#\s].*) (\S+)$/gm)].map(([, series, value]) => [series, Number(value)]));

/** What `sum(name)` gives over the series that hold `labels`. */
export const sumOf = (scrapes: Record<string, number>[], name: string, labels = '') =>
  scrapes
    .flatMap((scrape) => Object.entries(scrape))
    .filter(([series]) => series.split('{')[0] === name && series.includes(labels))
    .reduce((sum, [, value]) => sum + value, 0);
