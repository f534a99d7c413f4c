// What the browser keeps between loads of the page.

/** Two clusters behind one proxy share an origin, and must not see each other's token. @param {string} name */
const keyOf = (name) => `covey:${location.pathname.replace(/[^/]*$/, "")}:${name}`;

/** @template T @param {Storage} storage @param {string} name @param {T} otherwise */
export const kept = (storage, name, otherwise) => ({
  /** @returns {T} */
  get: () => JSON.parse(storage.getItem(keyOf(name)) ?? "null") ?? otherwise,
  /** Reports whether there was room. @param {T} value */
  set(value) {
    storage.removeItem(keyOf(name));
    try {
      storage.setItem(keyOf(name), JSON.stringify(value));
      return true;
    } catch {
      return false;
    }
  },
});

/** Drops all that this cluster's console has kept. */
export function forgetAll() {
  for (const storage of [sessionStorage, localStorage]) {
    for (const key of Object.keys(storage)) if (key.startsWith(keyOf(""))) storage.removeItem(key);
  }
}
