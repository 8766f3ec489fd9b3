// Apart from dates.ts, so that declaring the flags loads no date library.

export const DATE_ORDERS = ['dmy', 'mdy'] as const;
export type DateOrder = (typeof DATE_ORDERS)[number];

export const TIME_UNITS = ['seconds', 'days'] as const;
export type TimeUnit = (typeof TIME_UNITS)[number];
