// A page's state lives in its address, so that Back, a reload and a copied link all find it again.

export function link(page, query = {}) {
  const rest = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== "")));
  return `#/${page}${rest && `?${rest}`}`;
}

/** `open` and `of` are the handle and the point of an original that is open over the page. */
export function address() {
  const [name, rest] = location.hash.replace(/^#\/?/, "").split("?");
  const { open, of, ...query } = Object.fromEntries(new URLSearchParams(rest));
  return { name, query, open, of };
}

/** A count in an address, which anyone may have edited. */
export const whole = (text, otherwise) => (/^[1-9]\d{0,8}$/.test(text) ? Number(text) : otherwise);
