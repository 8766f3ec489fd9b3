const integer = /^[1-9]\d*$/;

/** Whether one resourceVersion of a resource precedes another. Versions that are not integers have no order. */
export function isOlder(version: string | undefined, than: string | undefined): boolean {
  if (version === undefined || than === undefined || !integer.test(version) || !integer.test(than)) return false;
  return version.length === than.length ? version < than : version.length < than.length;
}
