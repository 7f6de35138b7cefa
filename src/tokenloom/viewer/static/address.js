// Every view has an address, such as #/step/41?order=unusual. It follows the #, so that a proxy's prefix is kept.

/** Leaves out what is 0, empty or absent, which is every parameter's default. */
export function queryOf(parameters) {
  const text = String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)));
  return text && `?${text}`;
}

export function address(view, number = null, parameters = {}) {
  return `#/${view}${number === null ? "" : `/${number}`}${queryOf(parameters)}`;
}

export function here() {
  const [path, ...query] = location.hash.split("?");
  const [, view, number] = path.split("/");
  return { ...Object.fromEntries(new URLSearchParams(query.join("?"))), view, number };
}

export function go(target) {
  if (target) location.hash = target;
}

/** Change the address of the view on show, and of its tab, without showing it anew. */
export function rewrite(target) {
  history.replaceState(null, "", target);
  document.querySelector("nav [aria-current]").href = target;
}

/** The place in a step where a stretch of a document was seen. */
export const seenAt = ({ step, row, column, length }) => address("step", step, { from: row, column, length });
