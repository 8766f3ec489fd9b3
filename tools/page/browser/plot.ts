// What the simulator's report hands its script for each chart.

export interface Plot {
  readonly title: string;
  /** For each policy, its values at equal steps, and a level to draw as a dashed line. */
  readonly series: readonly { readonly values: readonly number[]; readonly level?: number | undefined }[];
  /** The seconds that the steps cover. Without it they are percentiles, and the values are seconds. */
  readonly span?: number;
  readonly resource?: string;
}
