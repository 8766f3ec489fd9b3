/** Long work that yields wherever its caller may let something else run. */
export type Stepwise<Result> = Generator<undefined, Result, undefined>;

export function atOnce<Result>(work: Stepwise<Result>): Result {
  for (;;) {
    const step = work.next();
    if (step.done) return step.value;
  }
}
