// Preloaded into podgate. It puts the wall clock off by the milliseconds in this module's query.
const skew = Number(new URL(import.meta.url).searchParams.get('ms'));
const TrueDate = Date;

globalThis.Date = class extends TrueDate {
  constructor(...given) {
    super(...(given.length > 0 ? given : [TrueDate.now() + skew]));
  }

  static now() {
    return TrueDate.now() + skew;
  }
};
