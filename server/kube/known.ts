export interface Identity {
  uid: string;
  /** Empty for an object of the whole cluster. */
  namespace: string;
  name: string;
}

interface Entry {
  readonly uid: string;
  version: string | undefined;
  /** How many lists had begun when it was last seen. */
  list: number;
}

/** The objects that a watcher has passed on, by name. A list changes it in place, and so costs no second copy. */
export class Known {
  readonly #namespaces = new Map<string, Map<string, Entry>>();
  #lists = 0;

  get({ namespace, name }: Identity): Readonly<Entry> | undefined {
    return this.#namespaces.get(namespace)?.get(name);
  }

  set({ uid, namespace, name }: Identity, version: string | undefined): void {
    const names = this.#namespaces.get(namespace) ?? new Map<string, Entry>();
    const entry = names.get(name);
    if (entry?.uid !== uid) this.#namespaces.set(namespace, names.set(name, { uid, version, list: this.#lists }));
    else {
      entry.list = this.#lists;
      if (entry.version !== version) entry.version = version;
    }
  }

  delete({ namespace, name }: Identity): void {
    const names = this.#namespaces.get(namespace);
    if (names?.delete(name) && names.size === 0) this.#namespaces.delete(namespace);
  }

  beginList(): void {
    this.#lists++;
  }

  /** Those that have not been set since `beginList`. */
  *unlisted(): Generator<Identity> {
    for (const [namespace, names] of this.#namespaces) {
      for (const [name, { uid, list }] of names) if (list !== this.#lists) yield { uid, namespace, name };
    }
  }
}
