// The console's addresses. A page's place is in the fragment, so that Back, a reload and a shared link return to it.

/** @typedef {Record<string, string | number | undefined | null | false>} Place */

/** @param {string} path @param {Place} place */
export function link(path, place = {}) {
  const query = new URLSearchParams(Object.entries(place).flatMap(([key, value]) => (value ? [[key, String(value)]] : [])));
  return `#/${path}${query.size > 0 ? `?${query}` : ""}`;
}

/** @param {string} name @param {string} tab @param {Place} [place] */
export const objectLink = (name, tab = "", place) => link(`objects/${encodeURIComponent(name)}${tab && `/${tab}`}`, place);

export const showsThePast = () => /[?&]at=/.test(location.hash);

/** Changes the address without showing the page anew. @param {string} href */
export const remember = (href) => history.replaceState(null, "", href);

/** @param {URLSearchParams} place */
export const pageNumber = (place) => (/^[1-9]\d{0,11}$/.test(place.get("page") ?? "") ? Number(place.get("page")) : 1);
